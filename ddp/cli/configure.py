"""`ddp configure`: rewrite params.yaml, and tell DVC and Git where the user's data and weights lie."""

from pathlib import Path

from ddp.base.errors import DDPError
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.experiments.editing import keep_out_of_git, watch, write_settings
from ddp.experiments.settings import configured
from ddp.experiments.watching import further_places, users_places, weights_places


def configure(
    file: Path, data: str | None, scenario: str | None, backbone: str | None, recipe: str | None, assignments: list[str]
) -> Config:
    if not file.is_file():
        raise DDPError(f"There is no {file} here. `ddp configure` runs in a checkout of the project.")
    config, found = configured(read_yaml(file), data, scenario, backbone, recipe, parse_assignments(assignments))
    if (pipeline := file.with_name("dvc.yaml")).is_file():
        if found:
            watch(pipeline, "download", further_places(Path(config.data.path), found.images))
        watch(pipeline, "backbone", weights_places(config.backbone.name))
        keep_out_of_git(users_places(pipeline, config.data.path))
    write_settings(file, config)
    return config
