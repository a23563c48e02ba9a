"""The commands for a photo library, and for changing a model's classes one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ddp
from ddp.base.errors import DDPError, join_some, make_printable
from ddp.cli import options
from ddp.cli.options import list_ahead, open_library, open_model, parse_settings

if TYPE_CHECKING:
    from ddp.tagger.tagger import Tagger

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Your photographs, at any depth.")]
ClassName = Annotated[str, typer.Argument(metavar="CLASS")]
Top = Annotated[int, typer.Option(metavar="N", min=1, help="How many photographs to list.")]
ADVICE = {
    "answer": "Answer what `ddp ask` lists for",
    "check": "Answer a sample from `ddp ask --check` for",
    "threshold": "Tag fewer with `ddp threshold --precision 0.9` for",
    "write": "Ready for `ddp predict --xmp`",
}


@contextmanager
def _changing(model: Path, settings: dict[str, Any] | None = None) -> Iterator["Tagger"]:
    from ddp.model.history import lock

    with lock(model):
        tagger = ddp.load(model, settings)
        yield tagger
        tagger.save(model)


@app.command()
def index(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="FOLDER...", help="Searched at any depth.")] = None,
    files: options.FileList = None,
    backbone: options.BackboneName = None,
    detail: options.Detail = False,
    exclude: options.Exclude = None,
    ray: options.Ray = None,
    overrides: options.Overrides = None,
) -> None:
    """Encode photographs once, for search, teach, ask and predict. Unreadable ones make the exit status 1."""
    ahead = list_ahead(folders, exclude, files)
    backbone = backbone or ddp.LIBRARY_BACKBONE
    if ray is None:
        library = ddp.index(ahead, backbone, parse_settings(overrides, detail))
    else:
        from ddp.cluster.indexing import ClusterIndexer
        from ddp.library.indexer import complete_library, find_files

        indexer = ClusterIndexer(find_files(ahead), backbone, parse_settings(overrides, detail))
        with options.join_cluster(ray):
            library = complete_library(indexer)
    indexed = f"{sum(map(len, library.names)):,} indexed, {library.encoded:,} of them newly encoded"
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
    detail: options.Detail = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """List the photographs that best match some words, some examples, or both."""
    ahead = list_ahead([folder], exclude)

    from ddp.cli.output import print_ranking

    backbone = backbone or ddp.LIBRARY_BACKBONE
    print_ranking(ddp.search(ahead, text, like or [], top, backbone, parse_settings(overrides, detail)), format)


@app.command()
def suggest(
    folder: Folder,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many tags to list.")] = 50,
    backbone: options.BackboneName = None,
    detail: options.Detail = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """List the tags that FOLDER seems to have. `teach` makes classes of them."""
    from ddp.cli.output import print_rows

    table = ddp.suggest(folder, top, backbone or ddp.LIBRARY_BACKBONE, parse_settings(overrides, detail), exclude or ())
    print_rows(table.values.tolist(), list(table), format)


@app.command()
def teach(
    model: options.Model,
    names: Annotated[list[str] | None, typer.Argument(metavar="CLASS...")] = None,
    names_file: Annotated[
        Path | None, typer.Option("--names", metavar="FILE", help="More classes, one a line.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="The keyword to write for it, such as 'Animals|Dog'.")
    ] = None,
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
    detail: options.Detail = False,
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Make CLASS from its name, a description or examples, or improve it. A new MODEL is on siglip2-b."""
    from ddp.base.files import read_text
    from ddp.data.dataset import clean_name
    from ddp.model.history import lock

    names = [*(names or []), *filter(str.strip, read_text(names_file).splitlines() if names_file else [])]
    with lock(model):
        tagger = open_model(model, backbone, ddp.LIBRARY_BACKBONE, None, parse_settings(overrides, detail))
        indexed = open_library(tagger, library, exclude)
        tagger.teach(names[0] if len(names) == 1 else names, describe, like or [], unlike or [], indexed, tag).save(
            model
        )
    taught = [f"{name}: {tagger.describe(name)}." for name in dict.fromkeys(map(clean_name, names))]
    typer.echo(("\n" if taught[1:] else " ").join(map(make_printable, [f"Saved {model}.", *taught])), err=True)


@app.command()
def adopt(
    model: options.Model,
    folder: Folder,
    under: Annotated[str | None, typer.Option(metavar="TAG", help="Only the keywords in this branch.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would become of each keyword.")] = False,
    backbone: options.BackboneName = None,
    detail: options.Detail = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Make a class of each keyword that the photographs have. A new MODEL is on siglip2-b."""
    from ddp.cli.output import print_rows
    from ddp.model.history import lock

    with lock(model):
        tagger = open_model(model, backbone, ddp.LIBRARY_BACKBONE, None, parse_settings(overrides, detail))
        verdicts = tagger.adopt_keywords(open_library(tagger, folder, exclude) or folder, under)
        adopted = sum(not verdict.reason for verdict in verdicts)
        if adopted and not dry_run:
            tagger.save(model)
    print_rows(verdicts, ["keyword", "photographs", "class", "left out because"], format)
    outcome = f"Saved {model}." if adopted and not dry_run else "Nothing is saved."
    typer.echo(
        make_printable(f"Keywords: {adopted:,} adopted, {len(verdicts) - adopted:,} left out. {outcome}"), err=True
    )


@app.command()
def ask(
    model: options.Model,
    name: ClassName,
    folder: Folder,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="By default 10, or 30 with --check.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Draw a random sample, by which `quality` measures.")] = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """List the photographs whose answers would help CLASS most. Answer with teach --like and --not."""
    from ddp.cli.output import print_ranking

    settings = parse_settings(overrides)
    with _changing(model, settings) if check else nullcontext(ddp.load(model, settings)) as tagger:
        questions = tagger.ask(name, open_library(tagger, folder, exclude) or folder, top, check)
    print_ranking(questions, format)


@app.command()
def quality(
    model: options.Model,
    folder: Folder,
    format: options.Format = "table",
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Say how often each class is right in FOLDER, by the answers to `ask --check`."""
    from ddp.cli.output import print_rows

    tagger = ddp.load(model, parse_settings(overrides))
    table = tagger.quality(open_library(tagger, folder, exclude) or folder)
    print_rows(
        table.astype({"missed": "Int64"}).astype(object).where(table.notna(), None).values.tolist(), list(table), format
    )
    for step, advice in ADVICE.items():
        if names := [name for name, own in table.attrs["next"].items() if own == step]:
            typer.echo(make_printable(f"{advice}: {join_some(names)}."), err=True)


@app.command()
def threshold(
    model: options.Model,
    name: ClassName,
    score: Annotated[float | None, typer.Option(metavar="S", help="Tag above this score, in place of 0.5.")] = None,
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Tag as many as have this precision in --library, such as 0.9.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the class's own threshold.")] = False,
    library: options.LibraryFolder = None,
    exclude: options.Exclude = None,
) -> None:
    """Make CLASS tag fewer photographs, or more."""
    if [score is not None, precision is not None, reset].count(True) != 1:
        raise DDPError("Give one of --score, --precision and --reset.")
    with _changing(model) as tagger:
        tagger.set_threshold(name, score, precision, open_library(tagger, library, exclude))
    typer.echo(make_printable(f"Saved {model}. {name}: {tagger.describe(name)}."), err=True)


@app.command()
def review(
    model: options.Model,
    folder: Folder,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="By default 8461, or else any free one.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    backbone: options.BackboneName = None,
    detail: options.Detail = False,
    exclude: options.Exclude = None,
    overrides: options.Overrides = None,
) -> None:
    """Open a local page on which to search FOLDER, make and correct classes, and write their tags."""
    ahead = list_ahead([folder], exclude)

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
    settings = parse_settings(overrides, detail)
    with listen(port) as listening, scratch_folder() as scratch:
        with lock(model):
            tagger = open_model(model, backbone, ddp.LIBRARY_BACKBONE, None, settings)
            session = ReviewSession(ModelStore(model, tagger, settings), folder, exclude or (), ahead)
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
