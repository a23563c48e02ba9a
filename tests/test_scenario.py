import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddp.base.errors import DDPError
from ddp.data.dataset import Dataset
from ddp.data.scenario import chain_tasks, split_tasks
from ddp.readers.read import read_both_sets
from ddp.sections import DataConfig, ScenarioConfig


def split(train, held=None, **settings):
    scenario = ScenarioConfig(**settings)
    scenario = scenario.updated({"tasks": chain_tasks(scenario, len(train.classes))})
    return list(split_tasks(scenario, train, held or train).tasks.values())


def counts(tasks):
    return [len(task.train) for task in tasks], [len(task.evaluate) for task in tasks]


def dataset(labels, benchmark=None):
    labels = np.array(labels, np.int8)
    return Dataset(list(range(len(labels))), [f"c{n:02}" for n in range(labels.shape[1])], labels, benchmark)


def test_voc_image_counts(real):
    train, held = read_both_sets(real("voc2007") / "VOCdevkit", DataConfig())
    assert (train.benchmark, len(train), len(held), held.positives.sum()) == ("voc", 5011, 4952, 7013)
    assert counts(split(train, held, base=0, increment=4)) == (
        [985, 1409, 1091, 2322, 805],
        [892, 2235, 3186, 4497, 4952],
    )
    assert counts(split(train, held, base=4, increment=2)) == (
        [985, 430, 1048, 586, 620, 532, 2180, 325, 517],
        [892, 1268, 2235, 2729, 3186, 3634, 4497, 4652, 4952],
    )


def test_coco_image_counts(real, tmp_path):
    source = real("coco2014_labels") / "coco2014_labels"
    names = (source / "class_names.txt").read_text().splitlines()
    (tmp_path / "annotations").mkdir()
    for part in ("train2014", "val2014"):
        lines = [line.split() for line in (source / f"{part}.txt").read_text().splitlines()] + [["unannotated.jpg"]]
        pairs = [(image, int(label)) for image, line in enumerate(lines) for label in line[1:]]
        content = {
            "images": [{"id": image, "file_name": line[0]} for image, line in enumerate(lines)],
            "categories": [{"id": 2 * index, "name": name} for index, name in enumerate(names)],
            "annotations": [{"id": n, "image_id": image, "category_id": 2 * c} for n, (image, c) in enumerate(pairs)],
        }
        (tmp_path / "annotations" / f"instances_{part}.json").write_text(json.dumps(content))
    assert counts(split(*read_both_sets(tmp_path, DataConfig()), base=40, increment=10)) == (
        [60611, 51104, 18851, 16845, 21750],
        [29601, 36442, 37625, 38132, 40137],
    )


@given(classes=st.integers(1, 30), base=st.integers(0, 30), increment=st.integers(1, 12), seed=st.integers(0, 9))
def test_every_class_comes_once(classes, base, increment, seed):
    data, base = dataset(np.eye(classes)), min(base, classes)
    tasks = split(data, base=base, increment=increment, order="shuffle", seed=seed)
    assert sorted(name for task in tasks for name in task.classes) == data.classes
    assert len(tasks[0].classes) == min(base or increment, classes)
    assert all(len(task.classes) == increment for task in tasks[1:-1])
    assert all(task.train == sorted(int(name[1:]) for name in task.classes) for task in tasks)


def test_only_benchmarks_drop_images_without_labels():
    labels = [[1, 0], [0, 1], [0, 0]]
    assert [task.train for task in split(dataset(labels), increment=1)] == [[0, 2], [1, 2]]
    assert [task.evaluate for task in split(dataset(labels, "voc"), increment=1)] == [[0], [0, 1]]
    assert [task.train for task in split(dataset(labels, "voc"), increment=1, unlabelled="keep")] == [[0, 2], [1, 2]]


def test_disjoint_gives_each_image_to_one_of_its_tasks():
    data = dataset(np.random.default_rng(0).random((200, 6)) < 0.4, "voc")
    shared, disjoint = split(data, increment=2), split(data, increment=2, disjoint=True)
    assert sorted(row for task in disjoint for row in task.train) == np.flatnonzero(data.labels.any(1)).tolist()
    assert all(set(part.train) < set(whole.train) for part, whole in zip(disjoint, shared, strict=True))


def test_a_listed_order():
    tasks = split(dataset(np.eye(3)), increment=2, order=["c02", "c00", "c01"])
    assert [task.classes for task in tasks] == [["c02", "c00"], ["c01"]]
    with pytest.raises(DDPError, match="lacks 'c01'"):
        split(dataset(np.eye(3)), order=["c02", "c00"])


def test_contradictions():
    data = dataset(np.eye(4))
    with pytest.raises(DDPError, match=r"ddp configure scenario\.base=0 scenario\.increment=2"):
        split_tasks(ScenarioConfig(increment=2, tasks={"t1": "t0"}), data, data)
    with pytest.raises(DDPError, match="positive for 'c03'"):
        split(data.rows([0, 1, 2]))
    with pytest.raises(DDPError, match="more classes than"):
        split(data, base=5)
