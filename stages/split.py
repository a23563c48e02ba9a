"""Give each task its classes and images, and write the empty bank and statistics that come before the first."""

from ddp.base.arrays import write_arrays
from ddp.base.errors import listing, reporting
from ddp.base.files import write_bytes
from ddp.data.scenario import ScenarioConfig, split_tasks
from ddp.methods.prompts.bank import Bank
from stages import layout


def main() -> None:
    index = layout.read_index()
    train = index.images.rows(range(index.train_count))
    held = index.images.rows(index.eval_rows)
    split = split_tasks(layout.read_section("scenario", ScenarioConfig), train, held)
    for name, task in split.tasks.items():
        print(
            f"{name}: {len(task.train):,} training and {len(task.evaluate):,} evaluation images;", listing(task.classes)
        )
    write_bytes(layout.SPLIT, split.model_dump_json().encode())
    Bank().save(layout.prompts("t0"))
    write_arrays(layout.statistics("t0"), {})


if __name__ == "__main__":
    with reporting():
        main()
