"""Where DPC's stages find their settings and each other's outputs."""

import json
import os
from pathlib import Path

from ddp.data.dataset import Examples
from ddp.experiments.layout import DOWNLOADS
from ddp.methods.dpc.config import DpcConfig
from ddp.methods.dpc.protocol import FewShotSplit, Pool, Shots
from ddp.readers.named import NamedData, is_named

ROOT = Path("artifacts", "dpc")
DATA = ROOT / "data"
SPLIT = DATA / "split.json"
POOLS = DATA / "pools.json"
NEGATIVES = DATA / "negatives.json"  # every training image of the base classes, under parallel.negatives=all
BACKBONES = ROOT / "backbones"
MODEL = ROOT / "model.safetensors"

Seed = int | str  # as the settings or the command line give it


def plan(stage: str) -> Path:
    return ROOT / "plan" / f"{stage}.json"


def trained(stage: str, seed: Seed) -> Path:
    """The folder of the teacher's, the learner's or the parallel prompt's parameters."""
    return ROOT / stage / str(seed)


def features(seed: Seed, group: int) -> Path:
    return ROOT / "features" / str(seed) / f"{group}.safetensors"


def read_config() -> DpcConfig:
    return DpcConfig.read(Path("dpc", "params.yaml"))


def find_base(data: str, number: int) -> Path:
    """From where a data set's images are named, so that no output holds an absolute path."""
    path = Path(data).expanduser()
    if is_named(path):
        path = DATA / str(number) if NamedData.read(path).scenes else DOWNLOADS / path.stem
    return path.absolute()


def locate(examples: Examples) -> Examples:
    """From `NUMBER:PATH` to the files on this machine."""
    config = read_config()
    bases = [find_base(data, number) for number, data in enumerate([config.data.path, *config.protocol.targets])]
    located = []
    for image, label in examples:
        number, _, path = image.partition(":")
        located.append((os.path.normpath(bases[int(number)] / path), label))
    return located


def read_split() -> FewShotSplit:
    split = FewShotSplit.model_validate_json(SPLIT.read_bytes())
    for group in split.groups.values():
        group.test = locate(group.test)
    return split


def shots(seed: Seed) -> Path:
    return DATA / "shots" / f"{seed}.json"


def read_shots(file: Path) -> Shots:
    drawn = Shots.model_validate_json(file.read_bytes())
    return drawn.model_copy(update={"train": locate(drawn.train)})


def read_pools() -> list[Pool]:
    """What PromptKD distils on: the source's images, and then each target's."""
    return [Pool.model_validate(pool | {"train": locate(pool["train"])}) for pool in json.loads(POOLS.read_bytes())]
