"""The model file: all that prediction needs but the backbone's weights. docs/formats.md describes it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays
from ddp.base.checked import read_checked, write_checked
from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.methods.prompts.bank import Bank

GATE = "gate."
NAMES = "names."


def needs_statistics(config: Config) -> bool:
    """With the gate off, later tasks' prompts still start from them."""
    return config.gate.enabled or config.train.start == "prototype"


@dataclass(frozen=True)
class ModelFile:
    backbone: BackboneSpec
    config: Config
    bank: Bank
    gate: Arrays = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)  # in which the last task was learned
    names: Arrays = field(default_factory=dict)
    partner: BackboneSpec | None = None  # the second backbone of A+B

    @property
    def backbones(self) -> list[BackboneSpec]:
        return [self.backbone, self.partner] if self.partner else [self.backbone]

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
        if self.partner:
            lines["partner"] = f"{self.partner.name} at {self.partner.image_size} pixels"
        if self.config.backbone.regions:
            lines["regions"] = f"{self.config.backbone.regions} an image"
        if self.names:
            lines["names"] = "vote beside the gate"
        if self.gate:
            lines["background"] = f"sums over {self.gate['images']:,.0f} images"
        for section in ("prompts", "train", "pcd", "gate"):
            lines[section] = " ".join(f"{key}={value}" for key, value in getattr(self.config, section))
        if self.environment:
            lines["learned on"] = " ".join(f"{key}={value}" for key, value in self.environment.items())
        return lines

    def without(self, classes: Collection[str]) -> Self:
        """The background keeps their images' share: sums cannot be taken apart."""
        kept = np.array([name not in classes for name in self.bank.classes])

        def remaining(state: Arrays) -> Arrays:
            return {name: array[kept] if "class." in name else array for name, array in state.items()}

        bank = self.bank.select(set(self.bank.classes) - set(classes))
        return replace(self, bank=bank, gate=remaining(self.gate), names=remaining(self.names))

    def save(self, path: Path) -> str:
        sections = {*Config.model_fields, self.config.train.loss} - {"runtime"}
        header = {
            "method": "ddp",
            "classes": self.bank.classes,
            "tasks": self.bank.tasks,
            "backbone": self.backbone.model_dump(mode="json"),
            "partner": self.partner and self.partner.model_dump(mode="json"),
            "settings": self.config.model_dump(mode="json", include=sections),
            "decision": self.decision,
            "environment": self.environment,
        }
        arrays = self.bank.arrays | {GATE + name: array for name, array in self.gate.items()}
        return write_checked(path, arrays | {NAMES + name: array for name, array in self.names.items()}, header)

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        if header["method"] != "ddp":
            raise DDPError(f"This needs a DDP model, and the file holds a {header['method'].upper()} model.")
        # A loss that is absent here takes its settings along.
        known = Config.with_sections(header["settings"]).model_fields
        config = Config.parse({name: section for name, section in header["settings"].items() if name in known})
        prompts = {name: array for name, array in arrays.items() if not name.startswith((GATE, NAMES))}
        gate = {name.removeprefix(GATE): array for name, array in arrays.items() if name.startswith(GATE)}
        bank = Bank(header["tasks"], prompts, config.prompts.sharing)
        names = {name.removeprefix(NAMES): array for name, array in arrays.items() if name.startswith(NAMES)}
        backbone = BackboneSpec.model_validate(header["backbone"])
        partner = BackboneSpec.model_validate(header["partner"]) if header.get("partner") else None
        return cls(backbone, config, bank, gate, header.get("environment", {}), names, partner)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.of(*read_checked(path))
