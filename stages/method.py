"""Take a method of extensions.yaml through every task, and cache its scores after each."""

import copy

from ddp import extensions
from ddp.base.arrays import Arrays, write_arrays
from ddp.methods.task import Method, add_task
from stages import layout
from stages.launch import launch
from stages.scores import write_scores
from stages.session import Session


def main(name: str) -> None:
    session = Session()
    module = extensions.load("methods", name)
    config = layout.read_extension("methods", name)
    lacks_text = getattr(module, "NEEDS_TEXT", False) and session.backbone.spec.text is None
    enabled = getattr(config, "enabled", True) and not lacks_text
    state: Arrays = {}
    if enabled:
        method: Method = module.Method(config, session.backbone)
        scorers = {}
        for task in layout.read_split().tasks:
            state = add_task({name: state}, session.task(task), {name: method})[name].state
            scorers[task] = {"scores": method.scorer(copy.deepcopy(state), session.runtime)}
        write_scores(session, scorers, layout.method(name))
    if session.runtime.leads:
        write_arrays(layout.state(name), state, {"title": module.TITLE, "enabled": enabled})
        session.record("method", name)


if __name__ == "__main__":
    launch(main)
