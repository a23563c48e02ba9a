"""From each older format of a model file to the next. Each step gives a format what it lacks."""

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


def _upgrade_4(arrays: Arrays, header: Header) -> None:
    if header["method"] == "dpc":
        return
    for number, (_, own) in enumerate(header["memory"]["classes"]):
        own.pop("lacking", None)
        if f"memory.{number}.detector.w" in arrays:
            _upgrade_detector(arrays, f"memory.{number}.")


def _upgrade_detector(arrays: Arrays, prefix: str) -> None:
    """Its logit was 12·(w·x + weight·Σ softmax(8a)·a + word_weight·share − threshold), with a = u·region − offset."""
    w, u, offset, weight, word_weight, threshold = (
        arrays.pop(f"{prefix}detector.{name}") for name in ("w", "u", "offset", "weight", "word_weight", "threshold")
    )
    detector = {"w": 12 * np.r_[w[:-1], w[-1] - threshold], "u": 8 * u, "v": 12 * weight * u}
    detector |= {"offset": 12 * weight * offset, "word_weight": 12 * word_weight, "word_power": 1, "compression": 1e-5}
    if word_weight:
        competes = arrays["memory.vocabulary"] @ arrays[f"{prefix}vector"] < 0.93
        detector |= {"competes": competes, "rivals": np.zeros((1, len(u))), "rival_weights": np.zeros(1)}
    arrays |= {f"{prefix}detector.{name}": np.asarray(part, np.float32) for name, part in detector.items()}


STEPS = (_upgrade_1, _upgrade_2, _upgrade_3, _upgrade_4)
FORMAT = len(STEPS) + 1


def upgrade(arrays: Arrays, header: Header) -> None:
    """Give them what the present format has, in place. `format` goes on saying what the file is."""
    for step in STEPS[header["format"] - 1 :]:
        step(arrays, header)
