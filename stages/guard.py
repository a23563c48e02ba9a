"""What `plan` does for settings that did not come through `ddp configure`."""

from pathlib import Path

from ddp.backbone.local import find_weights
from ddp.experiments.editing import keep_out_of_git, watch
from ddp.experiments.watching import digest_stamps, users_places, watched_places, weights_places


def guard_places(pipeline: Path, data: str, stage: str, *backbone_names: str) -> str | None:
    """Keep the user's files out of Git, and have `stage` depend on any local weights.

    DVC sees a new dep only in its next run. Until then, the digest that is returned stands for the weights.
    """
    places = weights_places(*backbone_names)
    was_watching = places == watched_places(pipeline, stage)
    if all(Path(place).exists() for place in watched_places(pipeline, stage)) or places:  # a colleague may lack them
        watch(pipeline, stage, places)
    keep_out_of_git(users_places(pipeline, data))
    weights = [place for name in backbone_names for place in find_weights(name)]
    return digest_stamps(weights) if weights and not was_watching else None
