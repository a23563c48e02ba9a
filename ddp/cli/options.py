"""The arguments that several commands share."""

import codecs
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import ddp
from ddp.base.errors import DDPError

if TYPE_CHECKING:
    from ddp.library.files import FilesAhead
    from ddp.library.library import Library
    from ddp.tagger.tagger import Tagger

Assignments = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=3.")]
BackboneName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="dinov2-s, siglip2-b, A+B, dinov2-b, clip-b16, MODEL:TAG, a repository or a folder."
    ),
]
Recipe = Annotated[str | None, typer.Option(metavar="paper|fast", help="Sets the prompts, train and names sections.")]


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A label table, a folder per class, or a VOC, COCO or YOLO folder.")
]
Screen = Annotated[
    bool, typer.Option("--screen", help="Run the prompts only for the classes that the gate finds plausible.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", "-S", metavar="KEY=VALUE", help="Such as runtime.device=cpu, or backbone.name=… for moved weights."
    ),
]
LibraryFolder = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Your photographs, unlabelled: more to learn from.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Leave out the files and folders that match, such as Scans; repeat for more."),
]
FileList = Annotated[
    Path | None, typer.Option("--files", metavar="LIST", help="A file with one path a line; - is standard input.")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Ray cluster; `local` starts one on this machine.")
]
Detail = Annotated[
    bool, typer.Option("--detail", help="Also look at tiles of each photograph: better for small things, and slower.")
]
Format = Annotated[Literal["table", "csv", "jsonl"], typer.Option()]


def parse_settings(assignments: list[str] | None, detail: bool = False) -> dict[str, Any]:
    from ddp.base.settings import parse_assignments

    return parse_assignments(assignments or []) | ({"backbone.tiles": True} if detail else {})


def _read_places(file: Path) -> list[Path]:
    """Bytes that are no UTF-8 stay as they are, since they are in the files' names too."""
    from ddp.base.files import MAX_TEXT, read_bytes

    content = sys.stdin.buffer.read() if str(file) == "-" else read_bytes(file, MAX_TEXT)
    if b"\0" in content:
        raise DDPError(f"{file} should be UTF-8 text with one path a line, but it has zero bytes, as UTF-16 does.")
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines()
    return [Path(line.rstrip().decode(errors="surrogateescape")) for line in lines if line.strip()]


def list_ahead(places: list[Path] | None, exclude: list[str] | None, file: Path | None = None) -> "FilesAhead":
    """It comes before a command's imports, during which the files are listed. `file` names further places."""
    from ddp.library.files import FilesAhead

    listed = _read_places(file) if file else []
    if not (places or listed):
        raise DDPError(f"{file} names no file." if file else "Name a folder or a photograph, or give --files LIST.")
    return FilesAhead(places or [], exclude or [], listed)


def join_cluster(address: str | None) -> AbstractContextManager[None]:
    from ddp.cluster.connection import connect

    return nullcontext() if address is None else connect(address)


def open_model(path: Path, backbone: str | None, usual: str, recipe: str | None, settings: dict[str, Any]) -> "Tagger":
    """The file's, or else a new one. For a file, `backbone` says where its weights are now."""
    from ddp import presets

    if not path.exists():
        return ddp.create(backbone or usual, recipe or "fast", settings)
    moved = {"backbone.name": presets.choose_backbone(backbone).name} if backbone else {}
    return ddp.load(path, moved | (presets.choose_recipe(recipe) if recipe else {}) | settings)


def open_library(tagger: "Tagger", folder: Path | None, exclude: list[str] | None) -> "Library | Path | None":
    """Without `exclude` the folder itself serves, which is indexed only once all else has been checked."""
    return tagger.open_library(folder, exclude) if folder and exclude else folder
