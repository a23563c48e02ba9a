"""From each older format of a model file to the next. docs/formats.md says what each lacks."""

import re
from typing import Any

import numpy as np

from ddp.base.arrays import Arrays, take_prefix

Header = dict[str, Any]
NO_KEYS = np.zeros((0, 16), np.uint8)


def _upgrade_1(arrays: Arrays, header: Header) -> None:
    header["partner"] = None
    header.setdefault("environment", {})


def _upgrade_2(arrays: Arrays, header: Header) -> None:
    if header["method"] == "dpc":
        return
    header |= {"prompted": header["tasks"], "memory": {"classes": [], "general": 0, "centre": 0}}
    arrays |= dict.fromkeys(("memory.keys", "memory.photos", "memory.counted"), NO_KEYS)


def _upgrade_3(arrays: Arrays, header: Header) -> None:
    backbone = header["settings"]["backbone"]
    backbone["name"] = re.sub(r"(^|[:+])\./", r"\1", backbone["name"])  # `./` was the working folder, not the file's
    if header["method"] == "dpc":
        return
    header |= {"identity": "", "former_classes": []}
    if take_prefix("names.", arrays):  # those that were learned in format 2 have no formula
        arrays.setdefault("names.formula", np.array([1, 0.5, 0.15]))
    kept = zip(arrays["memory.keys"], arrays["memory.photos"], strict=True)
    pictures = [np.concatenate([key, np.zeros_like(key), values[0, :64].view(np.uint8)]) for key, values in kept]
    arrays |= {"memory.pictures": np.array(pictures, np.uint8), "memory.trained": NO_KEYS}
    for number in range(len(header["memory"]["classes"])):  # no answer bound a class without a detector
        record = take_prefix(f"memory.{number}.", arrays)
        noes = record["keys"][record["answers"] == 0]
        arrays[f"memory.{number}.presumed"] = NO_KEYS if "detector.w" in record else noes


STEPS = (_upgrade_1, _upgrade_2, _upgrade_3)
FORMAT = len(STEPS) + 1


def upgrade(arrays: Arrays, header: Header) -> None:
    """Give them what the present format has, in place. `format` goes on saying what the file is."""
    for step in STEPS[header["format"] - 1 :]:
        step(arrays, header)
