"""COCO's layout: annotations/instances_SPLIT.json, SPLIT/_annotations.coco.json, or one JSON file."""

import contextlib
import io
import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.files import read_text
from ddp.data.dataset import UNSPLIT, Dataset, Record, Splits, split_name

SOME_CLASSES = {"airplane", "hair drier", "potted plant", "toothbrush", "zebra"}


def find(path: Path) -> Splits:
    if path.is_file():
        files = {UNSPLIT: path} if path.suffix.lower() == ".json" else {}
    else:
        files = {file.stem.removeprefix("instances_"): file for file in path.glob("annotations/instances_*.json")}
        files |= {file.parent.name: file for file in path.glob("*/_annotations.coco.json")}
        alone = [file for name in ("_annotations.coco.json", "annotations.json") if (file := path / name).is_file()]
        files = files or dict(zip([UNSPLIT], alone, strict=False))
    splits: Splits = {}
    for name, file in sorted(files.items()):
        standard = split_name(re.sub(r"\d{4}$", "", name)) or (UNSPLIT if len(files) == 1 else name)
        splits[name] = partial(_read, file)
        splits.setdefault(standard, splits[name])  # train2014 is also `train`, and ahead of train2017
    return splits


def _read(file: Path) -> Dataset:
    from pycocotools.coco import COCO

    coco = COCO()
    try:
        coco.dataset = json.loads(read_text(file))
        with contextlib.redirect_stdout(io.StringIO()):
            coco.createIndex()
        names = {key: "" if category["name"] is None else str(category["name"]) for key, category in coco.cats.items()}
        files = {key: image["file_name"].replace("\\", "/") for key, image in coco.imgs.items()}
        present = {
            key: [names[item["category_id"]] for item in coco.imgToAnns[key] if not int(item.get("iscrowd") or 0)]
            for key in files
        }
    except json.JSONDecodeError as error:
        raise DDPError(f"{file} is not valid JSON: {error}.") from None
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise DDPError(
            f"{file} is not a COCO annotation file: a key, id or value is missing or wrong ({error})."
        ) from None
    if not files or not names:
        raise DDPError(f"{file} is not a COCO annotation file: it lists no `images` or no `categories`.")
    if strays := coco.imgToAnns.keys() - files.keys():
        raise DDPError(f"{file}: an annotation has the image_id {next(iter(strays))!r}, which no image has.")

    split, root = file.stem.removeprefix("instances_"), file.parent.parent
    folders = [root / split, root / "images" / split, file.parent, file.parent / "images", root / "images", root]
    sample = list(files.values())[:20]
    folder = max(folders, key=lambda folder: sum((folder / name).is_file() for name in sample))
    dataset = Dataset.of([Record(folder / name, present[key]) for key, name in files.items()], names.values())
    return replace(dataset, benchmark="coco") if len(names) == 80 and set(names.values()) > SOME_CLASSES else dataset
