"""Cache the gate's scores after each task, all in one pass over the evaluation images."""

import numpy as np
import torch

from ddp.base.arrays import read_arrays
from ddp.compute.batches import map_rows
from ddp.methods.gate.scores import Gate
from ddp.methods.prompts.similarities import write_npz
from stages import layout
from stages.launch import launch
from stages.session import Session


def main() -> None:
    session, tasks = Session(), layout.read_split().tasks
    config, runtime = session.config.gate, session.runtime
    layout.GATE.mkdir(exist_ok=True)
    if not config.enabled:
        return
    gates = [Gate(read_arrays(layout.statistics(name))[0], config).to(runtime.device) for name in tasks]
    seen = np.cumsum([len(task.classes) for task in tasks.values()])

    def after_each_task(data: torch.Tensor) -> torch.Tensor:
        tokens = session.encoder.unprompted(data)
        return torch.cat([gate(tokens) for gate in gates], 1)

    scores = map_rows(
        after_each_task, session.source(), session.index.eval_rows.tolist(), [seen.sum()], runtime, "gate"
    )
    if runtime.leads:
        classes = np.array([name for task in tasks.values() for name in task.classes])
        for name, part in zip(tasks, np.split(scores, seen.cumsum()[:-1], 1), strict=True):
            write_npz(layout.gate(name), classes=classes[: part.shape[1]], scores=part)


if __name__ == "__main__":
    launch(main)
