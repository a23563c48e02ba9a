"""All that a model knows: a record for each class, and what the classes share. A change gives a new model."""

import secrets
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.config import Config
from ddp.data.dataset import check_names, find_class
from ddp.library.pictures import Picture, Recogniser
from ddp.methods.prompts.bank import Bank
from ddp.model.record import MOST_FITTED, ClassRecord, Decider
from ddp.sidecars.fields import BETWEEN_LEVELS, split_levels
from ddp.sidecars.record import Scope, make_scope

LITTLE = 200  # photographs in the background
# Old classes' margins depend on these settings, so they cannot change once a model has classes.
FIXED = {
    "prompts": ("text", "visual", "length", "blocks", "attach", "sharing", "polarity"),
    "train": ("augment",),
    "backbone": ("image_size", "tiles", "regions"),
}


def needs_statistics(config: Config) -> bool:
    """With the gate off, later tasks' prompts still start from them."""
    return config.gate.enabled or config.train.start == "prototype"


@dataclass(frozen=True)
class Model:
    backbone: BackboneSpec
    config: Config
    partner: BackboneSpec | None = None  # the second backbone of A+B
    identity: str = ""  # which outlasts a change and a move
    records: Mapping[str, ClassRecord] = field(default_factory=dict)  # of every class, in order
    former_classes: frozenset[str] = frozenset()  # whose tags it may still have to take back

    # From the tasks that were learned. The arrays have a row for each class of the bank.
    bank: Bank = field(default_factory=Bank)
    gate: Arrays = field(default_factory=dict)  # the running sums, of which the background is a part
    names: Arrays = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)  # in which the last task was learned
    trained: frozenset[bytes] = frozenset()  # photographs whose labels were learned

    # For teaching.
    photos: Mapping[bytes, np.ndarray] = field(default_factory=dict)  # examples' features, int8 [1 + regions, E]
    pictures: Mapping[bytes, Picture] = field(default_factory=dict)  # of the photographs with a binding answer
    counted: frozenset[bytes] = frozenset()  # photographs that are in the background
    general: float = 0  # how many photographs of the background are the general background's
    vocabulary: np.ndarray | None = None  # the rivals of every class's words
    centre: float = 0  # the gate.centre at which each detector's threshold is its own

    @property
    def classes(self) -> list[str]:
        return list(self.records)

    @cached_property
    def identities(self) -> dict[str, str]:
        """Each class's name, under a word that stays with the class when it is renamed."""
        return {record.identity or name: name for name, record in self.records.items()}

    @property
    def tasks(self) -> list[list[str]]:
        """A class that was taught from the start is a task of its own."""
        task_of = {name: tuple(task) for task in self.bank.tasks for name in task}
        return [list(task) for task in dict.fromkeys(task_of.get(name, (name,)) for name in self.classes)]

    @property
    def backbones(self) -> list[BackboneSpec]:
        return [self.backbone, self.partner] if self.partner else [self.backbone]

    @property
    def decision(self) -> dict[str, Any]:
        """After the last task, τ is at its ceiling."""
        tau = self.config.pcd.tau_max if len(self.bank.tasks) > 1 else 1.0
        rule, threshold = ("gated", 0.5) if self.config.gate.enabled else ("pcd", self.config.pcd.threshold)
        return {"rule": rule, "tau": tau, "threshold": threshold}

    @cached_property
    def active_records(self) -> Mapping[str, ClassRecord]:
        """With the gate off, the prompts decide alone, and nothing that was taught counts."""
        return self.records if self.config.gate.enabled else dict.fromkeys(self.records, ClassRecord())

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.pictures)

    @property
    def has_little_background(self) -> bool:
        return not self.general and float(self.gate.get("images", 0)) < LITTLE

    def list_classes(self, decider: Decider) -> list[str]:
        return [name for name, record in self.active_records.items() if record.decider == decider]

    def find_class(self, name: str) -> str:
        return find_class(name, self.classes)

    def count_positives(self, name: str) -> float:
        """Those of a learned class that are in the gate's sums."""
        return float(self.gate["class.positives"][self.bank.classes.index(name)])

    def require_classes(self) -> None:
        if not self.classes:
            raise DDPError("The model has no classes. Give it one with `teach` or `learn`.")

    def require_gate(self, needed_by: str) -> None:
        if not self.config.gate.enabled:
            raise DDPError(f"{needed_by} needs the gate, and this model has gate.enabled=false.")

    def check_settings(self, wanted: Config) -> None:
        for section, keys in FIXED.items():
            made_with = getattr(self.config, section)
            for key in keys:
                if (value := getattr(made_with, key)) != getattr(getattr(wanted, section), key):
                    raise DDPError(
                        f"This model was made with {section}.{key}={value}. Another value needs a new model file."
                    )
        if not wanted.gate.enabled and self.classes != self.bank.classes:
            raise DDPError("gate.enabled=false leaves only the prompts, and a class that was taught has none.")
        if wanted.gate.enabled and self.classes and not self.gate:
            raise DDPError("This model was made with gate.enabled=false, so it has no statistics for a gate.")

    def make_scope(self, path: Path) -> Scope:
        """The tags that it decides on, as the model in this file."""
        tags = {name: record.tag for name, record in self.records.items() if record.tag}
        return replace(make_scope(path, self.classes, self.identity), former_classes=self.former_classes, tags=tags)

    def with_record(self, name: str, record: ClassRecord) -> Self:
        return replace(self, records={**self.records, name: record})

    def with_tag(self, name: str, levels: Sequence[str]) -> Self:
        for level in levels:
            check_names([level])
        record, tag = self.records[name], BETWEEN_LEVELS.join(levels)
        model = self.with_record(name, replace(record, tag=None if tag == name else tag))
        return replace(model, former_classes=self.former_classes.union(filter(None, [record.tag])))

    def _start_record(self, name: str, from_sums: bool = False) -> ClassRecord:
        """Its name may be the identity of a class that has been renamed."""
        return ClassRecord(from_sums=from_sums, identity=secrets.token_hex(8) if name in self.identities else "")

    def with_bank(self, bank: Bank) -> Self:
        new = {name: self._start_record(name, from_sums=True) for name in bank.classes if name not in self.records}
        return replace(self, bank=bank, records={**self.records, **new})

    def with_answers(self, name: str, answers: Mapping[bytes, bool], presumed: Container[bytes] = ()) -> Self:
        record = self.records.get(name) or self._start_record(name)
        return self.with_record(name, record.with_answers(answers, self.photos, presumed))

    def with_photos(self, pictures: Mapping[bytes, Picture], photos: Mapping[bytes, np.ndarray]) -> Self:
        """It keeps the photographs that each class's fit reads, or as many of each class's as the settings allow."""
        photos = {**self.photos, **photos}
        lists = [record.rank(answer, photos) for record in self.records.values() for answer in (True, False)]
        keys: set[bytes] = set()
        for place in range(MOST_FITTED):
            more = {ranked[place] for ranked in lists if place < len(ranked)} - keys
            if keys and len(keys) + len(more) > self.config.teaching.examples:
                break
            keys |= more
        answered = {key for record in self.records.values() for key in record.answers}
        pictures = {key: picture for key, picture in {**self.pictures, **pictures}.items() if key in answered}
        return replace(self, photos={key: photos[key] for key in keys}, pictures=pictures)

    def with_name(self, old: str, new: str) -> Self:
        """The class stays as it is, and so do the words that it was taught by."""
        if new in self.classes:
            raise DDPError(f"The model already has a class {new!r}.")
        records = {new if name == old else name: record for name, record in self.records.items()}
        records[new] = replace(records[new], identity=records[new].identity or old)
        check_names(records)
        bank = replace(self.bank, tasks=[[new if name == old else name for name in task] for task in self.bank.tasks])
        model = replace(self, bank=bank, records=records, former_classes=self.former_classes | {old})
        *parents, last = split_levels(self.records[old].tag or old)
        return model.with_tag(new, [*parents, new if last == old else last])

    def without(self, classes: Collection[str]) -> Self:
        """The background keeps their images' share: sums cannot be taken apart."""
        kept = np.array([name not in classes for name in self.bank.classes], bool)

        def select_rows(state: Arrays) -> Arrays:
            return {name: array[kept] if "class." in name else array for name, array in state.items()}

        records = {name: record for name, record in self.records.items() if name not in classes}
        gone = self.records.keys() - records.keys()
        former = self.former_classes.union(gone, filter(None, (self.records[name].tag for name in gone)))
        model = replace(self, records=records, former_classes=former, bank=self.bank.select(records))
        return replace(model, gate=select_rows(self.gate), names=select_rows(self.names)).with_photos({}, {})
