"""What labelling tools export. Each case is three photographs: a shows a cat, b a cat and a dog, and c nothing."""

import json

import pytest

from ddp.base.errors import DDPError
from ddp.readers.read import open_splits, read_both_sets, read_training_set
from ddp.sections import DataConfig
from tests.test_layouts import write

TRUTH = {"a": ["cat"], "b": ["cat", "dog"], "c": []}
WHOLE = {"all": "abc"}
APART = {"train": "ab", "val": "c"}
NAMES = "names:\n  0: cat\n  1: dog\n"
CATEGORIES = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]


def photos(folder, stems="abc"):
    return {f"{folder}{stem}.jpg": stem for stem in stems}


def coco(file, stems="abc", prefix="", categories=CATEGORIES, **more):
    pairs = [(stem, 1 + (name == "dog")) for stem in stems for name in TRUTH[stem]]
    content = {
        "images": [{"id": ord(stem), "file_name": f"{prefix}{stem}.jpg"} for stem in stems],
        "categories": categories,
        "annotations": [{"id": n, "image_id": ord(s), "category_id": c, **more} for n, (s, c) in enumerate(pairs)],
    }
    return {file: json.dumps(content)}


def boxes(folder, stems="abc"):
    return {f"{folder}{s}.txt": "".join(f"{int(name == 'dog')} .5 .5 0.1 1e-1\n" for name in TRUTH[s]) for s in stems}


def xml(folder, stems="abc"):
    objects = {stem: "".join(f"<object><name>{name}</name></object>" for name in TRUTH[stem]) for stem in stems}
    return {f"{folder}{stem}.xml": f"<?xml version='1.0'?>\n<annotation>{objects[stem]}</annotation>" for stem in stems}


def apart(make, pattern, train="train", val="val"):
    return make(pattern.format(train), "ab") | make(pattern.format(val), "c")


YOLO = apart(photos, "images/{}/") | apart(boxes, "labels/{}/")
FLAT_YOLO = photos("images/") | boxes("labels/")
VOC = photos("JPEGImages/") | xml("Annotations/")
PARENT = [{"id": 0, "name": "Cat", "supercategory": "none"}, *(item | {"supercategory": "Cat"} for item in CATEGORIES)]
STUDIO = "annotation_id,annotator,choice,created_at,id,image,lead_time,updated_at\n"

EXPORTS = {
    "CVAT, COCO with masks": (coco("annotations/instances_default.json", iscrowd=1) | photos("images/default/"), WHOLE),
    "CVAT, COCO with subsets": (
        apart(coco, "annotations/instances_{}.json", "Train", "Validation")
        | apart(photos, "images/{}/", "Train", "Validation")
        | coco("annotations/instances_Test.json", ""),
        APART,
    ),
    "CVAT, VOC with subsets": (
        VOC
        | {"ImageSets/Main/Train.txt": "a\nb\n", "ImageSets/Main/Validation.txt": "c", "ImageSets/Main/Test.txt": ""},
        APART,
    ),
    "CVAT, VOC in subfolders": (
        photos("JPEGImages/day 1/")
        | xml("Annotations/day 1/")
        | {"ImageSets/Main/default.txt": "day 1/a\nday 1/b\nday 1/c"},
        WHOLE,
    ),
    "CVAT, VOC with tags": (
        photos("JPEGImages/")
        | xml("Annotations/", "a")
        | {
            "labelmap.txt": "",
            "ImageSets/Main/default.txt": "a\nb\nc",
            "ImageSets/Main/dog_default.txt": "a -1\nb  1\nc -1",
        }
        | {"ImageSets/Main/cat_default.txt": "a  1\nb  1\nc -1", "ImageSets/Main/background_default.txt": "c  1"},
        WHOLE,
    ),
    "CVAT, YOLO 1.1": (
        apart(photos, "obj_{}_data/")
        | apart(boxes, "obj_{}_data/")
        | {
            "obj.names": "cat\ndog\n",
            "obj.data": "classes = 2\ntrain = data/train.txt\nValidation = data/Validation.txt\nbackup = b/",
        }
        | {
            "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg",
            "Validation.txt": "data/obj_val_data/c.jpg",
        },
        APART,
    ),
    "CVAT, Ultralytics": (
        YOLO
        | {"data.yaml": "path: .\nTrain: Train.txt\nValidation: Validation.txt\n" + NAMES}
        | {"Train.txt": "data/images/train/a.jpg\ndata/images/train/b.jpg", "Validation.txt": "data/images/val/c.jpg"},
        APART,
    ),
    "CVAT, ImageNet": (photos("cat/", "ab") | photos("dog/", "b") | photos("no_label/", "c"), WHOLE),
    "Label Studio, COCO": (coco("result.json", prefix="images/") | photos("images/"), WHOLE),
    "Label Studio, COCO with server paths": (
        coco("result.json", prefix="..\\..\\media\\3\\") | photos("images/"),
        WHOLE,
    ),
    "Label Studio, YOLO": (
        FLAT_YOLO | {"classes.txt": "cat\ndog", "notes.json": json.dumps({"categories": CATEGORIES})},
        WHOLE,
    ),
    "Label Studio, VOC": (photos("images/") | xml("Annotations/"), WHOLE),
    "Label Studio, CSV": (
        photos("images/")
        | {
            "project-1.csv": STUDIO + "1,1,cat,t,1,/data/upload/1/a.jpg,2,t\n"
            '2,1,"{""choices"":[""cat"",""dog""]}",t,2,/data/upload/1/b.jpg,2,t\n3,1,,t,3,/data/upload/1/c.jpg,2,t\n'
        },
        WHOLE,
    ),
    "Roboflow, COCO": (
        coco("train/_annotations.coco.json", "ab", categories=PARENT)
        | coco("valid/_annotations.coco.json", "c", categories=PARENT)
        | apart(photos, "{}/", val="valid"),
        APART,
    ),
    "Roboflow, YOLOv8": (
        apart(photos, "{}/images/", val="valid")
        | apart(boxes, "{}/labels/", val="valid")
        | {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['cat', 'dog']"},
        APART,
    ),
    "Roboflow, Darknet": (
        apart(photos, "{}/")
        | apart(boxes, "{}/")
        | dict.fromkeys(["train/_darknet.labels", "val/_darknet.labels"], "cat\ndog"),
        APART,
    ),
    "Roboflow, VOC": (
        apart(photos, "{}/", val="valid") | apart(xml, "{}/", val="valid") | {"test/README.txt": ""},
        APART,
    ),
    "Roboflow, multi-label CSV": (
        apart(photos, "{}/")
        | {
            "train/_classes.csv": "filename, cat, dog\na.jpg, 1, 0\nb.jpg, 1, 1",
            "val/_classes.csv": "filename, Unlabeled, cat\nc.jpg, 1, 0",
        },
        APART,
    ),
    "Roboflow, TensorFlow CSV": (
        photos("train/", "ab")
        | {
            "train/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            "a.jpg,9,9,cat,1,1,2,2\nb.jpg,9,9,cat,1,1,2,2\nb.jpg,9,9,dog,1,1,2,2"
        },
        {"train": "ab"},
    ),
    "FiftyOne, COCO": (coco("labels.json") | photos("data/"), WHOLE),
    "FiftyOne, COCO with splits": (
        apart(coco, "{}/labels.json", val="validation") | apart(photos, "{}/data/", val="validation"),
        APART,
    ),
    "FiftyOne, VOC": (photos("data/") | xml("labels/"), WHOLE),
    "FiftyOne, YOLOv4": (
        photos("data/") | boxes("data/") | {"obj.names": "cat\ndog", "images.txt": "data/a.jpg"},
        WHOLE,
    ),
    "FiftyOne, YOLOv5": (
        YOLO | {"dataset.yaml": "path: /gone\ntrain: ./images/train/\nval: ./images/val/\n" + NAMES},
        APART,
    ),
    "FiftyOne, CSV": (
        photos("data/") | {"labels.csv": "filepath,ground_truth.label\na.jpg,cat\nb.jpg,cat|dog\nc.jpg,"},
        WHOLE,
    ),
    "Ultralytics, lists": (
        FLAT_YOLO
        | {
            "data.yaml": "train: one.txt\nval: [two.txt]\ntest:\n" + NAMES,
            "one.txt": "./images/a.jpg\n./images/b.jpg",
            "two.txt": "./images/c.jpg",
        },
        APART,
    ),
    "Ultralytics, folders of any name": (
        apart(photos, "images/{}/", "test", "2024")
        | apart(boxes, "labels/{}/", "test", "2024")
        | {"pets.yaml": "path: ../datasets/pets\ntrain: images/test\nval: images/2024\n" + NAMES},
        APART,
    ),
    "Ultralytics, beside other YAML files": (
        YOLO | {"data.yaml": NAMES, "coco8.yaml": "names: [person, bicycle]", "args.yaml": "[broken"},
        APART,
    ),
    "Darknet": (
        photos("JPEGImages/")
        | boxes("labels/")
        | {"pets.names": "cat\ndog", "pets.data": "train = /gone/one.txt\nvalid = /gone/two.txt"}
        | {"one.txt": "/gone/JPEGImages/a.jpg\n/gone/JPEGImages/b.jpg", "two.txt": "/gone/JPEGImages/c.jpg"},
        APART,
    ),
    "VOCdevkit of 2012": ({f"VOCdevkit/VOC2012/{name}": content for name, content in VOC.items()}, WHOLE),
    "labelImg": (apart(photos, "images/{}/") | apart(xml, "images/{}/"), APART),
    "VOC beside a backup": (photos("") | xml("") | photos("data/", "a") | xml("backup/"), WHOLE),
    "VOC with lists of file names": (VOC | {"ImageSets/train.txt": 'a.jpg\n"b"', "ImageSets/val.txt": "c.jpg"}, APART),
    "VOC with splits among the XML alone": (photos("images/") | apart(xml, "Annotations/{}/"), APART),
    "VOC with splits among the images alone": (apart(photos, "images/{}/") | xml("Annotations/"), APART),
    "COCO under two kinds of name": (
        coco("annotations/instances_train.json", "ab") | coco("annotations/val.json", "c") | photos("images/"),
        APART,
    ),
    "COCO beside a detector's results": (
        coco("labels.json") | photos("data/") | {"found.json": '[{"image_id": 97, "category_id": 2}]'},
        WHOLE,
    ),
    "YOLO after a training run": (
        apart(photos, "images/{}2017/")
        | apart(boxes, "labels/{}2017/")
        | photos("images/test/", "a")
        | boxes("runs/labels/x")
        | {"classes.txt": "cat\ndog", "test.txt": "notes", "labels/a.xml": "<annotation/>"},
        APART,
    ),
    "Folders with strays": (
        photos("cat/", "ab")
        | photos("dog/", "b")
        | photos("_none/", "c")
        | {
            "clip.xml": "<ClipMeta/>",
            "cat/a.xml": "<Clip/>",
            "data.yaml": NAMES,
            "notes.txt": "cats",
            "cat/a.jpg.json": '{"title": "a.jpg"}',
        },
        WHOLE,
    ),
}


def found_in(path):
    found = {}
    for split, read in open_splits(path).items():
        if len(data := read()):
            assert all(image.read_text() == image.stem for image in data.paths)
            found[split] = {
                image.stem: [name for name, value in zip(data.classes, row, strict=True) if value == 1]
                for image, row in zip(data.paths, data.labels, strict=True)
            }
            assert set(data.classes) <= {"cat", "dog"}
    return found


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_as_it_comes(tmp_path, export):
    files, splits = EXPORTS[export]
    assert found_in(write(tmp_path, files)) == {split: {s: TRUTH[s] for s in stems} for split, stems in splits.items()}


def test_a_yaml_file_by_name(tmp_path):
    write(tmp_path, YOLO | {"one.yaml": NAMES, "two.yaml": "names: [x, y]"})
    assert found_in(tmp_path / "one.yaml")["train"]["b"] == ["cat", "dog"]


def changed(files, old, new):
    return {name: content.replace(old, new) for name, content in files.items()}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (changed(coco("annotations.json"), '"id": 98', '"id": 97') | photos(""), "two images have the id 97"),
        (changed(coco("annotations.json"), '"id": 2, "name"', '"id": 1, "name"'), "two categories have the id 1"),
        (changed(coco("annotations.json"), '"image_id": 98', '"image_id": 5'), "image_id 5, which"),
        (changed(coco("result.json", prefix="x/"), "x/b.jpg", "y/a.jpg") | photos("images/"), "x/a.jpg and y/a.jpg"),
        (photos("images/") | {"annotations.xml": "<annotations><image/></annotations>"}, "annotations.xml"),
        (photos("images/") | {"export.json": '[{"data": {}, "annotations": []}]'}, "export.json"),
        (photos("cat/") | {"cat/a.json": '{"shapes": []}'}, "cat/a.json"),
        (photos("cat/") | xml("cat/", "a") | photos("dog/"), "cat/a.xml"),
        (photos("export/images/") | coco("export/result.json"), "export/result.json"),
        (photos("images/") | {"min.json": '[{"image": "a.jpg", "pet": "cat"}]'}, "min.json"),
        (photos("train/images/") | {"train/labelTxt/a.txt": "1 1 2 1 2 2 1 2 cat 0"}, "labelTxt/a.txt"),
        (photos("JPEGImages/") | photos("SegmentationClass/") | {"labelmap.txt": ""}, "labelmap.txt"),
        (photos("cat/") | photos("dog/") | {"out.csv": "image,labels\ncat/a.jpg,dog"}, "holds out.csv"),
        (FLAT_YOLO | {"images/a.png": "", "classes.txt": "cat\ndog"}, "Several images have the name of"),
        (photos("data/") | photos("labels/"), "annotations labels"),
        (photos("") | {"t.csv": "image,labels\na.jpg,\"['cat', 'dog']\""}, "written as a list"),
        (photos("obj/") | boxes("obj/"), "obj/a.txt"),
        (FLAT_YOLO, "no class names"),
        (FLAT_YOLO | {"classes.txt": "cat\ndog", "coco8.yaml": "names: [x, y]"}, "coco8.yaml and .*classes.txt"),
        (FLAT_YOLO | {"data.yaml": "names:\n 0: cat\n 0: dog"}, "duplicate key"),
        (photos("images/x") | boxes("labels/") | {"classes.txt": "cat\ndog"}, r"match no image \(labels/a.txt"),
        (VOC | {"ImageSets/Main/train.txt": "a\nz"}, "a list names z"),
        (VOC | {"JPEGImages/a.png": ""}, "a.jpg or of a.png"),
        (VOC | {"ImageSets/Main/val.txt": "a", "ImageSets/Main/Valid.txt": "b"}, "the split val twice"),
        ({f"VOC{year}/{name}": text for year in (2011, 2012) for name, text in VOC.items()}, "VOC2011, VOC2012"),
    ],
)
def test_what_would_be_a_guess_is_refused(tmp_path, files, message):
    with pytest.raises(DDPError, match=message):
        found_in(write(tmp_path, files))


def test_labels_without_an_image_are_named(tmp_path, caplog):
    found_in(write(tmp_path, photos("images/", "ac") | boxes("labels/") | {"classes.txt": "cat\ndog"}))
    assert "match no image: labels/b.txt" in caplog.text


@pytest.mark.parametrize(("file", "kept"), [("instances_val2014.json", 0), ("instances_default.json", 3)])
def test_the_crowd_rule_is_the_benchmarks_alone(tmp_path, file, kept):
    names = ["airplane", "hair drier", "potted plant", "toothbrush", "zebra", *map(str, range(75))]
    categories = [{"id": index, "name": name} for index, name in enumerate(names, 1)]
    path = write(tmp_path, coco(file, categories=categories, iscrowd=1)) / file
    assert open_splits(path)["all"]().positives.sum() == kept


def test_an_empty_split_counts_as_absent(tmp_path):
    files = {f"images/train/{n}.jpg": "" for n in range(30)} | {f"labels/train/{n}.txt": "0 0 0 1 1" for n in range(30)}
    write(tmp_path, files | {"data.yaml": "train: images/train\nval: images/val\n" + NAMES})
    (tmp_path / "images/val").mkdir()
    train, held = read_both_sets(tmp_path, DataConfig())
    assert len({*train.paths, *held.paths}) == len(train) + len(held) == 30 > len(train)


def test_a_lone_test_split_is_learned_only_on_request(tmp_path):
    write(tmp_path, VOC | {"ImageSets/Main/Test.txt": "a\nb"})
    with pytest.raises(DDPError, match=r"set data\.train_split=test"):
        read_training_set(open_splits(tmp_path), DataConfig())
    assert len(read_training_set(open_splits(tmp_path), DataConfig(train_split="Test"))) == 2


def test_links_mislabel_nothing_and_skipped_files_are_counted(tmp_path, caplog):
    write(tmp_path, photos("data/cat/", "ab") | photos("elsewhere/", "b") | photos("data/_none/", "c"))
    write(tmp_path, {"data/cat/1.psd": "", "data/cat/2.xcf": "", "data/cat/a.cr3": "", "data/cat/3.mov": ""})
    links = {"data/dog": "../elsewhere", "elsewhere/back": "../data", "data/cat/up": "..", "data/top": ".."}
    for link, target in (
        links | {"data/cat/self": "self", "data/loop": "loop", "data/cat/self.jpg": "self.jpg"}
    ).items():
        (tmp_path / link).symlink_to(target)
    assert found_in(tmp_path / "data") == {"all": TRUTH}
    assert all(
        text in caplog.text for text in ("cat/up: a link to a folder above", "cat/self: ", "2 other pictures, 1 video")
    )


def test_a_missing_image_gets_no_namesake(tmp_path):
    table = "image,labels\n" + "".join(f"photos/{stem}.jpg,cat\n" for stem in "abc")
    write(tmp_path, photos("photos/", "ab") | photos("images/") | {"t.csv": table})
    assert {path.parent.name for path in open_splits(tmp_path / "t.csv")["all"]().paths} == {"photos"}
