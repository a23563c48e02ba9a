"""Results as text on standard output."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ddp.backbone.spec import BackboneSpec
from ddp.base.files import cell
from ddp.decide.metrics import NAMES
from ddp.decide.scores import COLUMNS, Scores
from ddp.features.catalogue import Holding


def printable(text: str) -> str:
    """A name cannot break a row or steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def print_scores(batches: Iterable[Scores], kind: str, everything: bool) -> tuple[int, int]:
    """Returns how many images there were, and how many had no class present."""
    writer, images, empty, width = csv.writer(sys.stdout, lineterminator="\n"), 0, 0, len("image")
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
        images, empty = images + len(batch.images), empty + int((~batch.present.any(1)).sum())
    return images, empty


def print_evaluation(result: dict[str, Any]) -> None:
    rules = {
        name: part
        for name, part in {"prompts, PCD": result, "gated": result.get("gated", {})}.items()
        if "last" in part
    }
    rule, deciding = list(rules.items())[-1]
    width = max(map(len, [*rules, *deciding["classes"], f"class ({rule})"]))

    def row(name: str, values: Iterable[float | str | None]) -> None:
        cells = ("-" if value is None else value if isinstance(value, str) else f"{value:.1f}" for value in values)
        print(f"{printable(name):<{width}}", *(f"{text:>6}" for text in cells))

    row(f"{result['images']:,} images", NAMES)
    for name, part in rules.items():
        row(name, part["last"].values())
    if "prompted" in result:
        print(f"Screening left {result['prompted']:.1f}% of the pairs to the prompts.")
    print()
    row(f"class ({rule})", ("AP", "F1"))
    for name, figures in deciding["classes"].items():
        row(name, figures.values())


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
