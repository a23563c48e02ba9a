"""Where the stages find their settings and each other's outputs."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ddp import extensions
from ddp.backbone.spec import BackboneSpec
from ddp.base.files import write_bytes, write_csv
from ddp.base.settings import Settings
from ddp.base.yaml_text import read_yaml
from ddp.data.index import Index
from ddp.data.scenario import Split

# The real repository, also in a queued or temporary experiment. What lies there outlives experiments.
ROOT = Path(os.environ.get("DVC_ROOT", "."))
DOWNLOADS = ROOT / "data" / "downloads"
RESUME = ROOT / ".resume"

PARAMS = Path("params.yaml")
ARTIFACTS = Path("artifacts")
METRICS = Path("metrics")
DATA = ARTIFACTS / "data"
INDEX = DATA / "index.json"
SPLIT = ARTIFACTS / "split.json"
TRAINING = ARTIFACTS / "training"  # the last two files again, with the training images alone
BACKBONE = ARTIFACTS / "backbone.safetensors"
PARTNER = ARTIFACTS / "partner.safetensors"  # the second backbone of A+B; otherwise it holds no array
BACKBONE_SPEC = ARTIFACTS / "backbone.json"
ENCODING = ARTIFACTS / "features" / "encoding.json"
GATE = ARTIFACTS / "gate"
VISUALS = ARTIFACTS / "visuals.json"
MODEL = ARTIFACTS / "model.safetensors"
ENVIRONMENTS = ARTIFACTS / "environment"
PLACEHOLDER = ARTIFACTS / "not-run"
LEARNED = ARTIFACTS / "learned"  # a folder for each task, and in it one for each method that is on
METHODS = ARTIFACTS / "methods"  # a folder for each method that is on, with its scores after each task
STATE = "state.safetensors"  # in a method's folders; its header has the losses so far, and the environment
ABOUT = METHODS / "about.json"  # each method's title, losses and environment
SUMMARY = METRICS / "summary.json"
TASK_OUTPUTS = {"losses": "csv", "similarities": "npz"}  # each kind's folder, and the suffix of its files
TASK_OUTPUTS |= dict.fromkeys(("statistics", "starts", "prompts"), "safetensors")

Section = TypeVar("Section", bound=Settings)


def plan(stage: str) -> Path:
    return ARTIFACTS / "plan" / f"{stage}.json"


def read_plan(stage: str) -> Any:
    return json.loads(plan(stage).read_bytes())


def environment(*stage: str) -> Path:
    """Of a stage, given as its name and any key."""
    return ENVIRONMENTS / f"{'@'.join(stage)}.json"


def locate(kind: str, task: str) -> Path:
    """One of a task's outputs."""
    return ARTIFACTS / kind / f"{task}.{TASK_OUTPUTS[kind]}"


def list_bases(data_path: str, folder: Path = Path()) -> dict[str, Path]:
    """The folders from which the index gives its images' paths. The last serves for all that are in no other."""
    data = Path(os.path.abspath(folder / Path(data_path).expanduser()))  # noqa: PTH100
    return {"generated": (folder / DATA).absolute(), "downloads": (folder / DOWNLOADS).absolute(), "data": data}


def read_bases() -> dict[str, Path]:
    return list_bases(read_yaml(PARAMS)["data"]["path"])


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


def read_index(training: bool = False) -> Index:
    return Index.parse((TRAINING / INDEX.name if training else INDEX).read_bytes(), read_bases())


def read_split(training: bool = False) -> Split:
    return Split.model_validate_json((TRAINING / SPLIT.name if training else SPLIT).read_bytes())


def remove_others(wanted: set[Path]) -> None:
    """In every folder that holds one of `wanted`, remove all else. DVC's cache keeps it."""
    for folder in {path.parent for path in wanted}:
        for path in set(folder.glob("*")) - wanted:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def clear_folder(folder: Path) -> Path:
    """For the results of what may be switched off. It is never empty, which DVC would warn of."""
    shutil.rmtree(folder, ignore_errors=True)
    write_bytes(folder / "README.txt", b"What is switched off leaves no results here.\n")
    return folder


def write_losses(path: Path, losses: Sequence[float]) -> None:
    rows = [{"epoch": epoch, "loss": round(loss, 6)} for epoch, loss in enumerate(losses, 1)]
    write_csv(path, rows, ["epoch", "loss"])
