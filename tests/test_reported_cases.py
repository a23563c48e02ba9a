"""The situations of public bug reports, as ../shared/cases.py writes them."""

import subprocess
import sys

import pytest

from ddp.base.errors import DDPError
from ddp.data.images import check_images
from ddp.readers.read import open_splits, read_training_set
from ddp.sections import DataConfig


@pytest.fixture(scope="module")
def cases(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    subprocess.run([sys.executable, shared / "cases.py", folder], check=True)
    return folder


@pytest.mark.parametrize(
    ("case", "discs", "others"),
    [
        ("coco_masks_marked_as_crowds/data", 4, {}),
        ("coco_roboflow_parent_category/data", 4, {"val": 4}),
        ("coco_label_studio_folder/data", 4, {}),
        ("coco_label_studio_server_paths/data/result.json", 4, {}),
        ("yolo_splits_in_list_files/data", 4, {"val": 4}),
        ("yolo_second_yaml/data", 4, {"val": 4}),
        ("voc_cvat_subset_names/data", 4, {"val": 4, "test": 4}),
        ("voc_in_subfolders/data", 4, {}),
        ("table_roboflow_multilabel/data", 4, {"val": 4}),
        ("table_roboflow_multilabel/data/train/_classes.csv", 4, {}),
        ("image_exif_tag_of_another_type/data", 6, {}),
        ("image_jpeg_named_heic/data", 5, {}),
        ("image_png_with_large_metadata/data", 5, {}),
        ("image_float_tiff_with_a_stray_value/data", 6, {}),
        ("folders_link_to_the_parent/data", 4, {}),
        ("folders_link_to_itself/data", 4, {}),
        ("folders_with_a_camera_sidecar/data", 4, {}),
    ],
)
def test_cases_that_are_read(cases, case, discs, others):
    splits = open_splits(cases / case)
    train = read_training_set(splits, DataConfig())
    assert (train.classes, train.positives.tolist()) == (["box", "disc"], [4, discs])
    assert len(check_images(train.paths)) == 4 + discs
    assert {name: len(read()) for name, read in splits.items() if name not in ("train", "all")} == others


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("coco_repeated_image_id/data", "the id 0"),
        ("yolo_label_files_without_an_image/data", r"labels/p0\.txt"),
        ("limit_nesting/data/deep.json", "nested"),
        ("limit_nesting/data/yolo", "nested"),
        ("limit_nesting/data/aliases", "aliases"),
        ("limit_columns/data/wide.csv", "2,000 classes"),
    ],
)
def test_cases_that_are_refused(cases, case, message):
    with pytest.raises(DDPError, match=message):
        read_training_set(open_splits(cases / case), DataConfig())


def test_raw_files_that_cannot_be_read_are_named(cases):
    train = read_training_set(open_splits(cases / "image_raw_files_unmentioned/data"), DataConfig())
    with pytest.raises(DDPError, match=r"(?s)2 of 10 images.*p10\.dng.*p12\.dng"):
        check_images(train.paths)
