"""Results as text on standard output."""

import statistics
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tabulate import tabulate
from tqdm import tqdm

from ddp.base.errors import make_printable
from ddp.base.files import format_csv
from ddp.cli.table import format_rows, round_row, write_parquet
from ddp.features.catalogue import CacheSummary
from ddp.model.policy import COLUMNS, Row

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
    if kind == "csv":
        print(format_csv([columns]), end="")
    for rows in batches:
        print(format_rows(rows, columns, kind), end="")
        sys.stdout.flush()


def _print_table(rows: Iterable[Iterable[Any]], headers: Sequence[str] = (), align: str = "") -> None:
    """`align` has an l or an r for each column."""
    texts = [[make_printable(str(value)) for value in row] for row in rows]
    alignments = [{"l": "left", "r": "right"}[letter] for letter in align] if texts else None
    print(tabulate(texts, headers, "plain", disable_numparse=True, colalign=alignments))


def print_scores(batches: Iterable[list[Row]], classes: Sequence[str], kind: str) -> None:
    if kind == "parquet":
        write_parquet(batches, sys.stdout.buffer)
        return
    if kind != "table":
        _print_for_programs((map(round_row, rows) for rows in batches), COLUMNS, kind)
        return
    width = len("image")
    headed = False
    for rows in batches:
        width = max([width, *(len(row[0]) for row in rows)])
        line = f"{{:<{width}}}  {{:<{max(map(len, ['class', *classes]))}}}  {{:>7}}  {{:>5}}  {{}}"
        if rows and not headed:
            print(line.format(*COLUMNS))
            headed = True
        lines = []
        for image, name, margin, score, present in rows:
            shown = "" if margin is None else f"{margin:.2f}"
            texts = make_printable(image), make_printable(name), shown, f"{score:.3f}", "yes" if present else "no"
            lines.append(line.format(*texts) + "\n")
        print("".join(lines), end="")
        sys.stdout.flush()
    if not headed:
        print(*COLUMNS, sep="  ")


def print_ranking(table: "pd.DataFrame", kind: str) -> None:
    rows = [(image, round(score, 6)) for image, score in zip(table["image"], table["score"], strict=True)]
    if kind == "table":
        _print_table([(image, f"{score:.3f}") for image, score in rows], ["image", "score"])
    else:
        _print_for_programs([rows], ["image", "score"], kind)


def print_rows(rows: Sequence[Sequence[Any]], columns: Sequence[str], kind: str) -> None:
    """None stands for a figure that is not known."""
    if kind != "table":
        rounded = [[round(value, 4) if isinstance(value, float) else value for value in row] for row in rows]
        _print_for_programs([rounded], columns, kind)
        return
    texts = [
        ["-" if value is None else f"{value:.2f}" if isinstance(value, float) else value for value in row]
        for row in rows
    ]
    _print_table(texts, columns, "".join("l" if isinstance(value, str) else "r" for value in rows[0]) if rows else "")


def print_changes(changes: Iterable[list["Change"]], kind: str) -> None:
    """From those of each photograph."""
    rows = (row for own in changes for change in own for row in change.rows())
    if kind != "table":
        _print_for_programs([rows], ["sidecar", "change", "tag"], kind)
        return
    for sidecar, change, tag in rows:
        tqdm.write(make_printable(f"{sidecar}: {change} {tag}"))


EXPLANATION = """
found    of the images that show the class, the share that got its tag
right    of the images that got its tag, the share that show it
F1       found and right in one figure
ranking  100 if all images of the class score above all others, whatever the threshold (average precision)"""


def print_evaluation(result: dict[str, Any]) -> None:
    """For the rule that the model decides by, in plain words. The JSON has the papers' metrics."""
    rows: list[list[Any]] = []
    for name, figures in result.get("gated", result)["classes"].items():
        # With no image that lacks the class, no tag can be wrong.
        against_others = [figures[key] if figures["negatives"] else None for key in ("precision", "F1", "AP")]
        rows.append([name, figures["positives"], figures["recall"], *against_others])
    columns = [[row[column] for row in rows if row[1] and row[column] is not None] for column in range(2, 6)]
    rows.append(["mean", "", *(statistics.mean(column) if column else None for column in columns)])
    print(f"{result['images']:,} images of the split `{result['split']}`. Figures are in per cent; higher is better.\n")
    texts = [[*row[:2], *("-" if value is None else f"{value:.1f}" for value in row[2:])] for row in rows]
    _print_table(texts, ["class", "images", "found", "right", "F1", "ranking"], "lrrrrr")
    print(EXPLANATION)
    if "prompted" in result:
        print(f"\nScreening left {result['prompted']:.1f}% of the pairs to the prompts.")


def print_confusion(result: dict[str, Any], split: str) -> None:
    rows = [[number, name, *own.values()] for number, (name, own) in enumerate(result["confusion"].items(), 1)]
    print(f"{result['images']:,} images of the split `{split}`. Accuracy: {result['accuracy']:.1f}%.")
    print("A row for each true class, and a column for each class that was picked.\n")
    _print_table(rows, ["", "", *(str(row[0]) for row in rows)], "rl" + "r" * len(rows))


def print_tasks(rows: Sequence[dict[str, Any]], total: int, split: str) -> None:
    """The figures after each of a run's first tasks, and their averages once all are there."""
    table = [list(row.values()) for row in rows]
    if len(rows) == total:
        table.append(["avg", "", "", *map(statistics.mean, list(zip(*table, strict=True))[3:])])
    if rows:
        texts = [[f"{value:.2f}" if isinstance(value, float) else value for value in row] for row in table]
        _print_table(texts, list(rows[0]), "r" * len(rows[0]))
    print(f"{len(rows)} of {total} tasks are scored.")
    if rows:
        print(f"The figures are of the split `{split}`, and those with `plain_` are without PCD.")


def print_info(header: dict[str, Any], lines: dict[str, str], classes: dict[str, str] | None = None) -> None:
    backbone = "{name} at {image_size} pixels, fingerprint {fingerprint:.12}".format_map(header["backbone"])
    _print_table([("format", header["format"]), ("backbone", backbone), *lines.items()])
    if classes:
        print()
        _print_table(classes.items(), ["class", "evidence"])


def print_caches(folder: Path, caches: Sequence[CacheSummary]) -> None:
    print(f"{make_printable(str(folder))}: {sum(cache.size for cache in caches) / 1e6:,.1f} MB")
    rows = [
        (f"{own.images:,}", f"{own.size / 1e6:,.1f}", date.fromtimestamp(own.last_used), own.description)
        for own in caches
    ]
    if rows:
        _print_table(rows, ["images", "MB", "last used", "encoding"], "rrll")
