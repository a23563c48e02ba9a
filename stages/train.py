"""Add one task's prompts to the previous task's."""

from dataclasses import replace

from ddp.base.arrays import read_arrays
from ddp.experiments import layout
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.training import Prompts
from ddp.sections import PromptsConfig, TrainConfig
from stages.session import Session, resumable


def main(name: str, previous: str) -> None:
    session = Session(training=True)
    prompts = layout.read_section("prompts", PromptsConfig)
    if not prompts.enabled:
        Bank().save(layout.locate("prompts", name))
        layout.write_losses(layout.locate("losses", name), [])
        session.record_environment("train", name)
        return
    train = layout.read_section("train", TrainConfig)
    loss = layout.read_extension("losses", train.loss)
    earlier = Bank.load(layout.locate("prompts", previous))
    start = read_arrays(layout.locate("starts", name))[0].get("start")
    common_inputs = layout.plan("train"), layout.TRAINING, layout.BACKBONE, layout.ENCODING
    own_inputs = name, layout.locate("prompts", previous), layout.locate("starts", name)
    with resumable(session.runtime, prompts, train, loss, *common_inputs, *own_inputs) as folder:
        task = replace(session.open_task(name), start=start, checkpoint=folder / "epoch")
        learned = Prompts(session.backbone, prompts, train, loss).learn(earlier.arrays, task)
        if session.runtime.leads:
            Bank([*task.earlier, task.classes], learned.state, prompts.sharing).save(layout.locate("prompts", name))
            layout.write_losses(layout.locate("losses", name), learned.losses)
            session.record_environment("train", name)
