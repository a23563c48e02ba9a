"""The commands that give tags: as rows, and in sidecars."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import ddp
from ddp.base.errors import DDPError, format_count, make_printable
from ddp.cli import options
from ddp.cli.options import list_ahead, parse_settings

if TYPE_CHECKING:
    from ddp.model.policy import Scores
    from ddp.sidecars.files import Writer

app = typer.Typer()

Photographs = Annotated[
    list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Folders are searched at any depth.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would change in the sidecars, and write nothing.")]


class Failures:
    """Reports each error, and lets the run go on."""

    count = 0

    def __call__(self, error: DDPError) -> None:
        from tqdm import tqdm

        self.count += 1
        tqdm.write(f"error: {make_printable(str(error))}", sys.stderr)


def _with_sidecars(batches: Iterable["Scores"], writer: "Writer") -> Iterator["Scores"]:
    for batch in batches:
        for image, tags in batch.tags(writer.scope.classes):
            writer.update(image, tags)
        yield batch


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
    images: Photographs,
    format: options.Format = "table",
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
    overrides: options.Overrides = None,
) -> None:
    """Tag images. Any that cannot be read are reported, and make the exit status 1."""
    ahead = list_ahead(images, exclude)

    from tqdm import tqdm

    from ddp.cli.output import outlive_reader, print_changes, print_scores
    from ddp.cli.selection import Selection
    from ddp.model.container import read_checked
    from ddp.sidecars.files import Writer
    from ddp.sidecars.record import make_scope

    if dry_run and not xmp:
        raise DDPError("--dry-run goes with --xmp. Without that, predict writes nothing anyway.")
    if xmp and top:
        raise DDPError("--xmp decides on every photograph, so it cannot go with --top. --threshold gives fewer tags.")
    unreadable = Failures()
    if group is None and read_checked(model)[1]["method"] == "ddp":
        from ddp.tagger.retagging import tag_files

        tagger = ddp.load(model, parse_settings(overrides))
        selection = Selection(tagger.classes, classes, top, single, threshold, everything)
        _ = tagger.predictor.extractor  # while the folders are being listed
        batches = tag_files(tagger.predictor, ahead.files, screen, threshold, unreadable, not (everything or single))
        scope = tagger.state.make_scope(model)
    else:
        from ddp.tagger.dpc_classifier import Classifier

        if screen:
            raise DDPError("--screen is for DDP models, and --group for DPC models.")
        classifier = Classifier(model, group, parse_settings(overrides))
        selection = Selection(classifier.classes, classes, top, single, threshold, everything)
        batches = classifier.stream(images, threshold, unreadable, exclude or ())
        scope = make_scope(model, classifier.classes)
    if xmp and not dry_run:
        outlive_reader()
    rows_show_progress = sys.stdout.isatty() and not (selection.ranked or dry_run)
    progress = tqdm(batches, "tagging", leave=False, unit="batch", disable=rows_show_progress or None)
    decided = map(selection.decide, progress)
    writer = Writer(replace(scope, classes=selection.classes, only_classes=bool(classes or group)), Failures(), dry_run)
    if dry_run:
        tagged = (pair for batch in decided for pair in batch.tags(selection.classes))
        print_changes((writer.update(image, tags) for image, tags in tagged), format)
    else:
        print_scores(selection.rows(_with_sidecars(decided, writer) if xmp else decided), selection.classes, format)
    counts = f"{selection.images:,} tagged, {selection.empty:,} of them with no class present"
    typer.echo(f"Images: {counts}; {unreadable.count:,} unreadable.", err=True)
    if xmp:
        _report_sidecars(writer)
    if unreadable.count:
        raise typer.Exit(1)


@app.command()
def untag(
    images: Photographs,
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
