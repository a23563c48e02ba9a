"""Results as text on standard output."""

import csv
import io
import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ddp.backbone.spec import BackboneSpec
from ddp.base.errors import printable
from ddp.base.files import cell
from ddp.decide.scores import COLUMNS, Scores
from ddp.features.catalogue import Holding


def print_scores(batches: Iterable[Scores], kind: str, everything: bool) -> tuple[int, int]:
    """Returns how many images there were, and how many had no class present."""
    if kind != "table" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # for programs, whatever the console
    writer = csv.writer(sys.stdout, lineterminator="\n")
    images = 0
    empty = 0
    width = len("image")
    if kind == "csv":
        writer.writerow(COLUMNS)
    for batch in batches:
        width = max(width, *map(len, batch.images))
        line = f"{{:<{width}}}  {{:<{max(map(len, ['class', *batch.classes]))}}}  {{:>7}}  {{:>5}}  {{}}"
        if kind == "table" and not images:
            print(line.format(*COLUMNS))
        for image, name, margin, score, present in batch.rows(everything):
            values = (image, name, None if margin is None else round(margin, 5), round(score, 6), present)
            if kind == "csv":
                writer.writerow(map(cell, values))
            elif kind == "jsonl":
                print(json.dumps(dict(zip(COLUMNS, values, strict=True))))
            else:
                shown = "" if margin is None else f"{margin:.2f}"
                print(line.format(printable(image), printable(name), shown, f"{score:.3f}", "yes" if present else "no"))
        sys.stdout.flush()
        images += len(batch.images)
        empty += int((~batch.present.any(1)).sum())
    return images, empty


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
