"""All sections of params.yaml together, with those of any added losses, rules and methods."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import create_model

from ddp import extensions, sections
from ddp.base.errors import DDPError
from ddp.base.settings import Settings
from ddp.methods.baselines import config as baselines
from ddp.methods.rivals import config as rivals
from ddp.paper.pcd import PcdConfig


class Baselines(Settings):
    """The baselines and the rivals. They are for experiments, and no model file holds them."""

    zero_shot: sections.ZeroShotConfig = sections.ZeroShotConfig()
    heads: baselines.HeadsConfig = baselines.HeadsConfig()
    finetune: baselines.FinetuneConfig = baselines.FinetuneConfig()
    distill: baselines.DistillConfig = baselines.DistillConfig()
    pseudo: baselines.PseudoConfig = baselines.PseudoConfig()
    small_replay: baselines.SmallReplayConfig = baselines.SmallReplayConfig()
    replay: baselines.ReplayConfig = baselines.ReplayConfig()
    analytic: baselines.AnalyticConfig = baselines.AnalyticConfig()
    joint: baselines.JointConfig = baselines.JointConfig()
    l2p: rivals.L2pConfig = rivals.L2pConfig()
    dualprompt: rivals.DualPromptConfig = rivals.DualPromptConfig()
    coda: rivals.CodaConfig = rivals.CodaConfig()
    multilane: rivals.MultiLaneConfig = rivals.MultiLaneConfig()


class Config(Baselines):
    data: sections.DataConfig = sections.DataConfig()
    scenario: sections.ScenarioConfig = sections.ScenarioConfig()
    backbone: sections.BackboneConfig = sections.BackboneConfig()
    prompts: sections.PromptsConfig = sections.PromptsConfig()
    train: sections.TrainConfig = sections.TrainConfig()
    pcd: PcdConfig = PcdConfig()
    gate: sections.GateConfig = sections.GateConfig()
    names: sections.NamesConfig = sections.NamesConfig()
    teaching: sections.TeachingConfig = sections.TeachingConfig()
    runtime: sections.RuntimeConfig = sections.RuntimeConfig()

    @classmethod
    def with_sections(cls, names: Iterable[str]) -> Any:
        """A loss, rule or method may have a section under its own name."""
        return _extend(frozenset(names).difference(Config.model_fields))

    def section(self, kind: extensions.Kind, name: str) -> Any:
        """The settings of a loss, rule or method. None if it has none."""
        section, settings = extensions.find_section(kind, name)
        return settings and (getattr(self, section, None) or settings())

    def title(self, kind: extensions.Kind, name: str) -> str:
        return extensions.find_title(extensions.load(kind, name), self.section(kind, name))

    def check_loss(self) -> None:
        """Only training needs the loss, so a model file opens without it."""
        if self.train.loss not in (losses := extensions.list_modules("losses")):
            raise DDPError(f"train.loss={self.train.loss}: should be {' or '.join(map(repr, losses))}")


@cache
def _extend(names: frozenset[str]) -> type[Config]:
    fields: dict[str, Any] = {}
    for kind in extensions.KINDS:
        for name in sorted(names & extensions.list_modules(kind).keys()):
            section, settings = extensions.find_section(kind, name)
            if settings and section == name:
                fields[name] = (settings, settings())
    return create_model("Config", __base__=Config, **fields) if fields else Config
