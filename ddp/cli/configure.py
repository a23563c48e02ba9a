"""`ddp configure`: rewrite params.yaml, keeping its comments."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from ddp.base.errors import DDPError
from ddp.base.files import write_bytes
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import read_yaml
from ddp.config import Config
from ddp.experiments.settings import configured
from ddp.readers.watching import further_places, watch


def configure(
    file: Path, data: str | None, scenario: str | None, backbone: str | None, recipe: str | None, assignments: list[str]
) -> Config:
    if not file.is_file():
        raise DDPError(f"There is no {file} here. `ddp configure` runs in a checkout of the project.")
    config, found = configured(read_yaml(file), data, scenario, backbone, recipe, parse_assignments(assignments))
    if found and (pipeline := file.with_name("dvc.yaml")).is_file():
        watch(pipeline, further_places(Path(config.data.path), found.images))
    write_bytes(file, _rewritten(read_yaml(file, "rt"), config))
    return config


def _rewritten(document: Any, config: Config) -> bytes:
    yaml = YAML()
    text = io.StringIO()
    yaml.width = 4096
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    for section, values in config.model_dump(exclude={"teaching"}).items():  # which the pipeline never reads
        for key, value in values.items():
            if document.setdefault(section, {}).get(key, ...) != value:
                if isinstance(value, dict | list):  # on one line, which keeps the comment beside it
                    value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
                    value.fa.set_flow_style()
                document[section][key] = value
    yaml.dump(document, text)
    return text.getvalue().encode()
