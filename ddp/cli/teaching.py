"""The commands for a photo library, and for changing a model's classes one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddp
from ddp.base.errors import DDPError, join_some, make_printable
from ddp.cli import options
from ddp.cli.options import open_library, open_model, parse_settings

if TYPE_CHECKING:
    from ddp.tagger.tagger import Tagger

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Your photographs, at any depth.")]
ClassName = Annotated[str, typer.Argument(metavar="CLASS")]
Top = Annotated[int, typer.Option(metavar="N", min=1, help="How many photographs to list.")]


@contextmanager
def _changing(model: Path) -> Iterator["Tagger"]:
    from ddp.model.history import lock

    with lock(model):
        tagger = ddp.load(model)
        yield tagger
        tagger.save(model)


@app.command()
def index(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Searched at any depth.")],
    backbone: options.BackboneName = None,
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Encode photographs once, for search, teach, ask and predict. Unreadable ones make the exit status 1."""
    library = ddp.index(folders, backbone or ddp.LIBRARY_BACKBONE, parse_settings(overrides), exclude or ())
    indexed = f"{sum(map(len, library.files)):,} indexed, {library.encoded:,} of them newly encoded"
    typer.echo(f"Photographs: {indexed}; {len(library.problems):,} unreadable.", err=True)
    if library.problems:
        raise typer.Exit(1)


@app.command()
def search(
    folder: Folder,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Such as 'a red bicycle'.")] = None,
    like: Annotated[list[Path] | None, typer.Option(metavar="PHOTO", help="An example; repeat for more.")] = None,
    top: Top = 20,
    backbone: options.BackboneName = None,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """List the photographs that best match some words, some examples, or both."""
    from ddp.cli.output import print_ranking

    backbone = backbone or ddp.LIBRARY_BACKBONE
    print_ranking(ddp.search(folder, text, like or [], top, backbone, parse_settings(overrides), exclude or ()), format)


@app.command()
def teach(
    model: options.Model,
    name: ClassName,
    describe: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What it looks like, in place of its name.")
    ] = None,
    like: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A photograph or folder that shows it; repeat for more.")
    ] = None,
    unlike: Annotated[
        list[Path] | None, typer.Option("--not", metavar="PATH", help="One that does not show it; repeat for more.")
    ] = None,
    library: options.LibraryFolder = None,
    backbone: options.BackboneName = None,
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Make CLASS from its name, a description or examples, or improve it. A new MODEL is on siglip2-b."""
    from ddp.data.dataset import clean_name
    from ddp.model.history import lock

    with lock(model):
        tagger = open_model(model, backbone, ddp.LIBRARY_BACKBONE, None, parse_settings(overrides))
        tagger.teach(name, describe, like or [], unlike or [], open_library(tagger, library, exclude)).save(model)
    typer.echo(make_printable(f"Saved {model}. {clean_name(name)}: {tagger.describe(name)}."), err=True)


@app.command()
def ask(
    model: options.Model,
    name: ClassName,
    folder: Folder,
    top: Top = 10,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """List the photographs whose answers would help CLASS most. Answer with teach --like and --not."""
    from ddp.cli.output import print_ranking

    tagger = ddp.load(model, parse_settings(overrides))
    print_ranking(tagger.ask(name, open_library(tagger, folder, exclude) or folder, top), format)


@app.command()
def review(
    model: options.Model,
    folder: Folder,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="By default 8461, or else any free one.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    backbone: options.BackboneName = None,
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Open a local page on which to search FOLDER, make and correct classes, and write their tags."""
    from ddp.base.scratch import scratch_folder
    from ddp.model.history import lock
    from ddp.readers.walk import is_folder
    from ddp.review.server import listen, open_browser, serve
    from ddp.review.session import ReviewSession
    from ddp.review.store import ModelStore

    def announce(address: str) -> None:
        typer.echo(address)
        typer.echo("The page is at that address, for this machine only. Ctrl-C stops it.", err=True)
        if not no_browser:
            open_browser(address, scratch)

    if not is_folder(folder):
        raise DDPError(f"There is no folder {folder}.")
    settings = parse_settings(overrides)
    with listen(port) as listening, scratch_folder() as scratch:
        with lock(model):
            tagger = open_model(model, backbone, ddp.LIBRARY_BACKBONE, None, settings)
            session = ReviewSession(ModelStore(model, tagger, settings), folder, exclude or ())
        serve(session, listening, announce)


@app.command()
def rename(
    model: options.Model,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    library: options.LibraryFolder = None,
) -> None:
    """Give a class another name. One that is known only by its name then looks for the new one."""
    with _changing(model) as tagger:
        tagger.rename(old, new, library)
    _show_classes(f"Saved {model}.", tagger.classes)


@app.command()
def remove(model: options.Model, name: ClassName) -> None:
    """Take a class and its examples out of MODEL."""
    with _changing(model) as tagger:
        tagger.remove(name)
    _show_classes(f"Saved {model}.", tagger.classes)


@app.command()
def undo(model: options.Model) -> None:
    """Take back the last change to MODEL, up to ten times."""
    from ddp.model import history

    _show_classes(f"{model} is as it was before its last change.", history.undo(model)["classes"])


def _show_classes(done: str, classes: list[str]) -> None:
    typer.echo(make_printable(f"{done} Classes: {join_some(classes) or 'none'}."), err=True)
