"""Where DPC's stages find their settings and each other's outputs."""

import json
from pathlib import Path

from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.protocol import FewShotSplit, Pool, Shots

ROOT = Path("artifacts", "dpc")
DATA = ROOT / "data"
SPLIT, POOLS = DATA / "split.json", DATA / "pools.json"
BACKBONES = ROOT / "backbones"
MODEL = ROOT / "model.safetensors"


def trained(stage: str, seed: int) -> Path:
    """The folder of the teacher's, the learner's or the parallel prompt's parameters."""
    return ROOT / stage / str(seed)


def features(seed: int, group: int) -> Path:
    return ROOT / "features" / str(seed) / f"{group}.safetensors"


def read_config() -> DpcConfig:
    return DpcConfig.read(Path("dpc", "params.yaml"))


def read_split() -> FewShotSplit:
    return FewShotSplit.model_validate_json(SPLIT.read_bytes())


def shots(seed: int) -> Path:
    return DATA / "shots" / f"{seed}.json"


def read_shots(seed: int) -> Shots:
    return Shots.model_validate_json(shots(seed).read_bytes())


def read_pools() -> list[Pool]:
    """The source's first. The targets' follow under PromptKD only."""
    return [Pool.model_validate(pool) for pool in json.loads(POOLS.read_bytes())]
