"""A model with one more task: what the stages `statistics`, `train`, `methods` and `package` do in turn."""

from dataclasses import replace

from ddp.backbone.towers import Backbone
from ddp.base.errors import DDPError
from ddp.methods.gate.statistics import Statistics
from ddp.methods.names import method as names
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.text import VectorOrigin
from ddp.methods.prompts.training import Prompts
from ddp.methods.task import Learner, Task, add_task
from ddp.tagger.model_file import ModelFile, needs_statistics


def methods_for(model: ModelFile, backbone: Backbone) -> dict[str, Learner]:
    config = model.config
    prompts = Prompts(backbone, config.prompts, config.train, config.section("losses", config.train.loss))
    had_text = "text" in model.bank.arrays
    if model.bank.arrays and had_text != (prompts.origin is VectorOrigin.TEXT_PROMPTS):
        kept = "train.start and prompts.text_init" if had_text else "train.start=prototype and prompts.text_init=random"
        raise DDPError(f"One model cannot mix text prompts and class vectors. Keep its {kept}.")
    methods: dict[str, Learner] = {}
    if needs_statistics(config) or model.gate:
        methods["gate"] = Statistics(offers_start=config.train.start == "prototype")
    # Names join only a new model, since they would move the scores of its earlier classes.
    wants_names = config.names.enabled and config.gate.enabled and backbone.spec.text and not model.bank.tasks
    if model.names or wants_names:
        methods["names"] = names.Method(config.names, backbone)
    return methods | {"prompts": prompts}


def with_task(model: ModelFile, task: Task, methods: dict[str, Learner]) -> ModelFile:
    learned = add_task({"gate": model.gate, "names": model.names, "prompts": model.bank.arrays}, task, methods)
    bank = Bank([*task.earlier, task.classes], learned["prompts"].state, model.config.prompts.sharing)
    # Statistics that lack a model's earlier classes could serve no gate.
    complete = "gate" in learned and (model.gate or not task.earlier)
    statistics = learned["gate"].state if complete else {}
    vectors = learned["names"].state if "names" in learned else {}
    return replace(model, bank=bank, gate=statistics, names=vectors, environment=task.runtime.environment())
