"""The `ddp` command. Each command imports what it needs when it runs, so that --help and info are quick."""

import atexit
import gc
import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import ddp
from ddp.base.errors import DDPError, reporting
from ddp.cli import options, tagging, teaching
from ddp.cli.options import open_library, open_model, parse_settings

app = typer.Typer(
    help="Teach an image tagger new classes, task after task, without old images and without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(teaching.app)
app.add_typer(tagging.app)


@app.callback(invoke_without_command=True)
def show_version(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        typer.echo(f"ddp {ddp.__version__}")
        raise typer.Exit


@app.command()
def configure(
    settings: options.Assignments = None,
    data: Annotated[
        str | None, typer.Option(metavar="demo|voc2007|coco2014|PATH", help="Resets the data section.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="Bx-Cy", help="x classes first, then y at a time.")] = None,
    backbone: options.BackboneName = None,
    recipe: options.Recipe = None,
) -> None:
    """Rewrite params.yaml for the pipeline. An option also resets the settings that follow from it."""
    from ddp.experiments.settings import configure

    config = configure(Path("params.yaml"), data, scenario, backbone, recipe, settings or [])
    typer.echo(
        f"{config.data.path}, {config.scenario.name} in {len(config.scenario.tasks)} tasks, on {config.backbone.name}, "
        f"with τ_max = {config.pcd.tau_max:g} and γ = {config.pcd.gamma:g}. Next: dvc repro"
    )


@app.command()
def progress(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="The checkout in which it runs.")] = Path(),
) -> None:
    """Show the figures of each task that the pipeline has scored so far, also while it runs."""
    from ddp.cli.output import print_tasks
    from ddp.experiments.progress import read_progress

    print_tasks(*read_progress(folder))


@app.command()
def compare(
    grid: Annotated[Path, typer.Argument(metavar="GRID.yaml", help="Such as grids/paper-voc.yaml.")],
    format: Annotated[Literal["markdown", "csv", "latex"], typer.Option()] = "markdown",
    data: Annotated[str | None, typer.Option(metavar="NAME|PATH", help="In place of the grid's.")] = None,
    backbone: options.BackboneName = None,
    no_run: Annotated[bool, typer.Option("--no-run", help="Print what has finished, and run nothing.")] = False,
    cell: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only the Nth experiment, from 0.")] = None,
    ray: options.Ray = None,
    overrides: options.Overrides = None,
) -> None:
    """Run a grid of DVC experiments, and print their table. A failed one makes the exit status 1."""
    from ddp.experiments.grid import Grid
    from ddp.experiments.running import Project
    from ddp.experiments.table import FORMATS, build_rows

    project = Project()
    named = {"data": data, "backbone": backbone}
    chosen = Grid.read(grid).updated({key: value for key, value in named.items() if value})
    if data and any(own.data for own in chosen.scenarios):
        raise DDPError(f"--data cannot replace the data that the scenarios of {grid} name. Change it there.")
    cells = list(chosen.cells(project.params, parse_settings(overrides)))
    if cell is not None:
        if cell >= len(cells):
            raise DDPError(f"There is no --cell {cell}: {grid} has the experiments 0 to {len(cells) - 1}.")
        cells = [cells[cell]]
    if ray is not None and not no_run:
        from ddp.cluster.grids import run_cells

        with options.join_cluster(ray):
            run_cells(project, cells)
    summaries = project.results(cells, run=ray is None and not no_run)
    rows = build_rows(cells, summaries, chosen.methods)
    typer.echo(FORMATS[format](rows), nl=False)
    if any(row.runs is None for row in rows):
        typer.echo("The published rows are the DDP paper's, on its backbones and with the classes sorted.", err=True)
    pairs = zip(cells, summaries, strict=True)
    overlaps = {cell.scenario: summary["overlap"] for cell, summary in pairs if summary and "overlap" in summary}
    for title, count in overlaps.items():
        typer.echo(f"{title}: {count:,} evaluation images are also training images, so its figures flatter.", err=True)
    if missing := summaries.count(None):
        raise DDPError(f"{missing} of {len(cells)} experiments have no result. `ddp compare` runs only those again.")
    if idle := dict.fromkeys(row.method for row in rows if row.runs == 0):
        typer.echo(f"Off in these settings, or in need of a text tower: {', '.join(idle)}.", err=True)


@app.command()
def learn(
    model: options.Model,
    data: options.Data,
    settings: options.Assignments = None,
    classes: Annotated[str | None, typer.Option(metavar="a,b", help="Learn only these of the data's classes.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Learn anew the classes that the model already has.")
    ] = False,
    add: Annotated[bool, typer.Option("--add", help="Improve the classes that the model already has.")] = False,
    library: options.LibraryFolder = None,
    exclude: options.Exclude = None,
    backbone: options.BackboneName = None,
    recipe: options.Recipe = None,
    detail: options.Detail = False,
) -> None:
    """Create MODEL (by default `fast` on dinov2-s), or add DATA's new classes to it."""
    from ddp.model.history import lock

    values = parse_settings(settings, detail)
    selection = {key: values.pop(key) for key in list(values) if key.startswith("data.")}
    with lock(model):
        tagger = open_model(model, backbone, "dinov2-s", recipe, values)
        chosen = None if classes is None else classes.split(",")
        tagger.learn(data, chosen, replace, selection, add, open_library(tagger, library, exclude)).save(model)
    typer.echo(f"Saved {model}. Classes: {len(tagger.classes)}. Tasks: {len(tagger.tasks)}.", err=True)


@app.command()
def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, laid out like metrics/summary.json.")] = False,
    single: Annotated[
        bool, typer.Option("--single", help="Pick one class for each image: accuracy and a confusion table.")
    ] = False,
    screen: options.Screen = False,
    overrides: options.Overrides = None,
) -> None:
    """Show how well MODEL tags DATA's test split, or else its val split, or else all of it."""
    from ddp.cli.output import print_confusion, print_evaluation
    from ddp.decide.metrics import describe_overlap
    from ddp.tagger.evaluation import evaluate

    values = parse_settings(overrides)
    selection = {key: values.pop(key) for key in list(values) if key.startswith(("data.", "scenario."))}
    result = evaluate(ddp.load(model, values), data, selection, screen, single)
    if as_json:
        print(json.dumps(result, indent=2))
    elif single:
        print_confusion(result["single"], result["split"])
    else:
        print_evaluation(result)
    if result["overlap"]:
        typer.echo(describe_overlap(result["overlap"], result["images"]), err=as_json)


@app.command()
def explain(
    model: options.Model,
    image: Annotated[Path, typer.Argument(metavar="IMAGE")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PICTURE", help="PNG, JPEG, WebP, SVG or PDF.")],
    overrides: options.Overrides = None,
) -> None:
    """Draw IMAGE with an activation map and the score of each present class."""
    from ddp.tagger.explain import explain

    _check_output(output, model, image)
    explain(ddp.load(model, parse_settings(overrides)).predictor, image, output)
    typer.echo(f"Wrote {output}.", err=True)


@app.command()
def info(model: options.Model) -> None:
    """Show MODEL's classes with their evidence, its tasks, backbone and settings."""
    from ddp.cli.output import print_info
    from ddp.model.container import read_checked
    from ddp.model.description import describe_class, describe_model
    from ddp.model.dpc import DpcModel
    from ddp.model.file import unpack_model

    arrays, header = read_checked(model)
    if header["method"] == "dpc":
        print_info(header, DpcModel.unpack(arrays, header).describe())
    else:
        state = unpack_model(arrays, header)
        print_info(header, describe_model(state), {name: describe_class(state, name) for name in state.classes})


@app.command()
def export(
    model: options.Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The file to write. It is required.")
    ],
    overrides: options.Overrides = None,
) -> None:
    """Write one ONNX file, from pixels to scores. Needs the extra `onnx`."""
    from ddp.tagger.export import export

    _check_output(output, model)
    on_cpu = {"runtime.device": "cpu", "runtime.precision": "fp32"}
    export(ddp.load(model, parse_settings(overrides) | on_cpu).predictor, output)
    typer.echo(f"Wrote {output}.", err=True)


@app.command()
def cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the features that have not been used for 30 days.")
    ] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Remove all features.")] = False,
) -> None:
    """Show the feature store, which lies in DDP_CACHE or in your cache folder."""
    from ddp.cli.output import print_caches
    from ddp.features import catalogue
    from ddp.features.store import locate_store

    if prune or clear:
        before = sum(cache.size for cache in catalogue.list_caches())
        (catalogue.clear if clear else catalogue.prune)()
        freed = before - sum(cache.size for cache in catalogue.list_caches())
        typer.echo(f"Freed {freed / 1e6:,.1f} MB.", err=True)
    print_caches(locate_store(), catalogue.list_caches())


def _check_output(output: Path, *inputs: Path) -> None:
    if output.resolve() in [path.resolve() for path in inputs]:
        raise DDPError(f"{output} is an input, and would be overwritten. Choose another --output.")


def main() -> None:
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)  # a large folder's paths would start full collections again and again
    atexit.register(gc.freeze)  # or Python would collect all of torch's objects before it ends
    with reporting():
        app(prog_name="ddp")
