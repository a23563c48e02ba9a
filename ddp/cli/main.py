"""The `ddp` command. Each command imports what it needs when it runs, so that --help and info are quick."""

from pathlib import Path
from typing import Annotated

import typer

from ddp.base.errors import reporting

app = typer.Typer(
    help="Teach an image tagger new classes, task after task, without old images and without forgetting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Assignments = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=3.")]
BackboneName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="clip-b16, dinov2-s, MODEL:TAG, hf-hub:…, local-dir:…, or a DINOv2 or ViT repository."
    ),
]
Recipe = Annotated[str | None, typer.Option(metavar="paper|fast", help="Sets the prompts and train sections.")]


@app.callback()
def commands() -> None:
    pass


@app.command()
def configure(
    settings: Assignments = None,
    data: Annotated[
        str | None, typer.Option(metavar="demo|voc2007|coco2014|PATH", help="Resets the data section.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="Bx-Cy", help="x classes first, then y at a time.")] = None,
    backbone: BackboneName = None,
    recipe: Recipe = None,
) -> None:
    """Rewrite params.yaml for the pipeline. What is not named keeps its value."""
    from ddp.cli.configure import configure

    config = configure(Path("params.yaml"), data, scenario, backbone, recipe, settings or [])
    typer.echo(
        f"{config.data.path}, {config.scenario.name} in {len(config.scenario.tasks)} tasks, on {config.backbone.name}, "
        f"with τ_max = {config.pcd.tau_max:g} and γ = {config.pcd.gamma:g}. Next: dvc repro"
    )


def main() -> None:
    with reporting():
        app(prog_name="ddp")
