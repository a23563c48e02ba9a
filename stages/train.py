"""Add one task's prompts to the previous task's."""

from ddp.base.arrays import read_arrays
from ddp.base.files import write_csv
from ddp.methods.gate.detectors import starting_vectors
from ddp.methods.gate.statistics import as_sums
from ddp.methods.prompts.augment import augment
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.training import learn_task
from stages import layout
from stages.launch import launch
from stages.session import Session


def main(name: str, previous: str) -> None:
    session, earlier, statistics = Session(), layout.prompts(previous), layout.statistics(name)
    config, runtime, task = session.config, session.runtime, session.task(name, augment)
    guess = starting_vectors(as_sums(read_arrays(statistics)[0]), len(task.classes))
    with session.resumable(name, layout.SPLIT, earlier, statistics, config.prompts, config.train) as folder:
        bank, losses = learn_task(session.backbone, Bank.load(earlier), task, config, runtime, folder / "epoch", guess)
        if runtime.leads:
            bank.save(layout.prompts(name))
            rows = [{"epoch": epoch, "loss": round(loss, 6)} for epoch, loss in enumerate(losses, 1)]
            write_csv(layout.losses(name), rows, ["epoch", "loss"])


if __name__ == "__main__":
    launch(main)
