import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests import tiny

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell's background job ignores interrupts, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker("long")


@pytest.fixture(scope="session", autouse=True)
def own_feature_store(tmp_path_factory):
    os.environ["DDP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("DDP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "features"


@pytest.fixture(scope="session")
def clip_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("clip")


@pytest.fixture(scope="session")
def clip(clip_folder):
    """open_clip's own model with the tiny checkpoint's weights."""
    return tiny.write_clip(clip_folder)


@pytest.fixture(scope="session")
def clip_name(clip, clip_folder):
    return f"local-dir:{clip_folder}"


@pytest.fixture(scope="session")
def clip_backbone(clip_name):
    return tiny.backbone(clip_name)


@pytest.fixture(scope="session")
def dino_name(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dinov2")
    tiny.write_dinov2(folder)
    return str(folder)


@pytest.fixture(scope="session")
def dino_backbone(dino_name):
    return tiny.backbone(dino_name)


@pytest.fixture(scope="session")
def siglip_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("siglip")


@pytest.fixture(scope="session")
def siglip(siglip_folder):
    """The model of `transformers` with the tiny SigLIP's weights."""
    return tiny.write_siglip(siglip_folder)


@pytest.fixture(scope="session")
def siglip_name(siglip, siglip_folder):
    return str(siglip_folder)


@pytest.fixture(scope="session")
def siglip_backbone(siglip_name):
    return tiny.backbone(siglip_name)


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return tiny.write_table(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real test data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def real(shared, tmp_path_factory):
    """real("coco_tiny") unpacks the archives that start with that name, and gives their folder."""
    folder, done = tmp_path_factory.mktemp("real"), set()

    def unpack(name):
        for archive in set((shared / "data").glob(f"{name}*.tar.gz")) - done:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
            done.add(archive)
        return folder

    return unpack


@pytest.fixture(scope="session")
def standin(shared, tmp_path_factory):
    """A small open_clip checkpoint with real visual knowledge, at 112 pixels. It is not CLIP."""
    folder = tmp_path_factory.mktemp("standin")
    subprocess.run([sys.executable, shared / "standin" / "build.py", folder, "112"], check=True)
    return f"local-dir:{folder}"
