"""The files of a model in the format of `transformers`, in a folder or on the Hugging Face hub."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ddp.backbone.checkpoint import unreachable, unsupported
from ddp.backbone.spec import BackboneSpec
from ddp.base.errors import DDPError

log = logging.getLogger(__name__)

WEIGHTS = "model.safetensors"
SHARDS = "model.safetensors.index.json"


def _fetch(repository: str, file: str, revision: str | None) -> Path:
    """A file that is cached costs no request."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file, revision=revision)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file, revision=revision))


@dataclass(frozen=True)
class Repository:
    name: str  # as the user gave it
    place: str  # a folder, or a name on the hub with perhaps @REVISION
    saved: Sequence[BackboneSpec] = ()  # what a model file was made with
    usual: str | None = None  # the revision to take where `place` names none

    def file(self, file: str) -> Path:
        if Path(self.place).is_dir():
            path = Path(self.place, file)
            if not path.is_file():
                raise unreachable(self.name, str(path), FileNotFoundError("no such file"))
            return path
        from huggingface_hub.errors import HfHubHTTPError

        repository, _, revision = self.place.partition("@")
        try:
            try:
                return _fetch(repository, file, revision or self.usual)
            except HfHubHTTPError as error:
                if revision or not self.usual or error.response.status_code not in (403, 404):
                    raise
            path = _fetch(repository, file, None)
            log.warning("This hub lacks the revision of %s that ddp is measured on, so its newest is used.", self.name)
            return path
        except Exception as error:  # the hub's client passes on those of its HTTP library
            tried = f"a folder of that name, then {self.place}/{file} on huggingface.co"
            raise unreachable(self.name, tried, error) from None

    def json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.file(file).read_bytes()))
        except (ValueError, TypeError) as error:
            raise unreachable(self.name, f"its {file}, which is damaged", error) from None

    def _weight_files(self) -> list[Path]:
        try:
            return [self.file(WEIGHTS)]
        except DDPError as error:
            try:
                shards = self.json(SHARDS)["weight_map"]
            except DDPError:
                raise error from None
        return [self.file(shard) for shard in sorted(set(shards.values()))]

    def tensors(self, prefixes: tuple[str, ...] = ("",)) -> dict[str, Tensor]:
        """Those whose names start with one of `prefixes`, in fp32."""
        found: dict[str, Tensor] = {}
        for path in self._weight_files():
            try:
                with safe_open(path, "pt") as file:
                    found |= {key: file.get_tensor(key).float() for key in file.keys() if key.startswith(prefixes)}  # noqa: SIM118
            except SafetensorError as error:
                raise unreachable(self.name, f"its {path.name}, which is damaged", error) from None
        return found

    def normalisation(self) -> tuple[list[float], list[float]]:
        """The mean and the spread of its preprocessing, for values from 0 to 1. Resizing is each method's own."""
        given = self.json("preprocessor_config.json")
        for spec in self.saved:  # models of format 1 took these two values as they stand, and keep their scores
            if (given.get("image_mean"), given.get("image_std")) == (list(spec.mean), list(spec.std)):
                return list(spec.mean), list(spec.std)
        odd = [key for key in ("do_flip_channel_order", "rescale_offset", "do_pad") if given.get(key)]
        if odd:
            raise unsupported(self.name, f"its preprocessor_config.json sets {odd[0]}")
        factor = 255 * given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 255
        parts = (given.get("image_mean"), given.get("image_std")) if given.get("do_normalize", True) else (0, 1)
        try:
            mean, std = (np.broadcast_to(np.array(part, float), 3) / round(factor, 6) for part in parts)
        except (TypeError, ValueError):
            mean = std = np.full(3, np.nan)
        if not (np.isfinite(mean).all() and (std > 0).all()):
            raise unsupported(self.name, "its preprocessor_config.json gives no image_mean and image_std for RGB")
        return mean.tolist(), std.tolist()
