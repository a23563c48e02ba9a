"""Which classes and images a run trains on and is tested on."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from ddp.base.errors import DDPError, join_some
from ddp.data.dataset import Examples, Labelled
from ddp.methods.dpc.config import DpcConfig

DEFAULT_TEMPLATE = "a photo of a {}."
TEMPLATES = {
    "OxfordPets": "a photo of a {}, a type of pet.",
    "OxfordFlowers": "a photo of a {}, a type of flower.",
    "Food101": "a photo of {}, a type of food.",
    "FGVCAircraft": "a photo of a {}, a type of aircraft.",
    "DescribableTextures": "{} texture.",
    "EuroSAT": "a centered satellite photo of {}.",
    "UCF101": "a photo of a person doing {}.",
}


class Group(BaseModel):
    """Classes that compete with each other, and with no others."""

    classes: list[str]
    template: str
    test: Examples


class FewShotSplit(BaseModel):
    groups: dict[str, Group]  # "base" first, then "new" or each target
    digests: list[str] = []  # of the image files


class Shots(BaseModel):
    """All that one seed's few-shot training may see."""

    classes: list[str]
    train: Examples
    digests: list[str]  # of the image files


class Pool(BaseModel):
    """Every training image of a data set. The base classes come first."""

    name: str
    classes: list[str]
    train: Examples
    digests: list[str] = []  # of the image files, if they are used


def _select(examples: Examples, labels: range) -> Examples:
    return [(path, label - labels.start) for path, label in examples if label in labels]


def split_classes(
    config: DpcConfig, source: Labelled, targets: Sequence[Labelled]
) -> tuple[FewShotSplit, dict[str, Pool]]:
    """With the pool of the source, under "base", and of each target."""
    count = len(source.classes)
    base = count if config.transfer else math.ceil(count / 2)
    if base < 2:
        raise DDPError(f"{source.name} has {count} classes, too few for two base classes.")
    trained = {label for _, label in source.train}
    if empty := [repr(source.classes[label]) for label in range(base) if label not in trained]:
        raise DDPError(f"There is no training image of {join_some(empty)}.")
    template = TEMPLATES.get(source.name, DEFAULT_TEMPLATE) if config.data.template == "auto" else config.data.template
    halves = {"base": range(base)} | ({} if config.transfer else {"new": range(base, count)})
    groups = {
        name: Group(classes=source.classes[half.start : half.stop], template=template, test=_select(source.test, half))
        for name, half in halves.items()
    }
    pools = {"base": Pool(name=source.name, classes=source.classes, train=source.train)}
    for number, target in enumerate(targets, 1):
        name = f"{number}-{target.name}"
        template = TEMPLATES.get(target.name, DEFAULT_TEMPLATE)
        groups[name] = Group(classes=target.classes, template=template, test=target.test)
        pools[name] = Pool(name=target.name, classes=target.classes, train=target.train or target.test)
    if untested := [name for name, group in groups.items() if not group.test]:
        raise DDPError(f"There is no test image for the group {join_some(untested)}.")
    return FewShotSplit(groups=groups), pools


def draw_shots(train: Examples, classes: int, shots: int, seed: int) -> Examples:
    """Up to `shots` images of each of the first `classes`, without replacement."""
    by_label: list[Examples] = [[] for _ in range(classes)]
    for example in _select(train, range(classes)):
        by_label[example[1]].append(example)
    random = np.random.default_rng(seed)
    return [own[index] for own in by_label for index in sorted(random.permutation(len(own))[:shots])]


def harmonic_mean(base: float, new: float) -> float:
    return 2 * base * new / (base + new or 1)


def summarise(by_seed: Sequence[dict[str, float]]) -> dict:
    """From each seed's accuracy on each group. Seeds are averaged before H, and so are a transfer's targets."""
    means = {group: float(np.mean([seed[group] for seed in by_seed])) for group in by_seed[0]}
    base = means.pop("base")
    new = float(np.mean(list(means.values())))
    return {"base": base, "new": new, "h": harmonic_mean(base, new)} | ({} if "new" in means else {"targets": means})
