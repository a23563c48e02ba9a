"""`ddp configure`: rewrite params.yaml and dvc.yaml. ruamel does that, since PyYAML would drop their comments."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from ddp.base.errors import DDPError
from ddp.base.files import read_text, write_bytes
from ddp.base.settings import parse_assignments
from ddp.base.yaml_text import MAX_BYTES, read_yaml
from ddp.config import Config
from ddp.experiments.settings import configured
from ddp.readers.watching import OWN_DEPS, further_places, watched_places


def configure(
    file: Path, data: str | None, scenario: str | None, backbone: str | None, recipe: str | None, assignments: list[str]
) -> Config:
    if not file.is_file():
        raise DDPError(f"There is no {file} here. `ddp configure` runs in a checkout of the project.")
    config, found = configured(read_yaml(file), data, scenario, backbone, recipe, parse_assignments(assignments))
    if found and (pipeline := file.with_name("dvc.yaml")).is_file():
        _write_places(pipeline, further_places(Path(config.data.path), found.images))
    _write_settings(file, config)
    return config


def _load(file: Path) -> Any:
    return YAML().load(read_text(file, MAX_BYTES))


def _save(file: Path, document: Any) -> None:
    yaml = YAML()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    text = io.StringIO()
    yaml.dump(document, text)
    write_bytes(file, text.getvalue().encode())


def _write_places(pipeline: Path, places: list[str]) -> None:
    """Make them the further deps of the stage `download`."""
    if places != watched_places(pipeline):
        document = _load(pipeline)
        document["stages"]["download"]["deps"][:] = [*OWN_DEPS, *places]
        _save(pipeline, document)


def _write_settings(file: Path, config: Config) -> None:
    document = _load(file)
    for section, values in config.model_dump(exclude={"teaching"}).items():  # which the pipeline never reads
        for key, value in values.items():
            if document.setdefault(section, {}).get(key, ...) != value:
                if isinstance(value, dict | list):  # on one line, which keeps the comment beside it
                    value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
                    value.fa.set_flow_style()
                document[section][key] = value
    _save(file, document)
