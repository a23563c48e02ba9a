"""Give each task its classes and images, and write the empty bank and statistics that come before the first."""

from ddp.base.arrays import write_arrays
from ddp.base.errors import join_some
from ddp.base.files import write_bytes
from ddp.data.scenario import split_tasks
from ddp.methods.prompts.bank import Bank
from ddp.sections import ScenarioConfig
from stages import layout


def main() -> None:
    index = layout.read_index()
    train = index.images.rows(range(index.train_count))
    held = index.images.rows(index.eval_rows)
    split = split_tasks(layout.read_section("scenario", ScenarioConfig), train, held)
    for name, task in split.tasks.items():
        print(
            f"{name}: {len(task.train):,} training and {len(task.evaluate):,} evaluation images;",
            join_some(task.classes),
        )
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    Bank().save(layout.locate("prompts", "t0"))
    write_arrays(layout.locate("statistics", "t0"), {})
