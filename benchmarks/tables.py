"""The paper's ablation tables as DVC experiments, on the data, scenario and backbone of params.yaml.

python -m benchmarks.tables queue 3 4 && dvc exp run --run-all
python -m benchmarks.tables show 3 4
"""

import argparse
import hashlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from ddp.base.errors import reporting
from ddp.config import Config

Changes = dict[str, Any]
PROMPT_FREE: Changes = {"prompts.text": False, "prompts.visual": False}
NO_PCD: Changes = {"pcd.tau_max": 1}


def each(key: str, **rows: Any) -> dict[str, Changes]:
    return {name.replace("_", " "): {key: value} for name, value in rows.items()}


TABLES: dict[str, dict[str, Changes]] = {
    "3": {"Prompt-free": PROMPT_FREE | NO_PCD}
    | each("prompts.sharing", Global="global", Per_task="task", Per_class="class"),
    "4": {"Prompt-free": PROMPT_FREE | NO_PCD}
    | each("prompts.polarity", Negative="negative", Positive="positive", Both="both"),
    "5": {
        "Prompt-free": PROMPT_FREE | NO_PCD,
        "+ Text prompt": {"prompts.text": True, "prompts.visual": False} | NO_PCD,
        "++ Visual prompt": {"prompts.text": True, "prompts.visual": True} | NO_PCD,
        "+++ PCD": {"prompts.text": True, "prompts.visual": True},
    },
    "C.1": {blocks: {"prompts.blocks": blocks} for blocks in ("1-5", "8-11", "9-11", "8-12", "10-12", "10-11", "1-12")},
    "C.3": {"Prompt-free": PROMPT_FREE | NO_PCD}
    | each("prompts.attach", Prompt_tuning="input", Prefix_tuning="prefix", Interlayer="interlayer"),
    "figure-4b": {"BCE": NO_PCD, "Asymmetric loss": {"train.loss": "asymmetric"} | NO_PCD, "PCD": {}},
    "figure-A.3": {f"Length {length}": {"prompts.length": length} for length in (4, 8, 16, 32)},
}
TABLES |= {f"A.{number}": TABLES[number] for number in "345"}


def name_of(config: Config, changes: Changes) -> str:
    """Equal settings get one name, so tables share their rows and never show those of other settings."""
    changed = config.updated(changes)
    words = [
        f"{key.partition('.')[2]}-{value}" for key, value in changes.items() if config.updated({key: value}) != config
    ]
    digest = hashlib.sha256(changed.model_dump_json(exclude={"runtime"}).encode()).hexdigest()[:6]
    return "-".join([*(words or ["base"]), digest]).lower()


def dvc(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, "-m", "dvc", *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def experiments() -> dict[str, dict[str, Any] | None]:
    """The summary of each experiment on this commit, None while it is queued. Failed ones are left out."""
    found: dict[str, dict[str, Any] | None] = {}
    for baseline in json.loads(dvc("exp", "show", "--json")):
        for experiment in baseline.get("experiments") or []:
            state = (experiment.get("executor") or {}).get("state", "success")
            latest = experiment["revs"][0]
            if state == "success":
                found[latest["name"]] = latest["data"]["metrics"]["metrics/summary.json"]["data"]
            elif state != "failed":
                found.setdefault(latest["name"], None)
    return found


def queue(config: Config, tables: list[str]) -> None:
    rows = {name_of(config, changes): changes for table in tables for changes in TABLES[table].values()}
    known = experiments()
    for name, changes in rows.items():
        if name not in known:
            overrides = [part for key, value in changes.items() for part in ("-S", f"{key}={str(value).lower()}")]
            dvc("exp", "run", "--queue", "--name", name, *overrides)
        print(name, "is there already" if name in known else "queued")


def show(config: Config, tables: list[str]) -> None:
    results = experiments()
    columns = [(kind, name) for kind in ("last", "avg") for name in ("mAP", "CF1", "OF1")]
    for table in tables:
        print(f"| Table {table} |", *(f"{kind.capitalize()} {name} |" for kind, name in columns))
        print("|---|" + "--:|" * len(columns))
        for row, changes in TABLES[table].items():
            summary = results.get(name_of(config, changes))
            print(f"| {row} |", *(f"{summary[kind][name]:.1f} |" if summary else "– |" for kind, name in columns))
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["queue", "show"])
    parser.add_argument("tables", nargs="+", choices=list(TABLES))
    arguments = parser.parse_args()
    with reporting():
        {"queue": queue, "show": show}[arguments.action](Config.read(Path("params.yaml")), arguments.tables)
