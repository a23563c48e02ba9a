"""Take one method of extensions.yaml through every task, and write its scores into a folder."""

from pathlib import Path

from ddp import extensions
from ddp.base.arrays import write_arrays
from ddp.base.files import write_json
from ddp.methods.task import learn_all
from stages import layout
from stages.session import Session, write_scores


def main(name: str, output: str) -> None:
    session = Session()
    folder = Path(output)
    module = extensions.load("methods", name)
    config = layout.read_extension("methods", name)
    lacks_text = getattr(module, "NEEDS_TEXT", False) and session.backbone.spec.text is None
    if lacks_text or not getattr(config, "enabled", True):  # it may be off by a default that params.yaml lacks
        return
    method = module.Method(config, session.backbone)
    at_once = getattr(module, "ALL_AT_ONCE", False)
    scorers, state = learn_all(method, layout.read_split(), session.index.images, session.images, at_once)
    write_scores(session, {task: {"scores": scorer} for task, scorer in scorers.items()}, folder)
    if session.runtime.leads:
        write_arrays(folder / layout.STATE, state, {"title": extensions.find_title(module, config)})
        write_json(folder / layout.METHOD_ENVIRONMENT, session.runtime.environment())
