"""Cache the scores of each method that has learned, after every task. If none has, this loads no torch."""

import shutil

from ddp.base.arrays import read_arrays
from ddp.base.files import digest_inputs, write_json
from ddp.experiments import layout
from stages.kept import run_method


def main() -> None:
    shutil.rmtree(layout.METHODS, ignore_errors=True)
    tasks = layout.read_plan("tasks")
    plans = {
        name: plan for name, plan in layout.read_plan("methods").items() if (layout.LEARNED / "t1" / name).exists()
    }
    shared = plans and digest_inputs(layout.INDEX, layout.SPLIT, layout.BACKBONE, layout.PARTNER)
    about = {}
    for name, plan in plans.items():
        run_method("score", name, [shared, plan, *(layout.LEARNED / task / name for task in tasks)], layout.METHODS)
        about[name] = read_arrays(layout.METHODS / name / layout.STATE)[1]
    write_json(layout.ABOUT, about)
