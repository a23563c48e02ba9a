"""The sections of params.yaml. The defaults are the paper's; docs/parameters.md explains each key."""

from ddp.backbone.config import BackboneConfig
from ddp.base.settings import Settings
from ddp.compute.config import RuntimeConfig
from ddp.data.scenario import ScenarioConfig
from ddp.decide.pcd import PcdConfig
from ddp.methods.gate.config import GateConfig
from ddp.methods.prompts.config import PromptsConfig, TrainConfig
from ddp.readers.config import DataConfig


class Config(Settings):
    data: DataConfig = DataConfig()
    scenario: ScenarioConfig = ScenarioConfig()
    backbone: BackboneConfig = BackboneConfig()
    prompts: PromptsConfig = PromptsConfig()
    train: TrainConfig = TrainConfig()
    pcd: PcdConfig = PcdConfig()
    gate: GateConfig = GateConfig()
    runtime: RuntimeConfig = RuntimeConfig()
