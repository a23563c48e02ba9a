"""Take a method of extensions.yaml through every task, and cache its scores after each."""

from ddp import extensions
from ddp.base.arrays import Arrays
from ddp.base.files import write_json
from ddp.methods.task import Method, add_task
from stages import layout
from stages.launch import launch
from stages.scores import write_scores
from stages.session import Session


def main(name: str) -> None:
    session = Session()
    module = extensions.load("methods", name)
    config = layout.read_extension("methods", name)
    enabled = getattr(config, "enabled", True)
    if enabled:
        method: Method = module.Method(config, session.backbone)
        state: Arrays = {}
        scorers = {}
        for task in layout.read_split().tasks:
            state = add_task({name: state}, session.task(task), {name: method})[name].state
            scorers[task] = method.scorer({key: array.copy() for key, array in state.items()}, session.runtime)
        write_scores(session, scorers, layout.method(name))
    if session.runtime.leads:
        write_json(layout.method(name) / "method.json", {"title": module.TITLE, "enabled": enabled})
        session.record("method", name)


if __name__ == "__main__":
    launch(main)
