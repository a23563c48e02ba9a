"""A model and its classes in words, for `ddp info`, `ddp teach` and the review page."""

from ddp.model.model import Model
from ddp.sidecars.fields import spell_tag


def describe_model(model: Model) -> dict[str, str]:
    decision = model.decision
    rule = "gated score" if decision["rule"] == "gated" else f"PCD score at τ = {decision['tau']:g}"
    lines = {"decision": f"{rule} above {decision['threshold']:g}", "classes": str(len(model.classes))}
    lines |= {f"task {number}": ", ".join(task) for number, task in enumerate(model.tasks, 1)}
    if model.partner:
        lines["partner"] = f"{model.partner.name} at {model.partner.image_size} pixels"
    if model.config.backbone.regions:
        lines["regions"] = f"{model.config.backbone.regions} an image"
    if model.config.backbone.tiles:
        lines["detail"] = "it sees tiles beside the whole picture"
    if model.names:
        lines["names"] = "vote beside the gate"
    if model.gate:
        lines["background"] = f"sums over {model.gate['images'] - model.general:,.0f} images"
    if model.general:
        lines["background"] += f", and a general one that counts as {model.general:,g}"
    if model.photos:
        lines["examples"] = f"the features of {len(model.photos):,} photographs"
    for section in ("prompts", "train", "pcd", "gate"):
        lines[section] = " ".join(f"{key}={value}" for key, value in getattr(model.config, section))
    if model.environment:
        lines["learned on"] = " ".join(f"{key}={value}" for key, value in model.environment.items())
    return lines


def describe_class(model: Model, name: str) -> str:
    record = model.records[name]
    parts = []
    if record.from_sums and model.gate:
        parts.append(f"sums over {model.count_positives(name):,.0f} positives")
    if record.words is not None:
        is_overruled = record.detector and not record.detector["word_weight"]
        parts.append(f"the words {record.words!r}" + (", which its examples overrule" if is_overruled else ""))
    if record.answers:
        examples = sum(record.answers.values())
        parts.append(f"{examples:,} yes and {len(record.answers) - examples:,} no")
    if record.found is not None:
        parts.append("a library")
    if record.shift:
        parts.append(f"threshold moved by {record.shift:+.2g}")
    if record.tag:
        parts.append(f"written as {spell_tag(record.tag)}")
    return "; ".join(parts) or "prompts alone"
