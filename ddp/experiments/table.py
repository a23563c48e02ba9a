"""A grid's results as a table: the mean ± the standard deviation over seeds and class orders."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ddp import extensions
from ddp.base.errors import printable
from ddp.base.files import cell as spreadsheet_text
from ddp.config import Config
from ddp.decide.experiment import PAPERS_RULE
from ddp.experiments.grid import Cell
from ddp.experiments.running import Summary
from ddp.figures.published import PUBLISHED, SIZES

COLUMNS = {f"{kind.capitalize()} {name}": (kind, name) for kind in ("last", "avg") for name in ("mAP", "CF1", "OF1")}
FORGETTING = "Forgetting"
HEADINGS = [*COLUMNS, FORGETTING]
LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {"±": "$\\pm$", "–": "--"}
LATEX |= {"\\": "\\textbackslash{}", "~": "\\textasciitilde{}", "^": "\\textasciicircum{}"}
LATEX |= {"<": "\\textless{}", ">": "\\textgreater{}", "|": "\\textbar{}", "[": "{[}", "*": "{*}"}


@dataclass(frozen=True)
class Row:
    scenario: str
    method: str
    runs: int | None  # None for a published row
    values: dict[str, list[float]]  # under each heading, of each run

    def figures(self, heading: str) -> tuple[float | None, float | None]:
        """The mean, and the sample's standard deviation."""
        values = self.values.get(heading, [])
        return statistics.mean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None

    def texts(self) -> list[str]:
        shown = [" ± ".join(f"{value:.1f}" for value in self.figures(name) if value is not None) for name in HEADINGS]
        return [
            self.scenario,
            self.method,
            *(text or "–" for text in shown),
            "" if self.runs is None else str(self.runs),
        ]


def _is_the_papers(cell: Cell) -> bool:
    """The data and the protocol. The class order may differ."""
    data = cell.config.data
    scenario = cell.config.scenario
    totals = [train + held for _, train, held in SIZES.get(cell.data.benchmark or "", [])]
    all_images = data == Config().data.updated({"path": data.path}) and len(cell.data.images) in (0, *totals)
    return all_images and not scenario.disjoint and scenario.unlabelled != "keep"


def _published(cell: Cell) -> Iterator[Row]:
    for name, figures in PUBLISHED.get((cell.data.benchmark or "", cell.config.scenario.name), {}).items():
        values = {heading: [value] for heading, value in zip(HEADINGS, figures, strict=False)}
        yield Row(cell.scenario, f"{name}, published", None, values)


def _measured(cell: Cell, method: str, alone: bool, summaries: list[Summary]) -> Row:
    """A method that did not apply, such as one that needs a text tower, has no runs."""
    own = summaries if method == PAPERS_RULE else [summary[method] for summary in summaries if method in summary]
    values = {heading: [figures[kind][name] for figures in own] for heading, (kind, name) in COLUMNS.items()}
    values[FORGETTING] = [figures["fixed_forgetting"] for figures in own]
    title = cell.config.title("rules" if method in extensions.listed("rules") else "methods", method)
    if cell.variant:
        title = cell.variant if alone else f"{cell.variant}: {title}"
    return Row(cell.scenario, title, len(own), values)


def rows_of(cells: Sequence[Cell], summaries: Sequence[Summary | None], methods: Sequence[str]) -> list[Row]:
    rows = []
    for scenario in dict.fromkeys(cell.scenario for cell in cells):
        variants = {cell.variant: cell for cell in cells if cell.scenario == scenario}
        for variant, own in variants.items():
            pairs = zip(cells, summaries, strict=True)
            done = [
                summary for cell, summary in pairs if summary and (cell.scenario, cell.variant) == (scenario, variant)
            ]
            rows += [_measured(own, method, len(methods) == 1, done) for method in methods]
        if papers := next(filter(_is_the_papers, variants.values()), None):
            rows += _published(papers)
    return rows


def _lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    """A scenario is named in its first row only."""
    yield ["Scenario", "Method", *HEADINGS, "Runs"]
    for number, row in enumerate(rows):
        scenario, *rest = map(printable, row.texts())
        yield ["" if number and rows[number - 1].scenario == row.scenario else scenario, *rest]


def markdown(rows: Sequence[Row]) -> str:
    head, *body = (f"| {' | '.join(map(_as_markdown, line))} |" for line in _lines(rows))
    return "\n".join([head, "|---|---|" + "--:|" * (len(HEADINGS) + 1), *body]) + "\n"


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]$&])", r"\\\1", text)


def latex(rows: Sequence[Row]) -> str:
    """For the booktabs package."""
    head, *body = ([text.translate(str.maketrans(LATEX)) for text in line] for line in _lines(rows))
    lines = [f"\\begin{{tabular}}{{ll{'r' * (len(HEADINGS) + 1)}}}", "\\toprule", " & ".join(head) + " \\\\"]
    for line in body:
        lines += ["\\midrule"] if line[0] else []
        lines.append(" & ".join(line) + " \\\\")
    return "\n".join([*lines, "\\bottomrule", "\\end{tabular}"]) + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    keys = [*(f"{kind}_{name}" for kind, name in COLUMNS.values()), "fixed_forgetting"]
    writer.writerow(["scenario", "method", "runs", *(key + suffix for key in keys for suffix in ("", "_std"))])
    for row in rows:
        figures = (value if value is None else round(value, 4) for name in HEADINGS for value in row.figures(name))
        writer.writerow([spreadsheet_text(row.scenario), spreadsheet_text(row.method), row.runs, *figures])
    return text.getvalue()


FORMATS = {"markdown": markdown, "csv": as_csv, "latex": latex}
