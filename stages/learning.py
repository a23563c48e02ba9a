"""The work of a `method` stage."""

from ddp import extensions
from ddp.base.arrays import Arrays, write_arrays
from ddp.methods.scoring import learn_all
from stages import layout
from stages.scores import write_scores
from stages.session import Session


def learn(name: str) -> None:
    session = Session()
    module = extensions.load("methods", name)
    config = layout.read_extension("methods", name)
    lacks_text = getattr(module, "NEEDS_TEXT", False) and session.backbone.spec.text is None
    enabled = getattr(config, "enabled", True) and not lacks_text  # it may be off by a default that the plan lacks
    state: Arrays = {}
    if enabled:
        split = layout.read_split()
        method = module.Method(config, session.backbone)
        at_once = getattr(module, "ALL_AT_ONCE", False)
        scorers, state = learn_all(method, split, session.index.images, session.images, at_once)
        write_scores(session, {task: {"scores": scorer} for task, scorer in scorers.items()}, layout.method(name))
    if session.runtime.leads:
        write_arrays(layout.state(name), state, {"title": extensions.title_of(module, config), "enabled": enabled})
        session.record("method", name)
