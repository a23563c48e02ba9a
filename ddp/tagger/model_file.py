"""The model file: all that prediction needs but the backbone's weights. docs/formats.md describes it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ddp.backbone.local import hide_paths, restore_paths
from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays, under
from ddp.base.checked import read_checked, write_checked
from ddp.base.errors import DDPError
from ddp.config import Baselines, Config
from ddp.data.dataset import check_names, clean_name, known_class
from ddp.methods.prompts.bank import Bank
from ddp.sidecars.record import Scope, scope_of
from ddp.teaching.evidence import Evidence, Memory

GATE = "gate."
NAMES = "names."
MEMORY = "memory."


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
    memory: Memory = field(default_factory=Memory)
    order: list[str] = field(default_factory=list)  # of the classes as they came, where that is not the bank's alone
    identity: str = ""  # which outlasts a change and a move; a file without one is known by its checksum
    former_classes: frozenset[str] = frozenset()  # whose tags it may still have to take back

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys([*self.order, *self.bank.classes]))

    @property
    def tasks(self) -> list[list[str]]:
        """A class that was taught from the start is a task of its own."""
        task_of = {name: tuple(task) for task in self.bank.tasks for name in task}
        return [list(task) for task in dict.fromkeys(task_of.get(name, (name,)) for name in self.classes)]

    def known(self, name: str) -> str:
        return known_class(name, self.classes)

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
        lines = {"decision": f"{rule} above {decision['threshold']:g}", "classes": str(len(self.classes))}
        lines |= {f"task {number}": ", ".join(task) for number, task in enumerate(self.tasks, 1)}
        if self.partner:
            lines["partner"] = f"{self.partner.name} at {self.partner.image_size} pixels"
        if self.config.backbone.regions:
            lines["regions"] = f"{self.config.backbone.regions} an image"
        if self.names:
            lines["names"] = "vote beside the gate"
        if self.gate:
            lines["background"] = f"sums over {self.gate['images'] - self.memory.general:,.0f} images"
        if self.memory.general:
            lines["background"] += f", and a general one that counts as {self.memory.general:,g}"
        if self.memory.photos:
            lines["examples"] = f"the features of {len(self.memory.photos):,} photographs"
        for section in ("prompts", "train", "pcd", "gate"):
            lines[section] = " ".join(f"{key}={value}" for key, value in getattr(self.config, section))
        if self.environment:
            lines["learned on"] = " ".join(f"{key}={value}" for key, value in self.environment.items())
        return lines

    def evidence_of(self, name: str) -> Evidence:
        return self.memory.classes.get(name) or Evidence(from_sums=name in self.bank.classes)

    def with_evidence(self, name: str, evidence: Evidence) -> Self:
        return replace(self, memory=self.memory.with_class(name, evidence))

    def scope(self, path: Path) -> Scope:
        """The tags that it decides on, as the model in this file."""
        return replace(scope_of(path, self.classes, self.identity), former_classes=self.former_classes)

    def with_trained(self, keys: Iterable[bytes]) -> Self:
        return replace(self, memory=replace(self.memory, trained=self.memory.trained.union(keys)))

    def shifted(self, name: str, shift: float) -> Self:
        """The class's logits fall by `shift`, so that it is still present above a score of 0.5."""
        return self.with_evidence(name, replace(self.evidence_of(name), shift=shift))

    def positives(self, name: str) -> float:
        """How many of a learned class's are in the gate's sums."""
        return float(self.gate["class.positives"][self.bank.classes.index(name)])

    def describe_class(self, name: str) -> str:
        evidence = self.evidence_of(name)
        parts = evidence.describe()
        if evidence.from_sums and self.gate:
            parts.insert(0, f"sums over {self.positives(name):,.0f} positives")
        if evidence.detector:
            parts.append(f"present from {evidence.detector['threshold']:.0%} of a typical match")
        if evidence.shift:
            parts.append(f"threshold moved by {evidence.shift:+.2g}")
        return "; ".join(parts) or "prompts alone"

    def renamed(self, old: str, new: str) -> Self:
        """The class stays as it is, and so do the words that it was taught by."""
        old = self.known(old)
        new = clean_name(new)
        if new in self.classes:
            raise DDPError(f"The model already has a class {new!r}.")

        def swapped(names: list[str]) -> list[str]:
            return [new if name == old else name for name in names]

        check_names(swapped(self.classes))
        bank = replace(self.bank, tasks=[swapped(task) for task in self.bank.tasks])
        memory = self.memory.renamed(old, new)
        former = self.former_classes | {old}
        return replace(self, bank=bank, memory=memory, order=swapped(self.order), former_classes=former)

    def without(self, classes: Collection[str]) -> Self:
        """The background keeps their images' share: sums cannot be taken apart."""
        kept = np.array([name not in classes for name in self.bank.classes], bool)

        def remaining(state: Arrays) -> Arrays:
            return {name: array[kept] if "class." in name else array for name, array in state.items()}

        bank = self.bank.select(set(self.bank.classes) - set(classes))
        order = [name for name in self.order if name not in classes]
        memory = self.memory.without(classes)
        former = self.former_classes.union(set(classes) & set(self.classes))
        model = replace(self, bank=bank, memory=memory, order=order, former_classes=former)
        return replace(model, gate=remaining(self.gate), names=remaining(self.names))

    def save(self, path: Path) -> str:
        sections = {*Config.model_fields, self.config.train.loss} - {"runtime", *Baselines.model_fields}
        header = {
            "method": "ddp",
            "identity": self.identity,
            "classes": self.classes,
            "former_classes": sorted(self.former_classes.difference(self.classes)),
            "tasks": self.tasks,
            "prompted": self.bank.tasks,
            "memory": self.memory.header(),
            "backbone": self.backbone.model_dump(mode="json"),
            "partner": self.partner and self.partner.model_dump(mode="json"),
            "settings": self.config.model_dump(mode="json", include=sections),
            "decision": self.decision,
            "environment": self.environment,
        }
        parts = {"": self.bank.arrays, GATE: self.gate, NAMES: self.names, MEMORY: self.memory.arrays()}
        arrays = {prefix + name: array for prefix, part in parts.items() for name, array in part.items()}
        return write_checked(path, arrays, hide_paths(header, path))

    @classmethod
    def of(cls, arrays: Arrays, header: dict[str, Any], path: Path) -> Self:
        """`path` is the file that they were read from."""
        if header["method"] != "ddp":
            raise DDPError(f"This needs a DDP model, and the file holds a {header['method'].upper()} model.")
        header = restore_paths(header, path)
        # A loss that is absent here takes its settings along.
        known = Config.with_sections(header["settings"]).model_fields
        config = Config.parse({name: section for name, section in header["settings"].items() if name in known})
        prompts = {name: array for name, array in arrays.items() if not name.startswith((GATE, NAMES, MEMORY))}
        bank = Bank(header.get("prompted", header["tasks"]), prompts, config.prompts.sharing)
        memory = Memory.of(under(MEMORY, arrays), header["memory"]) if "memory" in header else Memory()
        backbone = BackboneSpec.model_validate(header["backbone"])
        partner = BackboneSpec.model_validate(header["partner"]) if header.get("partner") else None
        environment = header.get("environment", {})
        gate = under(GATE, arrays)
        model = cls(backbone, config, bank, gate, environment, under(NAMES, arrays), partner, memory, header["classes"])
        identity = header.get("identity") or header["checksum"][:8]
        return replace(model, identity=identity, former_classes=frozenset(header.get("former_classes", ())))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.of(*read_checked(path), path)
