"""Rewriting the project's own files. ruamel does that for YAML, since PyYAML would drop the comments."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from ddp.base.files import read_text, write_bytes
from ddp.base.yaml_text import MAX_BYTES
from ddp.config import Config
from ddp.experiments.watching import OWN_DEPS, portable, watched_places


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


def write_settings(file: Path, config: Config) -> None:
    document = _load(file)
    for section, values in config.model_dump(exclude={"teaching"}).items():  # which the pipeline never reads
        for key, value in values.items():
            if document.setdefault(section, {}).get(key, ...) != value:
                if isinstance(value, dict | list):  # on one line, which keeps the comment beside it
                    value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
                    value.fa.set_flow_style()
                document[section][key] = value
    _save(file, document)


def watch(pipeline: Path, stage: str, places: list[str]) -> None:
    """Make them the stage's further deps."""
    if places != watched_places(pipeline, stage):
        document = _load(pipeline)
        deps = document["stages"][stage]["deps"]
        deps[:] = [*(dep for dep in deps if dep.startswith(OWN_DEPS)), *places]
        _save(pipeline, document)


def keep_out_of_git(places: Iterable[str]) -> None:
    """DVC commits every dep of an experiment that lies in the project, unless Git ignores it."""
    file = Path(".gitignore")
    text = read_text(file) if file.exists() else ""
    paths = [Path(portable(Path(place.replace("\\${", "${")))) for place in places]
    inside = [path.as_posix() for path in paths if path.parts and not path.is_absolute()]
    lines = ["/" + re.sub(r"([\\*?\[]| $)", r"\\\1", path) for path in dict.fromkeys(inside)]
    if missing := [line for line in lines if line not in text.splitlines()]:
        write_bytes(file, "\n".join([*text.splitlines(), *missing, ""]).encode())
