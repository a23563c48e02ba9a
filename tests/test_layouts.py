"""Labels as people really save them."""

import json
import unicodedata

import pytest

from ddp.base.errors import DDPError
from ddp.data.index import Index
from ddp.data.scenario import split_tasks
from ddp.readers import csv_rows
from ddp.readers.read import open_splits, read_both_sets
from ddp.sections import DataConfig, ScenarioConfig
from tests import tiny

CLEAN = "image,labels\nimg/a b.jpg,NA|007\nimg/é.jpg,crème brûlée|hot dog|null\nimg/c.jpg,\n"
EXPECTED = {"img/a b.jpg": ["007", "NA"], "img/é.jpg": ["crème brûlée", "hot dog", "null"], "img/c.jpg": []}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def labels(path, split="all"):
    data, root = open_splits(path)[split](), path if path.is_dir() else path.parent
    rows = [
        [name + "?" * int(value < 0) for name, value in zip(data.classes, row, strict=True) if value]
        for row in data.labels
    ]
    return {image.relative_to(root).as_posix(): row for image, row in zip(data.paths, rows, strict=True)}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\n,\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace(",", " , ").replace("|", " | "),
        CLEAN.replace("image,labels", "Image,LABELS"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("NA|007", '"NA"\nimg/a b.jpg,007'),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_tables_from_spreadsheets(tmp_path, text):
    assert labels(write(tmp_path, {"t.csv": text, "img/é.jpg": ""}) / "t.csv") == EXPECTED


def test_a_column_for_each_class(tmp_path):
    path = write(tmp_path, {"t.csv": "image;Cat;007\na.jpg;1;\nb.jpg;0;TRUE\nc.jpg;;0.0\n"}) / "t.csv"
    assert labels(path) == {"a.jpg": ["007?", "Cat"], "b.jpg": ["007"], "c.jpg": ["Cat?"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("My photos\n\n" + CLEAN, "header is on line 3, below a title"),
        (CLEAN.encode("cp1252"), "line 3: the text encoding"),
        (CLEAN.encode("utf-16"), "line 1: the text encoding"),
        ("image,labels\na.jpg,Cat\nb.jpg,cat\n", "'Cat' and 'cat' differ only in case"),
        ("image,Cat,cat\na.jpg,1,0\n", "differ only in case"),
        ("image,labels\na.jpg,cat,dog\n", r"line 2: more cells.*\|"),
        ('image,labels\na.jpg,"cat\nb.jpg,dog\n', "line 2: a quotation mark"),
        ('image,labels\na.jpg,"cat\nb.jpg,dog', "line 2: a quotation mark"),
        ("image,labels\na.jpg,cat\0\n", "control character"),
        ("image,pet\na.jpg,cat\n", "line 2: 'cat' in the column 'pet'"),
        ("image,labels,split\na.jpg,cat,dev\n", "line 2: the split is 'dev'"),
        ("image,labels,split\na.jpg,cat,train\na.jpg,cat,test\n", "line 3: a.jpg stands on an earlier line"),
        ("image,labels\n,cat\n", "line 2: the `image` cell is empty"),
        ("file,labels\na.jpg,cat\n", "column `image`"),
        ("image,labels\n", "no rows"),
        ("", "column `image`"),
        ("image,labels\n" + "".join(f"{n}.jpg,c{n}\n" for n in range(2001)), "limit is 2,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_tables_that_are_refused(tmp_path, content, message):
    with pytest.raises(DDPError, match=message):
        labels(write(tmp_path, {"t.csv": content}) / "t.csv")


def test_a_table_past_the_limit(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(csv_rows.MAX_BYTES + 1)
    with pytest.raises(DDPError, match="limit of 256 MiB"):
        open_splits(tmp_path / "t.csv")


def test_voc_without_lists(tmp_path):
    person = "<object><part><name>head</name></part><name>person</name></object>"
    hard = "<object><name>cat</name><difficult>1</difficult></object>"
    files = {"Annotations/a.xml": f"<annotation>{person}{hard}</annotation>", "Annotations/b.xml": "<annotation/>"}
    write(tmp_path, files | {"Annotations/._a.xml": b"\0", "JPEGImages/a.JPG": "", "JPEGImages/b.png": ""})
    assert labels(tmp_path) == {"JPEGImages/a.JPG": ["cat?", "person"], "JPEGImages/b.png": []}
    with pytest.raises(DDPError, match=r"b\.xml is not valid XML"):
        labels(write(tmp_path, {"Annotations/b.xml": "<annotation>"}))


def test_coco_with_gaps_crowds_and_no_info(tmp_path):
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 3, "file_name": "b.jpg"}, {"id": 9, "file_name": "c.jpg"}],
        "categories": [{"id": 90, "name": "ant"}, {"id": 2, "name": "zèbre"}],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 90},
            {"id": 2, "image_id": 7, "category_id": 2, "iscrowd": 1},
            {"id": 3, "image_id": 3, "category_id": 2, "iscrowd": "0"},
        ],
    }
    write(tmp_path, {"annotations/instances_val2014.json": json.dumps(content), "val2014/a.jpg": ""})
    assert labels(tmp_path, "val") == {
        "val2014/a.jpg": ["ant", "zèbre"],
        "val2014/b.jpg": ["zèbre"],
        "val2014/c.jpg": [],
    }
    with pytest.raises(DDPError, match="not a COCO annotation file"):
        labels(write(tmp_path, {"other.json": "[1]"}) / "other.json")


@pytest.mark.parametrize(
    ("images", "boxes", "names", "split"),
    [
        ("images/train", "labels/train", {"data.yaml": "names: [007, null]"}, "train"),
        ("valid/images", "valid/labels", {"data.yaml": "names:\n  0: 007\n  1: null"}, "val"),
        ("images", "labels", {"classes.txt": "007\r\nnull\r\n"}, "all"),
    ],
)
def test_yolo(tmp_path, images, boxes, names, split):
    files = {f"{images}/a.jpg": "", f"{images}/b.jpg": "", f"{boxes}/a.txt": "1 .5 .5 .1 .1\n\n0 .2 .2 .1 .1\n"}
    assert labels(write(tmp_path, files | names), split) == {f"{images}/a.jpg": ["007", "null"], f"{images}/b.jpg": []}
    with pytest.raises(DDPError, match=r"b\.txt, line 1: '2'"):
        labels(write(tmp_path, {f"{boxes}/b.txt": "2 .5 .5 .1 .1"}), split)


def test_a_folder_for_each_class(tmp_path):
    files = {"cat/1.jpg": "both", "train/copy.jpg": "both", "train/2.jpg": "2", "_none/3.jpg": "3", ".DS_Store": ""}
    assert labels(write(tmp_path, files)) == {
        "_none/3.jpg": [],
        "cat/1.jpg": ["cat", "train"],
        "train/2.jpg": ["train"],
    }
    assert labels(tmp_path / "cat") == {"1.jpg": ["cat"]}
    with pytest.raises(DDPError, match=r"loose\.jpg lies beside"):
        labels(write(tmp_path, {"loose.jpg": ""}))


def test_the_pipelines_splits(tmp_path):
    train, held = read_both_sets(write(tmp_path / "a", {"train/cat/1.jpg": "1", "test/dog/2.jpg": "2"}), DataConfig())
    assert (train.classes, train.labels.tolist(), held.labels.tolist()) == (["cat", "dog"], [[1, 0]], [[0, 1]])
    train, held = read_both_sets(write(tmp_path / "b", {f"cat/{n}.jpg": str(n) for n in range(100)}), DataConfig())
    assert len({*train.paths, *held.paths}) == len(train) + len(held) == 100
    assert 10 < len(held) < 30
    with pytest.raises(DDPError, match=r"data\.eval_split=val.*only test, train"):
        read_both_sets(tmp_path / "a", DataConfig(eval_split="val"))


def test_the_index_moves_with_its_base_and_notices_a_changed_image(tmp_path):
    path = tiny.write_table(tmp_path / "here", train=3, test=2)
    train, held = read_both_sets(path, DataConfig())
    train.labels[0, 1] = -1
    (index := Index.of(train, held)).save(tmp_path / "index", {"base": tmp_path / "here"})
    moved = Index.parse((tmp_path / "index").read_bytes(), {"base": tmp_path / "there"})
    assert moved.images.paths[4] == tmp_path / "there" / "004.png"
    assert moved.images.labels.tolist() == train.labels.tolist() + held.labels.tolist()
    tiny.picture([], 99).save(train.paths[0])
    assert Index.of(train, held).digests != index.digests


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/cat/1.jpg", "test/2.jpg"], "test/ is not a train, val or test folder with"),
        (["train/cat/1.jpg", "eval/cat/2.jpg"], "eval/ is not"),
        (["train/1.jpg", "valid/2.jpg"], "has splits"),
        (["labels.csv", "photos/1.jpg"], "holds labels.csv"),
    ],
)
def test_folders_that_are_not_classes(tmp_path, files, message):
    with pytest.raises(DDPError, match=message):
        open_splits(write(tmp_path, {name: name for name in files}))


def test_voc_in_a_folder_for_each_split(tmp_path):
    xml = "<annotation><object><name>cat</name></object></annotation>"
    write(tmp_path, {"train/a.xml": xml, "train/a.jpg": "", "valid/b.xml": xml, "valid/b.jpg": ""})
    assert labels(tmp_path, "val") == {"valid/b.jpg": ["cat"]}


@pytest.mark.parametrize("cells", [["cat|dog;bird"], ["cat|dog, bird"], ["cat", "cat,dog"]])
def test_a_cell_with_another_separator_is_refused(tmp_path, cells):
    rows = "".join(f'{number}.jpg,"{cell}"\n' for number, cell in enumerate(cells))
    with pytest.raises(DDPError, match=f"line {len(cells) + 1}: .* one label or several"):
        labels(write(tmp_path, {"t.csv": f"image,labels\n{rows}"}) / "t.csv")


def test_a_name_may_hold_a_comma(tmp_path):
    table = 'image,labels\na.jpg,"Washington, D.C."\nb.jpg,"cat|Washington, D.C."\n'
    assert labels(write(tmp_path, {"t.csv": table}) / "t.csv")["b.jpg"] == ["Washington, D.C.", "cat"]


NUS_WIDE = {
    "ImageList/TrainImagelist.txt": "actor\\0001_1.jpg\r\nlake\\0002_2.jpg\r\nlake\\0003_lost.jpg\nlake\\0004_4.jpg\n",
    "ImageList/TestImagelist.txt": "lake\\0005_5.jpg\n",
    "Groundtruth/TrainTestLabels/Labels_sky_Train.txt": "1\n1\n1\n0\n",
    "Groundtruth/TrainTestLabels/Labels_lake_Train.txt": "0\r\n1\r\n0\r\n0\r\n",
    "Groundtruth/TrainTestLabels/Labels_sky_Test.txt": "0\n",
    "Groundtruth/TrainTestLabels/Labels_lake_Test.txt": "1",
} | {f"Flickr/{name}.jpg": "" for name in ("actor/0001_1", "lake/0002_2", "lake/0004_4", "lake/0005_5")}


def test_nus_wide_without_a_lost_photograph(tmp_path, caplog):
    write(tmp_path, NUS_WIDE)
    expected = {"actor/0001_1": ["sky"], "lake/0002_2": ["lake", "sky"], "lake/0004_4": []}
    assert labels(tmp_path, "train") == {f"Flickr/{name}.jpg": own for name, own in expected.items()}
    assert labels(tmp_path, "test") == {"Flickr/lake/0005_5.jpg": ["lake"]}
    assert "0003_lost" in caplog.text


def test_nus_wide_has_the_protocol_of_the_papers(tmp_path):
    """Its 81 concepts come in alphabetical order, and an image without any is dropped."""
    names = [f"concept{number:02}" for number in range(79)]
    lines = {"Train": "1\n0\n0\n0\n", "Test": "1\n"}
    more = {f"Groundtruth/TrainTestLabels/Labels_{name}_{s}.txt": lines[s] for name in names for s in lines}
    train, held = read_both_sets(write(tmp_path, NUS_WIDE | more), DataConfig())
    scenario = ScenarioConfig(base=41, increment=40, tasks={"t1": "t0", "t2": "t1"})
    first, second = split_tasks(scenario, train, held).tasks.values()
    assert (first.classes, first.train) == (names[:41], [0])
    assert (second.classes[-2:], second.train) == (["lake", "sky"], [0, 1])


def test_nus_wide_labels_of_another_length_are_refused(tmp_path):
    write(tmp_path, NUS_WIDE | {"Groundtruth/TrainTestLabels/Labels_sky_Train.txt": "1\n1\n0\n"})
    with pytest.raises(DDPError, match=r"Labels_sky_Train\.txt has 3 lines, and TrainImagelist\.txt lists 4"):
        labels(tmp_path, "train")
