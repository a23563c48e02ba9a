"""The operations that each of the paper's scenarios needs, and their time at a given rate.

python -m benchmarks.costs voc|coco FOLDER TFLOPS...
"""

import sys
from pathlib import Path

from benchmarks import operations
from ddp.config import Config
from ddp.data.scenario import chain_tasks, parse_scenario, split_tasks
from ddp.paper.published import PUBLISHED
from ddp.readers.read import read_both_sets
from ddp.sections import ScenarioConfig


def main(benchmark: str, folder: str, *rates: str) -> None:
    paper = Config()
    train, held = read_both_sets(Path(folder), paper.data)
    for name in (name for data, name in PUBLISHED if data == benchmark):
        base, increment = parse_scenario(name)
        scenario = ScenarioConfig(base=base, increment=increment)
        tasks = split_tasks(scenario.updated({"tasks": chain_tasks(scenario, len(train.classes))}), train, held).tasks
        pairs = total = 0.0
        for task in tasks.values():
            images = len(task.train)
            classes = len(task.classes)
            pairs += paper.train.epochs * images * classes
            total += operations.training(paper.train.epochs * images, classes) + operations.scoring(len(held), classes)
            total += 3 * images * operations.PLAIN  # the gate's statistics
        hours = [f"{total / (float(rate) * 1e12) / 3600:,.2f}" for rate in rates]
        cells = [f"{benchmark.upper()} {name}", str(len(tasks)), f"{pairs / 1e6:.1f}", f"{total / 1e15:,.0f}", *hours]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
