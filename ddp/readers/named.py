"""A data set by name: a YAML file that says how to download or generate it."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt, model_validator

from ddp.base.settings import Settings
from ddp.readers.demo import Scenes, generate
from ddp.readers.walk import is_file
from ddp.readers.yolo_settings import from_yaml, is_yaml

DOWNLOADS = Path("data", "downloads")


class Archive(Settings):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    checksum: str = Field(pattern=r"^(md5|sha256):[0-9a-f]+$")
    urls: list[str] = Field(min_length=1)


class NamedData(Settings):
    classes: PositiveInt
    benchmark: str | None = None
    archives: list[Archive] = Field(default_factory=list)
    scenes: Scenes | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_origin(cls, values: Any) -> Any:
        if not isinstance(values, dict) or bool(values.get("archives")) == bool(values.get("scenes")):
            raise ValueError("A data set's YAML file needs either `archives` or `scenes`. YOLO's needs `names`.")
        return values


def find_named(name: str) -> Path | None:
    """The file of a data set such as `voc2007`, in a checkout of the project."""
    path = Path("data", f"{name}.yaml")
    return path if name.isidentifier() and path.is_file() else None


def resolve(data: str) -> Path:
    """A file or folder of that name comes before the data set."""
    return Path(data) if Path(data).exists() else find_named(data) or Path(data)


def is_named(path: Path) -> bool:
    """Unlike YOLO's YAML files, which name their classes."""
    return is_yaml(path) and not (is_file(path) and from_yaml(path))


def obtain(path: Path, downloads: Path, generated: Path) -> Path:
    """Where the data lies, once it has been downloaded or generated if `path` asks for that."""
    if not is_named(path):
        return path
    source = NamedData.read(path)
    if source.scenes:
        return generate(source.scenes, generated)
    from ddp.readers.download import download  # its libraries take a moment to import

    download(source.archives, downloads / path.stem)
    return downloads / path.stem
