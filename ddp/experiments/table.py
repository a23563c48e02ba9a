"""A grid's results as a table: the mean ± the standard deviation over seeds and class orders."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ddp import extensions
from ddp.base.errors import make_printable
from ddp.base.files import format_csv
from ddp.config import Config
from ddp.decide.experiment import PAPERS_RULE
from ddp.decide.metrics import round_figures
from ddp.experiments.grid import Cell
from ddp.experiments.running import Summary
from ddp.paper.published import PUBLISHED, SIZES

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
    split: str = ""

    def figures(self, heading: str) -> tuple[float | None, float | None]:
        """The mean, and the sample's standard deviation."""
        values = self.values.get(heading, [])
        return statistics.mean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None

    def texts(self) -> list[str]:
        shown = [" ± ".join(f"{value:.1f}" for value in self.figures(name) if value is not None) for name in HEADINGS]
        runs = "" if self.runs is None else str(self.runs)
        return [self.scenario, self.method, *(text or "–" for text in shown), self.split, runs]


def _is_the_papers(cell: Cell) -> bool:
    """The data and the protocol. The class order may differ."""
    data = cell.config.data
    scenario = cell.config.scenario
    totals = [train + held for _, train, held in SIZES.get(cell.data.benchmark or "", [])]
    all_images = data == Config().data.updated({"path": data.path, "tune_split": data.tune_split}) and len(
        cell.data.images
    ) in (0, *totals)
    return all_images and not scenario.disjoint and scenario.unlabelled != "keep"


def _list_published(cell: Cell) -> Iterator[Row]:
    for name, figures in PUBLISHED.get((cell.data.benchmark or "", cell.config.scenario.name), {}).items():
        values = {heading: [value] for heading, value in zip(HEADINGS, figures, strict=False)}
        yield Row(cell.scenario, f"{name}, published", None, values)


def _measure(cell: Cell, method: str, alone: bool, summaries: list[Summary]) -> Row:
    """A method that did not apply, such as one that needs a text tower, has no runs."""
    found = (summary if method == PAPERS_RULE else summary.get(method, {}) for summary in summaries)
    own = [figures for figures in found if "last" in figures]
    values = {heading: [figures[kind][name] for figures in own] for heading, (kind, name) in COLUMNS.items()}
    values[FORGETTING] = [figures["fixed_forgetting"] for figures in own]
    title = cell.config.title("rules" if method in extensions.list_modules("rules") else "methods", method)
    if cell.variant:
        title = cell.variant if alone else f"{cell.variant}: {title}"
    split = summaries[0]["split"] if own else ""
    if own and "chosen" in summaries[0]:
        split += f", chosen on {summaries[0]['chosen']['split']}"
    return Row(cell.scenario, title, len(own), values, split)


def build_rows(cells: Sequence[Cell], summaries: Sequence[Summary | None], methods: Sequence[str]) -> list[Row]:
    rows = []
    for scenario in dict.fromkeys(cell.scenario for cell in cells):
        variants = {cell.variant: cell for cell in cells if cell.scenario == scenario}
        for variant, own in variants.items():
            pairs = zip(cells, summaries, strict=True)
            row = scenario, variant
            done = [summary for cell, summary in pairs if summary and (cell.scenario, cell.variant) == row]
            rows += [_measure(own, method, len(methods) == 1, done) for method in methods]
        if papers := next(filter(_is_the_papers, variants.values()), None):
            rows += _list_published(papers)
    return rows


def _list_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    """A scenario is named in its first row only."""
    yield ["Scenario", "Method", *HEADINGS, "Split", "Runs"]
    for number, row in enumerate(rows):
        scenario, *rest = map(make_printable, row.texts())
        yield ["" if number and rows[number - 1].scenario == row.scenario else scenario, *rest]


def as_markdown(rows: Sequence[Row]) -> str:
    head, *body = (f"| {' | '.join(map(_escape_markdown, line))} |" for line in _list_lines(rows))
    return "\n".join([head, "|---|---|" + "--:|" * (len(HEADINGS) + 2), *body]) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]$&])", r"\\\1", text)


def as_latex(rows: Sequence[Row]) -> str:
    """For the booktabs package."""
    head, *body = ([text.translate(str.maketrans(LATEX)) for text in line] for line in _list_lines(rows))
    lines = [f"\\begin{{tabular}}{{ll{'r' * (len(HEADINGS) + 2)}}}", "\\toprule", " & ".join(head) + " \\\\"]
    for line in body:
        lines += ["\\midrule"] if line[0] else []
        lines.append(" & ".join(line) + " \\\\")
    return "\n".join([*lines, "\\bottomrule", "\\end{tabular}"]) + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    keys = [*(f"{kind}_{name}" for kind, name in COLUMNS.values()), "fixed_forgetting"]
    lines: list[list] = [["scenario", "method", "runs", *(key + suffix for key in keys for suffix in ("", "_std"))]]
    lines[0].append("split")
    for row in rows:
        figures = (round_figures(value) for name in HEADINGS for value in row.figures(name))
        lines.append([row.scenario, row.method, row.runs, *figures, row.split])
    return format_csv(lines)


FORMATS = {"markdown": as_markdown, "csv": as_csv, "latex": as_latex}
