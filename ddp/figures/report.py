"""One self-contained page about an experiment."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from ddp.backbone.local import mask_name
from ddp.backbone.spec import BackboneSpec
from ddp.config import Baselines, Config
from ddp.data.index import Index
from ddp.decide.experiment import Experiment
from ddp.decide.metrics import describe_overlap, round_figures
from ddp.figures import curves
from ddp.figures.canvas import as_data_uri
from ddp.paper.published import PUBLISHED, SIZES
from ddp.sections import PAPERS_TRAINING

PAPERS_BACKBONES = ("clip-b16", "ViT-B-16-quickgelu:openai")


def _is_whole_benchmark(index: Index) -> bool:
    sizes = len(index.images.classes), index.train_count, len(index.eval_rows)
    return sizes in SIZES.get(index.images.benchmark or "", [])


def list_departures(config: Config, backbone: BackboneSpec, index: Index) -> list[str]:
    """How the experiment differs from the paper's."""
    notes = []
    paper = Config(train=PAPERS_TRAINING)
    if backbone.name not in PAPERS_BACKBONES or "+" in config.backbone.name or backbone.image_size != 224:
        name = mask_name(config.backbone.name)
        notes.append(f"The backbone is {name} at {backbone.image_size} pixels, not CLIP ViT-B/16 at 224.")

    def changed(*sections: str) -> str:
        pairs = [(section, key, value) for section in sections for key, value in getattr(config, section)]
        free = ("seed", "base", "increment", "tasks")
        differing = [(s, key, value) for s, key, value in pairs if value != getattr(getattr(paper, s), key)]
        return ", ".join(f"{section}.{key}={value}" for section, key, value in differing if key not in free)

    if config.prompts.enabled and (recipe := changed("prompts", "train")):
        notes.append(f"The recipe is not the paper's: {recipe}.")
    if protocol := changed("scenario"):
        notes.append(f"The protocol is not the paper's: {protocol}.")
    if not _is_whole_benchmark(index):
        notes.append("The images and classes are not the whole of VOC 2007 or COCO 2014 as the paper splits them.")
    return notes


def render(
    experiment: Experiment,
    swept: Experiment,
    backbone: BackboneSpec,
    index: Index,
    visuals: dict[str, Any],
    environments: list[dict[str, Any]],
) -> str:
    config = experiment.config
    benchmark = index.images.benchmark or ""
    plots = {"over_tasks": curves.draw_metrics(experiment), "ap_matrices": curves.draw_ap_matrices(experiment)}
    if experiment.has_prompts:
        plots |= {"confidences": curves.draw_confidences(experiment), "pcd_sweep": curves.draw_sweep(swept)}
    without_columns = ("plain", "gate", *Baselines.model_fields) if experiment.has_prompts else ()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda value: "–" if value is None else f"{value:.1f}"
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        title=f"{config.scenario.name} on {Path(config.data.path).name}",
        config=config,
        backbone=backbone,
        backbone_name=mask_name(config.backbone.name),
        overlap=index.overlap and describe_overlap(index.overlap, len(index.eval_rows)),
        index=index,
        notes=list_departures(config, backbone, index),
        rows=[(result.title, result.summary()) for result in experiment.results.values()],
        split=experiment.split,
        chosen_on=swept is not experiment and swept.split,
        # The columns of DDP, the gated score and whatever has been added. Beside them, the baselines' would not fit.
        columns=[result for name, result in experiment.results.items() if name not in without_columns],
        published=PUBLISHED.get((benchmark, config.scenario.name), {}) if _is_whole_benchmark(index) else {},
        classes=list(map(round_figures, experiment.per_class())),
        plots={name: as_data_uri(content) for name, content in plots.items()},
        environments=environments,
        visuals=visuals,
    )
