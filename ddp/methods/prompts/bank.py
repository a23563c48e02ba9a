"""All prompts so far.

`vectors` [C, S, E] holds each class's t±: learned directly on an image-only tower, otherwise what the text tower
made of `text`. `text` and `visual` have a row for each owner, which is a class, a task or the whole model.
S is 2 with the positive prompt first, or 1 where there is only one polarity.
With `train.one_optimizer`, the single number `steps` counts the steps of all tasks so far.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from ddp.base.arrays import Arrays, read_arrays, write_arrays


@dataclass(frozen=True)
class Bank:
    tasks: list[list[str]] = field(default_factory=list)
    arrays: Arrays = field(default_factory=dict)
    sharing: str = "class"

    @property
    def classes(self) -> list[str]:
        return [name for task in self.tasks for name in task]

    @property
    def owners(self) -> np.ndarray:
        """Each class's row in `text` and `visual`."""
        task = np.repeat(np.arange(len(self.tasks)), [len(task) for task in self.tasks])
        return {"class": np.arange(len(task)), "task": task, "global": np.zeros_like(task)}[self.sharing]

    @property
    def changed(self) -> list[str]:
        """The classes whose scores the last task changed."""
        return self.classes if self.sharing == "global" else self.tasks[-1]

    def select(self, classes: Collection[str]) -> Self:
        """Only these classes, in the bank's order."""
        kept = np.array([name in classes for name in self.classes], bool)
        owners = np.unique(self.owners[kept])
        tasks = [[name for name in task if name in classes] for task in self.tasks]
        rows: dict[str, Any] = {"vectors": kept, "text": owners, "visual": owners, "steps": ...}
        arrays = {name: array[rows[name]] for name, array in self.arrays.items()}
        return type(self)([task for task in tasks if task], arrays if kept.any() else {}, self.sharing)

    def save(self, path: Path) -> None:
        write_arrays(path, self.arrays, {"tasks": self.tasks, "sharing": self.sharing})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, header = read_arrays(path)
        return cls(header["tasks"], arrays, header["sharing"])
