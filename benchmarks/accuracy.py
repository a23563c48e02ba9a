"""The table of docs/results.md: each VOC scenario through `dvc repro`, on the data and recipe of params.yaml.

It leaves params.yaml and metrics/ as its last run made them.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = {name: (name, False) for name in ("B0-C4", "B10-C2", "B5-C3", "B4-C2")}
RUNS |= {"B4-C2, disjoint": ("B4-C2", True), "Joint": ("B20-C1", False)}
RULES = {"Prompts alone": "plain_", "With PCD": "", "Gate alone": "gate_", "Gated": "gated_"}


def run(scenario: str, disjoint: bool, seed: int) -> list[dict[str, str]]:
    settings = ["--scenario", scenario, f"scenario.disjoint={disjoint}", f"train.seed={seed}"]
    start = time.perf_counter()
    for command in (["ddp", "configure", *settings], ["dvc", "repro"]):
        subprocess.run([sys.executable, "-m", *command], check=True, stdout=sys.stderr)
    print(f"{' '.join(settings)} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return list(csv.DictReader(Path("metrics/per_task.csv").read_text().splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("| Scenario | Decision | Last mAP | Last CF1 | Last OF1 | Avg. mAP |\n|---|---|--:|--:|--:|--:|")
    for name, settings in RUNS.items():
        results = [run(*settings, seed) for seed in seeds]
        for rule, prefix in RULES.items():
            columns = [[float(tasks[-1][prefix + key]) for tasks in results] for key in ("mAP", "CF1", "OF1")]
            columns.append([statistics.mean(float(task[prefix + "mAP"]) for task in tasks) for tasks in results])
            cells = [f"{statistics.mean(values):.2f} ± {(max(values) - min(values)) / 2:.2f}" for values in columns]
            print(f"| {' | '.join([name, rule, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
