"""Where DPC's stages find their settings and each other's outputs."""

import json
from pathlib import Path

from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.protocol import FewShotSplit, Pool, Shots

ROOT = Path("artifacts", "dpc")
DATA = ROOT / "data"
SPLIT = DATA / "split.json"
POOLS = DATA / "pools.json"
NEGATIVES = DATA / "negatives.json"
BACKBONES = ROOT / "backbones"
MODEL = ROOT / "model.safetensors"


def plan(stage: str) -> Path:
    return ROOT / "plan" / f"{stage}.json"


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
    """What PromptKD distils on: the source's images, and then each target's."""
    return [Pool.model_validate(pool) for pool in json.loads(POOLS.read_bytes())]


def read_negatives() -> Shots:
    """Every training image of the base classes under parallel.negatives=all, and otherwise none."""
    return Shots.model_validate_json(NEGATIVES.read_bytes())
