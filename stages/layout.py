"""Where the stages find their settings and each other's outputs."""

import os
from pathlib import Path

from ddp.backbone.spec import BackboneSpec
from ddp.config import Config
from ddp.data.index import Index
from ddp.data.scenario import Split

# The real repository, also in a queued or temporary experiment. What lies there outlives experiments.
ROOT = Path(os.environ.get("DVC_ROOT", ".")).absolute()
DOWNLOADS = ROOT / "data" / "downloads"
RESUME = ROOT / ".resume"

ARTIFACTS = Path("artifacts")
METRICS = Path("metrics")
DATA = ARTIFACTS / "data"
INDEX = DATA / "index.json"
SPLIT = ARTIFACTS / "split.json"
BACKBONE = ARTIFACTS / "backbone.safetensors"
BACKBONE_SPEC = ARTIFACTS / "backbone.json"
FEATURES = ARTIFACTS / "features" / "tokens.npy"
GATE = ARTIFACTS / "gate"
VISUALS = ARTIFACTS / "visuals.json"
MODEL = ARTIFACTS / "model.safetensors"


def prompts(task: str) -> Path:
    return ARTIFACTS / "prompts" / f"{task}.safetensors"


def statistics(task: str) -> Path:
    return ARTIFACTS / "statistics" / f"{task}.safetensors"


def gate(task: str) -> Path:
    return GATE / f"{task}.npz"


def losses(task: str) -> Path:
    return ARTIFACTS / "losses" / f"{task}.csv"


def similarities(task: str) -> Path:
    return ARTIFACTS / "similarities" / f"{task}.npz"


def bases() -> dict[str, Path]:
    return {"generated": DATA.absolute(), "downloads": DOWNLOADS}


def read_config() -> Config:
    return Config.read(Path("params.yaml"))


def read_backbone() -> BackboneSpec:
    return BackboneSpec.model_validate_json(BACKBONE_SPEC.read_bytes())


def read_index() -> Index:
    return Index.load(INDEX, bases())


def read_split() -> Split:
    return Split.model_validate_json(SPLIT.read_bytes())
