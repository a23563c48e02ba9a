"""Add one task's prompts to the previous task's."""

from ddp.base.files import write_csv
from ddp.engine.augment import augment
from ddp.engine.training import TaskData, learn_task
from ddp.store.bank import Bank
from stages import layout
from stages.launch import launch
from stages.session import Session


def main(name: str, previous: str) -> None:
    session, task = Session(), layout.read_split().tasks[name]
    config, earlier = session.config, layout.prompts(previous)
    labels = session.index.images.rows(task.train).columns(task.classes).labels
    data = TaskData(task.classes, session.source(augment), task.train, labels)
    with session.resumable(name, layout.SPLIT, earlier, config.prompts, config.train) as folder:
        checkpoint = folder / "epoch.safetensors"
        bank, losses = learn_task(session.backbone, Bank.load(earlier), data, config, session.runtime, checkpoint)
        if session.runtime.leads:
            bank.save(layout.prompts(name))
            rows = [{"epoch": epoch, "loss": round(loss, 6)} for epoch, loss in enumerate(losses, 1)]
            write_csv(layout.losses(name), rows, ["epoch", "loss"])


if __name__ == "__main__":
    launch(main)
