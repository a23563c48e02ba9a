"""The experiment that a run's cached scores describe."""

import io
import json
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ddp.base.yaml_text import parse_yaml
from ddp.config import Config
from ddp.data.index import Index
from ddp.data.scenario import Split
from ddp.decide import tuning
from ddp.decide.experiment import Experiment, LazyScores, Step
from ddp.experiments import layout
from ddp.methods.prompts.similarities import Margins


class Outputs:
    """Those of a folder or, with `read`, of one of its experiments."""

    def __init__(self, folder: Path = Path(), read: Callable[[Path], bytes] | None = None) -> None:
        self.read = read or (lambda path: (folder / path).read_bytes())
        self.config = Config.parse(parse_yaml(self.read(layout.PARAMS).decode("utf-8-sig"), layout.PARAMS))
        self.index = Index.parse(self.read(layout.INDEX), layout.list_bases(self.config.data.path, folder))
        self.split = Split.model_validate_json(self.read(layout.SPLIT))
        self.tasks = list(self.split.tasks)
        self.margins = Margins(
            lambda task: self.read(layout.locate("similarities", self.tasks[task])), list(self.split.seen.values())
        )
        self.read_scores = lru_cache(4)(self._read_scores)  # as many as one rule reads

    @cached_property
    def methods(self) -> dict[str, dict[str, Any]]:
        """The `title`, the `losses` and the `environment` of each that is on."""
        return json.loads(self.read(layout.ABOUT))

    def _read_scores(self, task: int, method: str) -> np.ndarray:
        """Of the evaluation images, and then of those on which settings are chosen."""
        if method == "prompts":
            return self.margins[task]
        folder = layout.GATE if method in ("gate", "partner") else layout.METHODS / method
        with np.load(io.BytesIO(self.read(folder / f"{self.tasks[task]}.npz"))) as arrays:
            return arrays["partner" if method == "partner" else "scores"]

    def list_scored(self) -> list[str]:
        """All that has scores."""
        names = ["prompts"] if self.config.prompts.enabled else []
        if self.config.gate.enabled:
            names += ["gate", "partner"] if "partner" in json.loads(self.read(layout.BACKBONE_SPEC)) else ["gate"]
        return [*names, *self.methods]

    def list_steps(self, scored: list[str], for_tuning: bool = False) -> list[Step]:
        index = self.index
        rows = index.tune_rows if for_tuning else index.eval_rows
        labels = index.images.rows(rows).columns(self.split.classes).labels
        among_scored = slice(rows[0] - index.train_count, rows[-1] + 1 - index.train_count)
        steps = []
        for number, (task, seen) in enumerate(zip(self.split.tasks.values(), self.split.seen.values(), strict=True)):
            scores = LazyScores(scored, partial(self.read_scores, number), among_scored)
            counted = np.array(task.tune if for_tuning else task.evaluate, np.int32)
            steps.append(Step(self.split.classes[:seen], labels[:, :seen], scores, counted))
        return steps

    def open_experiment(self, for_tuning: bool = False) -> Experiment:
        """With the settings of params.yaml."""
        titles = {name: about["title"] for name, about in self.methods.items()}
        split = self.index.splits[2 if for_tuning else 1]
        return Experiment(self.list_steps(self.list_scored(), for_tuning), self.config, titles, split)

    def open_chosen(self, chosen: dict[str, Any] | None = None) -> tuple[Experiment, Experiment]:
        """The one that is reported, and the one to sweep on, with what `evaluate` has chosen."""
        chosen = json.loads(self.read(layout.SUMMARY)).get("chosen", {}) if chosen is None else chosen
        reported = tuning.apply(chosen, self.open_experiment())
        return reported, tuning.apply(chosen, self.open_experiment(for_tuning=True)) if chosen else reported

    def list_environments(self) -> list[dict[str, Any]]:
        """Each one of the workspace, with the stages whose results come from it."""
        used = {file.stem: json.loads(file.read_bytes()) for file in layout.ENVIRONMENTS.glob("*.json")}
        used |= {f"methods: {name}": about["environment"] for name, about in self.methods.items()}
        found: dict[str, dict[str, Any]] = {}
        for name, environment in sorted(used.items()):
            if environment:
                found.setdefault(repr(environment), environment | {"stages": []})["stages"].append(name)
        return list(found.values())
