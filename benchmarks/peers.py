"""Indexing beside `transformers` and ONNX Runtime, with the same weights, photographs and threads.

python -m benchmarks.peers PHOTOGRAPHS [--count 32]
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoImageProcessor, AutoModel

import ddp
from benchmarks.large import camera_sized
from benchmarks.timing import hardware, in_turns
from ddp.backbone.naming import resolve_alias
from ddp.features import catalogue
from ddp.readers.walk import find_images
from ddp.tagger.tagger import Tagger

BACKBONES = ("siglip2-b", "dinov2-s")
BATCH = 8
Index = Callable[[Sequence[Path]], object]


class Pooled(nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        model = AutoModel.from_pretrained(repository)
        self.tower = getattr(model, "vision_model", model)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.tower(pixel_values=pixels).pooler_output


def with_transformers(model: Pooled, repository: str) -> Index:
    processor = AutoImageProcessor.from_pretrained(repository)

    @torch.no_grad()
    def index(paths: Sequence[Path]) -> None:
        for start in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            model(processor(images=images, return_tensors="pt")["pixel_values"])

    return index


def with_onnx_runtime(model: Pooled, tagger: Tagger, folder: Path) -> Index:
    """As a photo server with a worker for each core: each decodes a photograph, and runs the model on it."""
    spec = tagger.backbone.spec
    size = spec.image_size
    torch.onnx.export(model, (torch.zeros(1, 3, size, size),), folder / "peer.onnx", input_names=["x"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "peer.onnx", options)

    def one(path: Path) -> object:
        image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
        pixels = (np.asarray(image) / 255 - spec.mean) / spec.std
        return session.run(None, {"x": pixels.astype(np.float32).transpose(2, 0, 1)[None]})

    def index(paths: Sequence[Path]) -> None:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(one, paths))

    return index


def with_ddp(tagger: Tagger) -> Index:
    """All that `ddp index` does once it has started: hashing, regions and writing to an empty store too."""

    def index(paths: Sequence[Path]) -> None:
        catalogue.clear()
        library = tagger.open_library(paths)
        assert library.encoded == len(paths), "The photographs must all be different."

    return index


def compare(backbone: str, photographs: dict[str, list[Path]], folder: Path) -> None:
    repository = resolve_alias(backbone).source
    model = Pooled(repository).eval()
    tagger = ddp.create(backbone)
    peers = {"transformers": with_transformers(model, repository), "onnx": with_onnx_runtime(model, tagger, folder)}
    ours = {"fp32": with_ddp(ddp.create(backbone, settings={"runtime.precision": "fp32"})), "ddp": with_ddp(tagger)}
    indexes = peers | ours
    for kind, paths in photographs.items():
        for index in indexes.values():
            index(paths[:2])
        works = {name: partial(index, paths) for name, index in indexes.items()}
        timings = in_turns(works, torch.device("cpu"), repeats=3, warm_up=0)
        each = {name: 1000 * timing.seconds / len(paths) for name, timing in timings.items()}
        speed = min(each[name] for name in peers) / each["ddp"]
        cells = [f"`{backbone}`", kind, *(f"{value:.0f}" for value in each.values()), f"{speed:.1f}×"]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of small JPEGs")
    parser.add_argument("--count", type=int, default=32)
    arguments = parser.parse_args()
    small = list(find_images(arguments.photographs))[: arguments.count]
    print(hardware(ddp.create().runtime), f"ONNX Runtime {onnxruntime.__version__}; ms a photograph", sep=", ")
    print("| Backbone | JPEGs | `transformers` | ONNX Runtime | ddp, fp32 | ddp | Against the faster peer |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["DDP_CACHE"] = str(folder / "store")
        photographs = {"12 megapixels": camera_sized(small, folder / "large"), "small": small}
        for backbone in BACKBONES:
            compare(backbone, photographs, folder)


if __name__ == "__main__":
    main()
