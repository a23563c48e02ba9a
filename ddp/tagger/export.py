"""One ONNX file, from pixels to scores."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ddp.base.errors import DDPError
from ddp.base.files import resolve_target, write_bytes
from ddp.features.encoder import Features
from ddp.features.extractor import make_partner_encoder
from ddp.features.tiles import cut_views
from ddp.tagger.predictor import Predictor

MAX_BYTES = 2**31  # ONNX's own limit for one file


class Graph(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        partner = make_partner_encoder(predictor.backbone, predictor.encoder)
        self.encoders = [predictor.encoder, partner] if partner else [predictor.encoder]
        self.towers = nn.ModuleList(encoder.tower for encoder in self.encoders)
        self.voters = predictor.voters
        self.detectors = predictor.detectors
        self.prompts = predictor.prompts if predictor.model.bank.classes else None
        self.offsets = nn.Buffer(torch.tensor(predictor.policy.offsets))

    def forward(self, pixels: Tensor, boxes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        main, *partner = (encoder.features(pixels, boxes) for encoder in self.encoders)
        margins, logits = self.predictor(Features(main.encoder, main.values, next(iter(partner), None)), at_once=True)
        return (logits - self.offsets).sigmoid(), margins


def export(predictor: Predictor, path: Path) -> None:
    """The predictor must be on the CPU, in fp32."""
    if not find_spec("onnxscript"):
        raise DDPError("Export needs the extra `onnx`, which is: pip install onnxscript")
    predictor.model.require_classes()
    graph = Graph(predictor).eval()
    size = predictor.encoder.tower.size
    if graph.encoders[-1].tower.size != size:
        raise DDPError("An ONNX file has one input, and these two backbones differ in backbone.image_size.")
    if sum(buffer.nbytes for buffer in graph.buffers()) >= MAX_BYTES:
        raise DDPError("This backbone is past ONNX's limit of 2 GiB for one file.")
    tiles = predictor.encoder.tiles
    views = cut_views(Image.new("RGB", (size, size)), size, tiles)
    inputs = {name: torch.tensor(np.stack([array] * 2)) for name, array in views._asdict().items() if array.size}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["scores", "margins"],
            dynamic_shapes=({0: "images"},) * len(inputs),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    shape = ", ".join(map(str, views.pixels.shape))
    program.model.metadata_props.update(
        classes=json.dumps(predictor.model.classes),
        threshold=str(predictor.model.decision["threshold"]),
        pixels=f"uint8 RGB [images, {shape}], upright and squashed with Pillow's bilinear filter",
    )
    if tiles:
        program.model.metadata_props["boxes"] = (
            f"float32 [images, {tiles}, 4]: left, top, right and bottom, from 0 to 1, of the tiles that follow the "
            "whole picture in `pixels`"
        )
    write_bytes(resolve_target(path), program.model_proto.SerializeToString())
