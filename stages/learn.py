"""Add one task to each method that is on, beside DDP's prompts and the gate. If none is, this loads no torch."""

from ddp import extensions
from ddp.base.files import digest_inputs
from ddp.experiments import layout
from stages.kept import run_method


def is_possible(name: str) -> bool:
    """It may need a text tower, or be off by a default that params.yaml lacks."""
    lacks_text = getattr(extensions.load("methods", name), "NEEDS_TEXT", False) and not layout.read_backbone().text
    return not lacks_text and getattr(layout.read_extension("methods", name), "enabled", True)


def main(task: str, previous: str) -> None:
    output = layout.clear_folder(layout.LEARNED / task)
    plans = {name: plan for name, plan in layout.read_plan("learn")["methods"].items() if is_possible(name)}
    shared = plans and digest_inputs(layout.TRAINING, layout.BACKBONE, layout.PARTNER)
    for name, plan in plans.items():
        run_method("learn", name, [shared, plan, layout.LEARNED / previous / name], output, task, previous)
