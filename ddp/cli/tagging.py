"""The commands that give tags: as rows, and in sidecars."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ddp.base.errors import DDPError, format_count, make_printable
from ddp.cli import options
from ddp.cli.options import list_ahead, parse_settings

if TYPE_CHECKING:
    from ddp.sidecars.files import Writer

app = typer.Typer()

PHOTOGRAPHS = typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are searched at any depth.")
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would change in the sidecars, and write nothing.")]


class Failures:
    """Reports each error, and lets the run go on."""

    count = 0

    def __call__(self, error: DDPError) -> None:
        from tqdm import tqdm

        self.count += 1
        tqdm.write(f"error: {make_printable(str(error))}", sys.stderr)


def _report_sidecars(writer: "Writer") -> None:
    dry = " This was a dry run: nothing is written." if writer.dry_run else ""
    typer.echo(f"Sidecars: {writer.summary()}.{dry}", err=True)
    if writer.deleted:
        typer.echo(f"Not written again, since you have deleted them: {format_count(writer.deleted, 'tag')}.", err=True)
    if writer.counts["skipped"]:
        raise typer.Exit(1)


@app.command()
def predict(
    model: options.Model,
    images: Annotated[list[Path] | None, PHOTOGRAPHS] = None,
    files: options.FileList = None,
    format: Annotated[Literal["table", "csv", "jsonl", "parquet"], typer.Option()] = "table",
    output: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the table there in parts, from which a second run goes on."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="A row for every class, not only the present ones.")
    ] = False,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="Only this class, the best photographs first.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only each class's N best photographs, the best first.")
    ] = None,
    single: Annotated[bool, typer.Option("--single", help="Pick one class for each image.")] = False,
    screen: options.Screen = False,
    threshold: Annotated[float | None, typer.Option(metavar="P", help="Present above this score.")] = None,
    group: Annotated[
        str | None, typer.Option(metavar="base|new", help="For a DPC model: the classes to choose from.")
    ] = None,
    xmp: Annotated[
        bool, typer.Option("--xmp", help="Also write the tags to XMP sidecars, for photo managers.")
    ] = False,
    dry_run: DryRun = False,
    exclude: options.Exclude = None,
    ray: options.Ray = None,
    overrides: options.Overrides = None,
) -> None:
    """Tag images. Any that cannot be read are reported, and make the exit status 1."""
    if dry_run and not xmp:
        raise DDPError("--dry-run goes with --xmp. Without that, predict writes nothing anyway.")
    if xmp and top:
        raise DDPError("--xmp decides on every photograph, so it cannot go with --top. --threshold gives fewer tags.")
    if output and top:
        raise DDPError("--top ranks all photographs together, so it cannot go with the parts of --output.")
    if dry_run and (output or format == "parquet"):
        raise DDPError("--dry-run prints a list of changes, so it goes with neither --output nor parquet.")
    if format == "parquet" and not output and sys.stdout.isatty():
        raise DDPError("Parquet is not text. Send it to a file with >, or give --output DIR.")
    ahead = list_ahead(images, exclude, files)

    from ddp.cli.output import outlive_reader
    from ddp.cli.predicting import Prediction
    from ddp.cli.selection import Selection
    from ddp.cli.table import TableParts
    from ddp.sidecars.files import Writer
    from ddp.tagger.job import Job, Request

    job = Job(Request(model, parse_settings(overrides), group, screen, threshold, not (everything or single)))
    selection = Selection(job.classes, classes, top, single, threshold, everything)
    scope = replace(job.scope, classes=selection.classes, only_classes=bool(classes or group))
    writer = Writer(scope, Failures(), dry_run)
    unreadable = Failures()
    prediction = Prediction(job, selection, writer if xmp else None, unreadable, on_ray=ray is not None)
    if xmp and not dry_run:
        outlive_reader()
    if ray is None:
        job.load()  # while the folders are being listed
    table = None
    if output:
        settings = {key: value for key, value in job.request.settings.items() if not key.startswith("runtime.")}
        places = images, files and ahead.files.names
        run = job.checksum, settings, places, group, screen, threshold, classes, single, everything, xmp
        table = TableParts(output, "csv" if format == "table" else format, ahead.files, run)
    with options.join_cluster(ray):
        if table:
            prediction.write_parts(table)
        else:
            prediction.print(ahead.files, format)
    ahead.files.report(unreadable)
    counts = f"{selection.images:,} tagged, {selection.empty:,} of them with no class present"
    typer.echo(f"Images: {counts}; {unreadable.count:,} unreadable.", err=True)
    if xmp:
        _report_sidecars(writer)
    if unreadable.count:
        raise typer.Exit(1)


@app.command()
def untag(
    images: Annotated[list[Path], PHOTOGRAPHS],
    dry_run: DryRun = False,
    format: options.Format = "table",
    exclude: options.Exclude = None,
) -> None:
    """Take every tag that ddp has written out of the sidecars. Your own tags stay."""
    from tqdm import tqdm

    from ddp.cli.output import outlive_reader, print_changes
    from ddp.readers.walk import Walk, is_folder, require_places
    from ddp.sidecars.files import Writer
    from ddp.sidecars.record import Scope

    require_places(images)
    outlive_reader()
    walk = Walk(exclude or ())
    photos = (photo for place in images for photo in (walk.images(place) if is_folder(place) else [place]))
    writer = Writer(Scope(), Failures(), dry_run)
    progress = tqdm(photos, "untagging", leave=False, unit="photo", disable=None)
    print_changes((writer.update(photo, []) for photo in progress), format)
    walk.report()
    for error in walk.unreadable:
        writer.on_error(error)
    _report_sidecars(writer)
    if walk.unreadable:
        raise typer.Exit(1)
