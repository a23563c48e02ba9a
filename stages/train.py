"""Add one task's prompts to the previous task's."""

from dataclasses import replace

from ddp.base.arrays import read_arrays
from ddp.base.files import write_csv
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.training import Prompts
from ddp.methods.task import add_task
from stages import layout
from stages.launch import launch
from stages.resume import resumable
from stages.session import Session


def main(name: str, previous: str) -> None:
    session = Session()
    loss_config = layout.read_extension("losses", session.train.loss)
    method = Prompts(session.backbone, session.prompts, session.train, loss_config)
    earlier = Bank.load(layout.prompts(previous))
    start, _ = read_arrays(layout.start(name))
    files = [
        layout.plan("train"),
        layout.INDEX,
        layout.SPLIT,
        layout.BACKBONE,
        layout.ENCODING,
        layout.prompts(previous),
        layout.start(name),
    ]
    with resumable(session.runtime, name, session.prompts, session.train, loss_config, *files) as folder:
        task = replace(session.task(name), start=start.get("start"), checkpoint=folder / "epoch")
        learned = add_task({"prompts": earlier.arrays}, task, {"prompts": method})["prompts"]
        if session.runtime.leads:
            Bank([*task.earlier, task.classes], learned.state, session.prompts.sharing).save(layout.prompts(name))
            rows = [{"epoch": epoch, "loss": round(loss, 6)} for epoch, loss in enumerate(learned.losses, 1)]
            write_csv(layout.losses(name), rows, ["epoch", "loss"])
            session.record("train", name)


if __name__ == "__main__":
    launch(main)
