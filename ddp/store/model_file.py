"""The model file: all that prediction needs but the backbone's weights. docs/formats.md describes it."""

import hashlib
import json
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError

from ddp.base.config import Config
from ddp.base.errors import DDPError
from ddp.base.spec import BackboneSpec
from ddp.store.bank import Bank
from ddp.store.tensors import Arrays, read_arrays, write_arrays

log = logging.getLogger(__name__)

FORMAT = 1
GATE = "gate."


def _checksum(arrays: Arrays, header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].shape}".encode())
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def read_checked(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the header of a model file of any method, once it is known to be whole."""
    if not path.is_file():
        raise DDPError(f"There is no model file {path}.")
    try:
        arrays, header = read_arrays(path)
    except (SafetensorError, ValueError, TypeError) as error:
        raise DDPError(f"{path} is damaged, or is not a model file: {error}") from None
    if not isinstance(header, dict) or not isinstance(header.get("format"), int):
        raise DDPError(f"{path} is not a model file of ddp, or its header is damaged.")
    if header["format"] > FORMAT:
        raise DDPError(
            f"{path} has the newer format {header['format']}, and this ddp reads up to {FORMAT}. Upgrade ddp."
        )
    if header.get("checksum") != _checksum(arrays, {key: header[key] for key in header.keys() - {"checksum"}}):
        raise DDPError(f"{path} is damaged: its content does not match its checksum.")
    return arrays, header


def write_checked(path: Path, arrays: Arrays, header: dict[str, Any]) -> str:
    """Returns the checksum."""
    header = {"format": FORMAT} | header
    checksum = _checksum(arrays, header)
    write_arrays(path, arrays, header | {"checksum": checksum})
    return checksum


@contextmanager
def lock(path: Path) -> Iterator[None]:
    """Keep other processes from writing this model file. A holder may take the lock again."""
    from filelock import FileLock, Timeout

    held = FileLock(path.parent.resolve() / f".{path.name}.lock", is_singleton=True)
    try:
        held.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run on %s to finish.", path)
        held.acquire()
    try:
        yield
    finally:
        held.release()


def check_backbone(expected: BackboneSpec, found: BackboneSpec) -> None:
    if expected.fingerprint != found.fingerprint:
        raise DDPError(
            f"The model was made with other backbone weights: those of {expected.name} had the fingerprint "
            f"{expected.fingerprint[:12]}, and {found.name} has {found.fingerprint[:12]}."
        )


@dataclass(frozen=True)
class ModelFile:
    backbone: BackboneSpec
    config: Config
    bank: Bank
    gate: Arrays = field(default_factory=dict)

    @property
    def decision(self) -> dict[str, Any]:
        """After the last task, τ is at its ceiling."""
        tau = self.config.pcd.tau_max if len(self.bank.tasks) > 1 else 1.0
        rule, threshold = ("gated", 0.5) if self.config.gate.enabled else ("pcd", self.config.pcd.threshold)
        return {"rule": rule, "tau": tau, "threshold": threshold}

    def describe(self) -> dict[str, str]:
        decision = self.decision
        rule = "gated score" if decision["rule"] == "gated" else f"PCD score at τ = {decision['tau']:g}"
        lines = {"decision": f"{rule} above {decision['threshold']:g}", "classes": str(len(self.bank.classes))}
        lines |= {f"task {number}": ", ".join(task) for number, task in enumerate(self.bank.tasks, 1)}
        if self.gate:
            lines["background"] = f"sums over {self.gate['images']:,.0f} images"
        for section in ("prompts", "train", "pcd", "gate"):
            lines[section] = " ".join(f"{key}={value}" for key, value in getattr(self.config, section))
        return lines

    def without(self, classes: Collection[str]) -> Self:
        """The background keeps their images' share: sums cannot be taken apart."""
        kept = np.array([name not in classes for name in self.bank.classes])
        gate = {name: array[kept] if name.startswith("class.") else array for name, array in self.gate.items()}
        return replace(self, bank=self.bank.select(set(self.bank.classes) - set(classes)), gate=gate)

    def save(self, path: Path) -> str:
        header = {
            "method": "ddp",
            "classes": self.bank.classes,
            "tasks": self.bank.tasks,
            "backbone": self.backbone.model_dump(mode="json"),
            "settings": self.config.model_dump(mode="json", exclude={"runtime"}),
            "decision": self.decision,
        }
        return write_checked(path, self.bank.arrays | {GATE + name: array for name, array in self.gate.items()}, header)

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        if header["method"] != "ddp":
            raise DDPError(f"This needs a DDP model, and the file holds a {header['method'].upper()} model.")
        config = Config.parse(header["settings"])
        prompts = {name: array for name, array in arrays.items() if not name.startswith(GATE)}
        gate = {name.removeprefix(GATE): array for name, array in arrays.items() if name.startswith(GATE)}
        bank = Bank(header["tasks"], prompts, config.prompts.sharing)
        return cls(BackboneSpec.model_validate(header["backbone"]), config, bank, gate)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.of(*read_checked(path))
