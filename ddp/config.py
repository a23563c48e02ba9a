"""All sections of params.yaml together. Each is defined beside the code that reads it."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import create_model

from ddp import extensions
from ddp.backbone.config import BackboneConfig
from ddp.base.errors import DDPError
from ddp.base.settings import Settings
from ddp.compute.config import RuntimeConfig
from ddp.data.scenario import ScenarioConfig
from ddp.decide.rules.pcd import PcdConfig
from ddp.methods.baselines import config as baselines
from ddp.methods.gate.config import GateConfig
from ddp.methods.names.config import NamesConfig, ZeroShotConfig
from ddp.methods.prompts.config import PromptsConfig, TrainConfig
from ddp.readers.config import DataConfig
from ddp.teaching.config import TeachingConfig


class Baselines(Settings):
    """They are for experiments, and no model file holds them."""

    zero_shot: ZeroShotConfig = ZeroShotConfig()
    heads: baselines.HeadsConfig = baselines.HeadsConfig()
    finetune: baselines.FinetuneConfig = baselines.FinetuneConfig()
    distill: baselines.DistillConfig = baselines.DistillConfig()
    pseudo: baselines.PseudoConfig = baselines.PseudoConfig()
    small_replay: baselines.SmallReplayConfig = baselines.SmallReplayConfig()
    replay: baselines.ReplayConfig = baselines.ReplayConfig()
    analytic: baselines.AnalyticConfig = baselines.AnalyticConfig()
    joint: baselines.JointConfig = baselines.JointConfig()


class Config(Baselines):
    data: DataConfig = DataConfig()
    scenario: ScenarioConfig = ScenarioConfig()
    backbone: BackboneConfig = BackboneConfig()
    prompts: PromptsConfig = PromptsConfig()
    train: TrainConfig = TrainConfig()
    pcd: PcdConfig = PcdConfig()
    gate: GateConfig = GateConfig()
    names: NamesConfig = NamesConfig()
    teaching: TeachingConfig = TeachingConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @classmethod
    def with_sections(cls, names: Iterable[str]) -> Any:
        """A loss, rule or method may have a section under its own name."""
        return _extended(frozenset(names).difference(Config.model_fields))

    def section(self, kind: extensions.Kind, name: str) -> Any:
        """The settings of a loss, rule or method. None if it has none."""
        section, settings = extensions.section_of(kind, name)
        return settings and (getattr(self, section, None) or settings())

    def title(self, kind: extensions.Kind, name: str) -> str:
        return extensions.title_of(extensions.load(kind, name), self.section(kind, name))

    def check_loss(self) -> None:
        """Only training needs the loss, so a model file opens without it."""
        if self.train.loss not in (losses := extensions.listed("losses")):
            raise DDPError(f"train.loss={self.train.loss}: should be {' or '.join(map(repr, losses))}")


@cache
def _extended(names: frozenset[str]) -> type[Config]:
    fields: dict[str, Any] = {}
    for kind in extensions.KINDS:
        for name in sorted(names & extensions.listed(kind).keys()):
            section, settings = extensions.section_of(kind, name)
            if settings and section == name:
                fields[name] = (settings, settings())
    return create_model("Config", __base__=Config, **fields) if fields else Config
