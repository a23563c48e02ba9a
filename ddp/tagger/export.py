"""One ONNX file, from pixels to scores."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from ddp.base.errors import DDPError
from ddp.base.files import writable_target, write_bytes
from ddp.features.encoder import Features
from ddp.features.setup import partner_encoder
from ddp.methods.prompts.scorer import first_qkv, margins, similarities
from ddp.tagger.predictor import Prediction, Predictor, no_prediction

MAX_BYTES = 2**31  # ONNX's own limit for one file


class Graph(nn.Module):
    """The predictor without its chunks, which depend on the batch size."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        self.tower = predictor.backbone.image
        self.voters = predictor.voters
        self.taught = predictor.taught
        self.second = partner_encoder(predictor.backbone, predictor.encoder)
        self.second_tower = self.second.tower if self.second else None

    def _prompted(self, features: Features) -> Prediction:
        if not self.predictor.model.bank.classes:
            return no_prediction(features)
        scorer = self.predictor.scorer
        qkv = first_qkv(scorer.placement, features.values)
        s = [
            similarities(scorer.placement, features.values, qkv, scorer.visual_of(group), scorer.vectors[group])[0]
            for group in scorer.groups
        ]
        margin = margins(torch.cat(s, 1))
        return Prediction(margin, self.predictor.logits(margin, self.predictor.gate(features)))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.predictor.encoder.features(pixels)
        if self.second:
            features = Features(features.encoder, features.values, self.second.features(pixels))
        prediction = self.predictor.with_taught(self._prompted(features), features)
        return prediction.logits.sigmoid(), prediction.margins


def export(predictor: Predictor, path: Path) -> None:
    """The predictor must be on the CPU, in fp32."""
    if not find_spec("onnxscript"):
        raise DDPError("Export needs the extra `onnx`, which is: pip install onnxscript")
    graph = Graph(predictor).eval()
    size = graph.tower.size
    if graph.second_tower and graph.second_tower.size != size:
        raise DDPError("An ONNX file has one input, and these two backbones differ in backbone.image_size.")
    if sum(buffer.nbytes for buffer in graph.buffers()) >= MAX_BYTES:
        raise DDPError("This backbone is past ONNX's limit of 2 GiB for one file.")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph,
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=["scores", "margins"],
            dynamic_shapes=({0: "images"},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(
        classes=json.dumps(predictor.model.classes),
        threshold=str(predictor.model.decision["threshold"]),
        pixels=f"uint8 RGB [images, {size}, {size}, 3], upright and squashed with Pillow's bilinear filter",
    )
    write_bytes(writable_target(path), program.model_proto.SerializeToString())
