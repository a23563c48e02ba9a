"""Results as text on standard output."""

import csv
import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tqdm import tqdm

from ddp.backbone.spec import BackboneSpec
from ddp.base.errors import printable
from ddp.base.files import cell
from ddp.decide.scores import COLUMNS, Row
from ddp.features.catalogue import Holding

if TYPE_CHECKING:
    import pandas as pd

    from ddp.sidecars.planning import Change


class _Forgiving:
    """A stream that discards what nobody reads any more."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(BrokenPipeError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def outlive_reader() -> None:
    """For a command that changes files: it finishes, also when its output is piped into `head`."""
    sys.stdout = _Forgiving(sys.stdout)
    sys.stderr = _Forgiving(sys.stderr)


def _print_for_programs(batches: Iterable[Iterable[Sequence[Any]]], columns: Sequence[str], kind: str) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the console has
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if kind == "csv":
        writer.writerow(columns)
    for rows in batches:
        for row in rows:
            if kind == "csv":
                writer.writerow(map(cell, row))
            else:
                print(json.dumps(dict(zip(columns, row, strict=True))))
        sys.stdout.flush()


def _rounded(row: Row) -> Row:
    image, name, margin, score, present = row
    return image, name, None if margin is None else round(margin, 5), round(score, 6), present


def print_scores(batches: Iterable[list[Row]], classes: Sequence[str], kind: str) -> None:
    if kind != "table":
        _print_for_programs((map(_rounded, rows) for rows in batches), COLUMNS, kind)
        return
    width = len("image")
    headed = False
    for rows in batches:
        width = max([width, *(len(row[0]) for row in rows)])
        line = f"{{:<{width}}}  {{:<{max(map(len, ['class', *classes]))}}}  {{:>7}}  {{:>5}}  {{}}"
        if rows and not headed:
            print(line.format(*COLUMNS))
            headed = True
        for image, name, margin, score, present in rows:
            shown = "" if margin is None else f"{margin:.2f}"
            print(line.format(printable(image), printable(name), shown, f"{score:.3f}", "yes" if present else "no"))
        sys.stdout.flush()
    if not headed:
        print(*COLUMNS, sep="  ")


def print_ranking(table: "pd.DataFrame", kind: str) -> None:
    rows = [(image, round(score, 6)) for image, score in zip(table["image"], table["score"], strict=True)]
    if kind != "table":
        _print_for_programs([rows], ["image", "score"], kind)
        return
    width = max([len("image"), *(len(image) for image, _ in rows)])
    print(f"{'image':<{width}}  score")
    for image, score in rows:
        print(f"{printable(image):<{width}}  {score:.3f}")


def print_changes(changes: Iterable[list["Change"]], kind: str) -> None:
    """From those of each photograph."""
    rows = (row for own in changes for change in own for row in change.rows())
    if kind != "table":
        _print_for_programs([rows], ["sidecar", "change", "tag"], kind)
        return
    for sidecar, change, tag in rows:
        tqdm.write(printable(f"{sidecar}: {change} {tag}"))


EXPLANATION = """
found    of the images that show the class, the share that got its tag
right    of the images that got its tag, the share that show it
F1       found and right in one figure
ranking  100 if all images of the class score above all others, whatever the threshold (average precision)"""


def print_evaluation(result: dict[str, Any]) -> None:
    """For the rule that the model decides by, in plain words. The JSON has the papers' metrics."""
    classes = result.get("gated", result)["classes"]
    width = max(map(len, ["class", *classes]))

    def row(name: str, images: str, values: Iterable[float | str | None]) -> None:
        cells = ("-" if value is None else value if isinstance(value, str) else f"{value:.1f}" for value in values)
        print(f"{printable(name):<{width}} {images:>8}", *(f"{text:>8}" for text in cells))

    print(f"{result['images']:,} images. Figures are in per cent, and higher is better.\n")
    row("class", "images", ("found", "right", "F1", "ranking"))
    table = []
    for name, figures in classes.items():
        # With no image that lacks the class, no tag can be wrong.
        against_others = [figures[key] if figures["negatives"] else None for key in ("precision", "F1", "AP")]
        values = [figures["recall"], *against_others]
        row(name, f"{figures['positives']:,}", values)
        table += [values] if figures["positives"] else []
    columns = [[value for value in column if value is not None] for column in zip(*table, strict=True)]
    row("mean", "", [statistics.mean(column) if column else None for column in columns])
    print(EXPLANATION)
    if "prompted" in result:
        print(f"\nScreening left {result['prompted']:.1f}% of the pairs to the prompts.")


def print_confusion(result: dict[str, Any]) -> None:
    confusion = result["confusion"]
    width = max(map(len, confusion))
    print(f"{result['images']:,} images. Accuracy: {result['accuracy']:.1f}%.")
    print("A row for each true class, and a column for each class that was picked.\n")
    print(" " * (width + 4), *(f"{number:>6}" for number in range(1, len(confusion) + 1)))
    for number, (name, counts) in enumerate(confusion.items(), 1):
        print(f"{number:>3} {printable(name):<{width}}", *(f"{count:>6}" for count in counts.values()))


def print_tasks(rows: Sequence[dict[str, Any]], total: int) -> None:
    """The figures after each of a run's first tasks, and their averages once all are there."""
    columns = list(rows[0]) if rows else []
    table = [columns] if rows else []
    table += [[f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows]
    if len(rows) == total:
        table.append(["avg", "", "", *(f"{statistics.mean(row[name] for row in rows):.2f}" for name in columns[3:])])
    for line in table:
        print(*(text.rjust(max(6, len(name))) for text, name in zip(line, columns, strict=True)), sep="  ")
    print(f"{len(rows)} of {total} tasks are scored." + " The `plain_` figures are without PCD." * bool(rows))


def print_evidence(classes: dict[str, str]) -> None:
    if classes:
        width = max(map(len, ["class", *classes]))
        print(f"\n{'class':<{width}}  evidence")
        for name, text in classes.items():
            print(f"{printable(name):<{width}}  {printable(text)}")


def print_info(format: int, backbone: BackboneSpec, lines: dict[str, str]) -> None:
    tower = f"{backbone.name} at {backbone.image_size} pixels, fingerprint {backbone.fingerprint[:12]}"
    for name, text in ({"format": str(format), "backbone": tower} | lines).items():
        print(f"{printable(name):<10} {printable(text)}")


def print_holdings(folder: Path, holdings: Sequence[Holding]) -> None:
    print(f"{printable(str(folder))}: {sum(holding.size for holding in holdings) / 1e6:,.1f} MB")
    if holdings:
        print(f"{'images':>9}  {'MB':>9}  {'last used':<10}  encoding")
    for holding in holdings:
        day = date.fromtimestamp(holding.last_used)
        print(f"{holding.images:>9,}  {holding.size / 1e6:>9,.1f}  {day}  {printable(holding.description)}")
