"""Give each task its classes and images, and write the empty state that comes before the first.

Training depends on a copy without the other images, so a change to what is evaluated retrains nothing.
"""

from ddp.base.arrays import write_arrays
from ddp.base.errors import join_some
from ddp.base.files import write_bytes
from ddp.data.scenario import split_tasks
from ddp.experiments import layout
from ddp.methods.prompts.bank import Bank
from ddp.sections import ScenarioConfig


def main() -> None:
    index = layout.read_index()
    train = index.images.rows(range(index.train_count))
    held = index.images.rows(index.eval_rows)
    tune = index.images.rows(index.tune_rows) if index.tune_count else None
    split = split_tasks(layout.read_section("scenario", ScenarioConfig), train, held, tune)
    for name, task in split.tasks.items():
        print(
            f"{name}: {len(task.train):,} training and {len(task.evaluate):,} evaluation images;",
            join_some(task.classes),
        )
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    write_bytes(layout.TRAINING / layout.SPLIT.name, split.for_training().model_dump_json().encode())
    index.for_training().save(layout.TRAINING / layout.INDEX.name, layout.read_bases())
    layout.clear_folder(layout.LEARNED / "t0")
    Bank().save(layout.locate("prompts", "t0"))
    write_arrays(layout.locate("statistics", "t0"), {})
