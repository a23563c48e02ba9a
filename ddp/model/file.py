"""A model as the arrays and the header of a file. docs/formats.md describes them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays, add_prefix, take_prefix
from ddp.base.errors import DDPError
from ddp.config import Baselines, Config
from ddp.library.pictures import DIGEST_BYTES, KEY_BYTES, Picture
from ddp.methods.prompts.bank import Bank
from ddp.model.container import write_checked
from ddp.model.model import Model
from ddp.model.record import ClassRecord
from ddp.model.upgrade import NO_KEYS, Header

RECORD_HEADER = ("from_sums", "words", "coverage", "shift", "tag", "identity")


def _pack_keys(keys: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)


def _unpack_keys(array: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in array]


def _pack_record(record: ClassRecord) -> dict[str, Any]:
    arrays = {"keys": _pack_keys(record.answers), "answers": np.array(list(record.answers.values()), np.uint8)}
    arrays |= add_prefix("detector.", record.detector)
    if record.corrections:
        arrays["corrections"] = _pack_keys(sorted(record.corrections))
    if record.checks:
        arrays |= {"checks": _pack_keys(record.checks), "check_logits": np.array([*record.checks.values()], np.float32)}
    return arrays | {"presumed": _pack_keys(sorted(record.presumed)), "vector": record.vector, "found": record.found}


def _unpack_record(arrays: Arrays, header: Header) -> ClassRecord:
    return ClassRecord(
        answers=dict(zip(_unpack_keys(arrays["keys"]), map(bool, arrays["answers"]), strict=True)),
        presumed=frozenset(_unpack_keys(arrays["presumed"])),
        corrections=frozenset(_unpack_keys(arrays.get("corrections", NO_KEYS))),
        checks=dict(zip(_unpack_keys(arrays.get("checks", NO_KEYS)), arrays.get("check_logits", ()), strict=True)),
        vector=arrays.get("vector"),
        found=arrays.get("found"),
        detector=take_prefix("detector.", arrays),
        **header,
    )


def _pack_memory(model: Model) -> Arrays:
    keys = sorted(model.photos)
    pictures = [key + own.digest + own.sketch.tobytes() for key, own in sorted(model.pictures.items())]
    arrays = {
        "keys": _pack_keys(keys),
        "photos": np.array([model.photos[key] for key in keys], np.int8),
        "pictures": np.array([np.frombuffer(row, np.uint8) for row in pictures], np.uint8),
        "counted": _pack_keys(sorted(model.counted)),
        "trained": _pack_keys(sorted(model.trained)),
        "vocabulary": model.vocabulary,
    }
    for number, record in enumerate(model.records.values()):
        arrays |= add_prefix(f"{number}.", _pack_record(record))
    return {name: array for name, array in arrays.items() if array is not None}


def write_model(model: Model, path: Path) -> str:
    """Returns the file's checksum."""
    sections = {*Config.model_fields, model.config.train.loss} - {"runtime", *Baselines.model_fields}
    records = [[name, {key: getattr(own, key) for key in RECORD_HEADER}] for name, own in model.records.items()]
    header = {
        "method": "ddp",
        "identity": model.identity,
        "classes": model.classes,
        "former_classes": sorted(model.former_classes.difference(model.classes)),
        "tasks": model.tasks,
        "prompted": model.bank.tasks,
        "memory": {"classes": records, "general": model.general, "centre": model.centre},
        "backbone": model.backbone.model_dump(mode="json"),
        "partner": model.partner and model.partner.model_dump(mode="json"),
        "settings": model.config.model_dump(mode="json", include=sections),
        "decision": model.decision,
        "environment": model.environment,
    }
    arrays = model.bank.arrays | add_prefix("gate.", model.gate) | add_prefix("names.", model.names)
    return write_checked(path, arrays | add_prefix("memory.", _pack_memory(model)), header)


def unpack_model(arrays: Arrays, header: Header) -> Model:
    """From what `read_checked` gives."""
    if header["method"] != "ddp":
        raise DDPError(f"This needs a DDP model, and the file holds a {header['method'].upper()} model.")
    known = Config.with_sections(header["settings"]).model_fields  # a loss that is absent here takes its settings along
    config = Config.parse({name: section for name, section in header["settings"].items() if name in known})
    memory = take_prefix("memory.", arrays)
    records = dict.fromkeys(header["classes"], ClassRecord(from_sums=True))  # for a class that has only been learned
    for number, (name, own) in enumerate(header["memory"]["classes"]):
        records[name] = _unpack_record(take_prefix(f"{number}.", memory), own)
    pictures = (np.split(row, [KEY_BYTES, KEY_BYTES + DIGEST_BYTES]) for row in memory["pictures"])
    prompts = {name: array for name, array in arrays.items() if "." not in name}
    return Model(
        backbone=BackboneSpec.model_validate(header["backbone"]),
        config=config,
        partner=header["partner"] and BackboneSpec.model_validate(header["partner"]),
        identity=header["identity"] or header["checksum"][:8],
        records=records,
        former_classes=frozenset(header["former_classes"]),
        bank=Bank(header["prompted"], prompts, config.prompts.sharing),
        gate=take_prefix("gate.", arrays),
        names=take_prefix("names.", arrays),
        environment=header["environment"],
        trained=frozenset(_unpack_keys(memory["trained"])),
        photos=dict(zip(_unpack_keys(memory["keys"]), memory["photos"], strict=True)),
        pictures={key.tobytes(): Picture(sketch.view(np.int8), digest.tobytes()) for key, digest, sketch in pictures},
        counted=frozenset(_unpack_keys(memory["counted"])),
        general=header["memory"]["general"],
        vocabulary=memory.get("vocabulary"),
        centre=header["memory"]["centre"],
    )
