"""Where the stages find their settings and each other's outputs."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from ddp import extensions
from ddp.backbone.spec import BackboneSpec
from ddp.base.files import write_csv
from ddp.base.settings import Settings
from ddp.base.yaml_text import read_yaml
from ddp.data.index import Index
from ddp.data.scenario import Split
from ddp.methods.prompts.similarities import load_margins

# The real repository, also in a queued or temporary experiment. What lies there outlives experiments.
ROOT = Path(os.environ.get("DVC_ROOT", ".")).absolute()
DOWNLOADS = ROOT / "data" / "downloads"
RESUME = ROOT / ".resume"

PARAMS = Path("params.yaml")
ARTIFACTS = Path("artifacts")
METRICS = Path("metrics")
DATA = ARTIFACTS / "data"
INDEX = DATA / "index.json"
SPLIT = ARTIFACTS / "split.json"
BACKBONE = ARTIFACTS / "backbone.safetensors"
PARTNER = ARTIFACTS / "partner.safetensors"  # the second backbone of A+B; otherwise it holds no array
BACKBONE_SPEC = ARTIFACTS / "backbone.json"
ENCODING = ARTIFACTS / "features" / "encoding.json"
GATE = ARTIFACTS / "gate"
VISUALS = ARTIFACTS / "visuals.json"
MODEL = ARTIFACTS / "model.safetensors"
ENVIRONMENTS = ARTIFACTS / "environment"
PLACEHOLDER = ARTIFACTS / "not-run"
METHODS = ARTIFACTS / "methods"  # a folder for each method that is on, with its scores and the next two files
STATE = "state.safetensors"  # after the last task; its header has the method's title
METHOD_ENVIRONMENT = "environment.json"
TASK_OUTPUTS = {"losses": "csv", "similarities": "npz"}  # each kind's folder, and the suffix of its files
TASK_OUTPUTS |= dict.fromkeys(("statistics", "starts", "prompts"), "safetensors")

Section = TypeVar("Section", bound=Settings)


def plan(stage: str) -> Path:
    return ARTIFACTS / "plan" / f"{stage}.json"


def environment(*stage: str) -> Path:
    """Of a stage, given as its name and any key."""
    return ENVIRONMENTS / f"{'@'.join(stage)}.json"


def locate(kind: str, task: str) -> Path:
    """One of a task's outputs."""
    return ARTIFACTS / kind / f"{task}.{TASK_OUTPUTS[kind]}"


def bases() -> dict[str, Path]:
    """The folders from which the index gives its images' paths. The last serves for all that are in no other."""
    data = Path(os.path.abspath(Path(read_yaml(PARAMS)["data"]["path"]).expanduser()))  # noqa: PTH100
    return {"generated": DATA.absolute(), "downloads": DOWNLOADS, "data": data}


def read_section(name: str, kind: type[Section]) -> Section:
    """A costly stage reads only its own sections, so that the code of the others is no concern of it."""
    return kind.parse(read_yaml(PARAMS).get(name) or {}, name)


def read_extension(kind: extensions.Kind, name: str) -> Settings | None:
    section, settings = extensions.find_section(kind, name)
    return read_section(section, settings) if settings else None


def read_backbone() -> BackboneSpec:
    return BackboneSpec.model_validate_json(BACKBONE_SPEC.read_bytes())


def read_partner() -> BackboneSpec | None:
    partner = json.loads(BACKBONE_SPEC.read_bytes()).get("partner")
    return BackboneSpec.model_validate(partner) if partner else None


def read_index() -> Index:
    return Index.load(INDEX, bases())


def read_split() -> Split:
    return Split.model_validate_json(SPLIT.read_bytes())


def remove_others(wanted: set[Path]) -> None:
    """In every folder that holds one of `wanted`, remove all else. DVC's cache keeps it."""
    for folder in {path.parent for path in wanted}:
        for path in set(folder.glob("*")) - wanted:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def write_losses(path: Path, losses: Sequence[float]) -> None:
    rows = [{"epoch": epoch, "loss": round(loss, 6)} for epoch, loss in enumerate(losses, 1)]
    write_csv(path, rows, ["epoch", "loss"])


def read_margins() -> list[np.ndarray]:
    """After each task."""
    return load_margins([locate("similarities", task) for task in read_split().tasks])
