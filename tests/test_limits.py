"""Any input gives a data set or a DDPError, and input past a limit is refused quickly."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddp.base.errors import DDPError
from ddp.readers.read import open_splits
from tests.test_exports import EXPORTS, FLAT_YOLO, VOC, coco
from tests.test_layouts import write

PIECES = [*'",;|\t\r\n\0<>&[]{}:#*/\\ 01-', "null", "image", "labels", "split", "é", "\ufeff", "9" * 5000, "\n\n"]
PIECES += [
    "&a [*a]",
    "!!x ",
    "? ",
    "names: ",
    "train: ",
    "<name/>",
    "<object>",
    "%YAML 9\n",
    "1e999",
    "../" * 3 + "gone",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=4).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "image_id", "category_id"]), inner)
    ),
    max_leaves=4,
)


def read_all(files, name=""):
    """The number of images that are read, or None if the files are refused."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            datasets = [read() for read in open_splits(write(Path(folder), files) / name).values()]
        except DDPError:
            return None
    for data in datasets:
        assert data.labels.shape == (len(data.paths), len(data.classes))
        assert set(data.labels.ravel()) <= {-1, 0, 1}
    return sum(map(len, datasets))


def reads_some_and_refuses_some(read):
    """A test of generated inputs, which a reader that refuses or accepts everything fails."""

    def test():
        counts = []
        read(counts)
        assert None in counts
        assert sum(map(bool, counts)) >= len(counts) / 20

    return test


@reads_some_and_refuses_some
@settings(max_examples=200)
@given(export=st.sampled_from(list(EXPORTS)), data=st.data())
def test_any_edit_of_an_export(counts, export, data):
    files = dict(EXPORTS[export][0])
    name = data.draw(st.sampled_from([name for name in files if not name.endswith(".jpg")] or list(files)))
    start = data.draw(st.integers(0, len(files[name])))
    files[name] = files[name][:start] + data.draw(TEXT) + files[name][start + data.draw(st.integers(0, 9)) :]
    counts.append(read_all(files))


@reads_some_and_refuses_some
@settings(max_examples=150)
@given(
    header=st.sampled_from(["image,labels", "image;a;b;split", "filename,class", ""]), rows=st.lists(TEXT, max_size=6)
)
def test_any_table(counts, header, rows):
    delimiter = ";" if ";" in header else ","
    counts.append(read_all({"t.csv": f"{header}\na.jpg{delimiter}{delimiter.join(rows)}"}, "t.csv"))


@given(st.binary(max_size=60), st.sampled_from(["t.csv", "t.json", "data.yaml"]))
def test_any_bytes(content, name):
    assert read_all(FLAT_YOLO | {name: content}, name) is None


@reads_some_and_refuses_some
@settings(max_examples=150)
@given(section=st.sampled_from(["images", "categories", "annotations"]), value=JSON, data=st.data())
def test_any_value_in_a_coco_file(counts, section, value, data):
    content = json.loads(coco("a.json")["a.json"])
    key = data.draw(st.sampled_from([*content[section][0], "iscrowd", "supercategory", None]))
    if key:
        content[section][0][key] = value
    else:
        content[section] = value
    counts.append(read_all({"a.json": json.dumps(content)}, "a.json"))


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)) + "names: *a12"
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
MEASURED = """
import resource, sys, time
from pathlib import Path
from ddp.model.container import read_checked
from ddp.base.errors import DDPError
from ddp.readers.read import open_splits
path, start = Path(sys.argv[1]), time.process_time()
try:
    read_checked(path) if path.name == "model" else [read() for read in open_splits(path).values()]
except DDPError as error:
    print(error)
assert time.process_time() - start < 5
assert int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) < 500_000
"""


def header(text):
    content = json.dumps({"__metadata__": {"ddp": text}}).encode()
    return len(content).to_bytes(8, "little") + content


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        (lambda: {"a.json": "[" * 10**6}, "a.json", "nested too deeply"),
        (lambda: FLAT_YOLO | {"data.yaml": "names: " + "[" * 900}, "", "limit of 20 levels"),
        (lambda: FLAT_YOLO | {"data.yaml": "names: " + "[" * 9000}, "", "limit of 20 levels"),
        (lambda: FLAT_YOLO | {"pets.yaml": "names: [" + "a," * 10**6}, "", "pets.yaml is past the limit"),
        (lambda: FLAT_YOLO | {"data.yaml": ALIASES}, "", "aliases"),
        (lambda: FLAT_YOLO | {"data.yaml": "names: [" + "a," * 10**6}, "", "limit of 0.25 MiB"),
        (lambda: FLAT_YOLO | {"data.yaml": "names: [" + "a," * 10**5}, "", "20,000 values"),
        (
            lambda: (
                VOC | {"Annotations/a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotation>&e9;</annotation>'}
            ),
            "",
            "XML",
        ),
        (lambda: VOC | {"Annotations/a.xml": "<annotation>" + "<a>" * 10**6}, "", "not valid XML"),
        (lambda: {"t.csv": "image," + ",".join(map(str, range(60_000)))}, "t.csv", "limit is 2,000 classes"),
        (
            lambda: {"t.csv": "image,labels\n" + "".join(f"a.jpg,{n}\n" for n in range(60_000))},
            "t.csv",
            "limit is 2,000",
        ),
        (lambda: {"t.csv": "image" + "," * 3 * 10**7}, "t.csv", "characters"),
        (lambda: {"model": header("[]," * 10**7)}, "model", "header is past the limit"),
        (lambda: {"model": header("[" * 10**6)}, "model", "damaged"),
    ],
)
def test_input_past_a_limit(tmp_path, files, name, message):
    path = write(tmp_path, files()) / name
    assert (
        message
        in subprocess.run([sys.executable, "-c", MEASURED, path], capture_output=True, text=True, check=True).stdout
    )
