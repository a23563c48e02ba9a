"""One method of extensions.yaml: learning a task, or scoring after every task. Both write into a folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ddp import extensions
from ddp.base.arrays import read_arrays, write_arrays
from ddp.base.errors import DDPError
from ddp.experiments import layout
from ddp.features.crops import crop_and_flip, crop_centre
from ddp.features.encoder import Encoder
from ddp.methods.task import build_task, keep_columns
from stages.session import Session, write_scores


def open_method(name: str, session: Session) -> Any:
    """A method with an INPUT gets images of its own, which take the place of the session's."""
    module = extensions.load("methods", name)
    config = layout.read_extension("methods", name)
    if hasattr(module, "INPUT"):
        tower = session.backbone.image
        block = 1 if module.INPUT == "pixels" else module.INPUT
        if block not in range(1, len(tower.blocks) + 1):
            raise DDPError(f'The INPUT of {name} should be "pixels", or a block from 1 to {len(tower.blocks)}.')
        augment = getattr(config, "augment", False)
        session.backbone.partner = None
        session.encoder = Encoder(tower, block - 1, storable=block > 1 and not augment)
        if augment:
            crop = partial(crop_and_flip, least_area=getattr(config, "least_area", 0.05))
            session.images = replace(session.images, augment=crop, plain=crop_centre)
    return module.Method(config, session.backbone)


def learn(name: str, folder: Path, task_name: str, previous: str) -> None:
    session = Session(training=True)
    method = open_method(name, session)
    at_once = getattr(extensions.load("methods", name), "ALL_AT_ONCE", False)
    earlier = layout.LEARNED / previous / name / layout.STATE
    state, header = read_arrays(earlier) if earlier.exists() else ({}, {"losses": {}})
    if not at_once or task_name == list(session.split.tasks)[-1]:
        task = build_task(session.split.as_one(), "t1", session.index.images, session.images) if at_once else None
        task = replace(task or session.open_task(task_name), checkpoint=folder / "epoch", method=name)
        state, losses = method.learn(state, task)
        header["losses"][task_name] = list(map(float, losses))
    if session.runtime.leads:
        write_arrays(folder / layout.STATE, state, header | {"environment": session.runtime.environment()})
        (folder / "epoch").unlink(missing_ok=True)


def score(name: str, folder: Path) -> None:
    session = Session()
    method = open_method(name, session)
    module = extensions.load("methods", name)
    scorers = {}
    for task, seen in session.split.seen.items():
        learned = list(session.split.tasks)[-1] if getattr(module, "ALL_AT_ONCE", False) else task
        state, header = read_arrays(layout.LEARNED / learned / name / layout.STATE)
        scorers[task] = {"scores": keep_columns(method.scorer(state, session.runtime), seen)}
    write_scores(session, scorers, folder)
    if session.runtime.leads:
        title = extensions.find_title(module, layout.read_extension("methods", name))
        write_arrays(folder / layout.STATE, state, header | {"title": title})


def main(action: str, name: str, folder: str, *tasks: str) -> None:
    if action == "learn":
        learn(name, Path(folder), *tasks)
    else:
        score(name, Path(folder))
