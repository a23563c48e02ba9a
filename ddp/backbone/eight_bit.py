"""A tower's blocks with 8-bit matrix products, on the CPU through ONNX Runtime.

A few channels of a product's input are far larger than the rest, and would leave those no levels. So inputs and weights
are first rotated alike, which spreads the large channels out and leaves the product as it is.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from scipy.linalg import hadamard
from torch import Tensor

from ddp.backbone.layers import Block, Blocks, Linear, Norm

ROTATED = 32  # channels that are rotated together
LEVELS = 127  # on each side of zero
ZERO = 128  # inputs are unsigned, as the processors' instructions want them
TINY = 1e-20  # the least scale, so that zeros stay zeros
CONTRIBUTED = "com.microsoft"  # ONNX Runtime's own operators
OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid(CONTRIBUTED, 1)]
IR_VERSION = 9
STATES = "states"


def _make_rotation(layer: Linear) -> np.ndarray:
    channels = math.gcd(ROTATED, layer.weight.shape[1])
    return (hadamard(channels) / channels**0.5).astype(np.float32)


def _quantise(layer: Linear) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rotated weights as int8 [inputs, outputs], and each output's scale and bias."""
    assert layer.bias is not None
    rotation = torch.from_numpy(_make_rotation(layer))
    weight = (layer.weight.reshape(-1, len(rotation)) @ rotation).reshape_as(layer.weight)
    scales = weight.abs().amax(1).clamp(min=TINY) / LEVELS
    levels = weight.div_(scales[:, None]).round_().to(torch.int8)
    return levels.T.contiguous().numpy(), scales.numpy(), layer.bias.numpy()


class _Graph:
    """For one image's states, [1, length, W]. Each method adds nodes, and gives the name of their result."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def _name(self, value: str | float | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: str | float | np.ndarray, **attributes: Any) -> str:
        result = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self._name, inputs)), [result], **attributes))
        return result

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, np.array(shape, np.int64))

    def norm(self, x: str, norm: Norm) -> str:
        return self.node("LayerNormalization", x, norm.weight.numpy(), norm.bias.numpy(), epsilon=norm.eps)

    def rotate(self, x: str, layer: Linear) -> str:
        rotation = _make_rotation(layer)
        groups = self.reshape(x, -1, len(rotation))
        return self.reshape(self.node("MatMul", groups, rotation), 1, self.length, -1)

    def product(self, x: str, weight: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> str:
        """With one scale for all of the image's tokens."""
        return self.node("DynamicQuantizeMatMul", x, weight, scales, "", bias, domain=CONTRIBUTED)

    def product_by_token(self, x: str, weight: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> str:
        """Slower, but after the activation a few tokens are hundreds of times as large as the others."""
        channels = np.array([-1], np.int64)
        highest = self.node("ReduceMax", x, channels)
        lowest = self.node("ReduceMin", x, channels)
        largest = self.node("Max", highest, self.node("Neg", lowest), TINY)
        token_scales = self.node("Div", largest, LEVELS)
        zeros = np.full(self.length, ZERO, np.uint8)
        levels = self.node("QuantizeLinear", x, self.reshape(token_scales, -1), zeros, axis=1)
        sums = self.node("MatMulIntegerToFloat", levels, weight, 1.0, scales, zeros[:1], domain=CONTRIBUTED)
        return self.node("Add", self.node("Mul", sums, token_scales), bias)

    def activation(self, x: str, kind: str) -> str:
        if kind == "silu":
            return self.node("QuickGelu", x, alpha=1.0, domain=CONTRIBUTED)
        return self.node("Gelu", x, approximate="tanh" if kind == "gelu_tanh" else "none")

    def attention(self, x: str, block: Block) -> str:
        x = self.rotate(self.norm(x, block.ln_1), block.in_proj)
        weights, scales, biases = (np.split(part, 3, -1) for part in _quantise(block.in_proj))
        q, k, v = (self.product(x, *parts) for parts in zip(weights, scales, biases, strict=True))
        x = self.node("MultiHeadAttention", q, k, v, num_heads=block.heads, domain=CONTRIBUTED)
        return self.product(self.rotate(x, block.out_proj), *_quantise(block.out_proj))

    def mlp(self, x: str, block: Block) -> str:
        x = self.rotate(self.norm(x, block.ln_2), block.c_fc)
        x = self.activation(self.product(x, *_quantise(block.c_fc)), block.activation)
        return self.product_by_token(self.rotate(x, block.c_proj), *_quantise(block.c_proj))


def _build_model(blocks: Blocks, length: int, width: int) -> bytes:
    graph = _Graph(length)
    x = STATES
    for index in range(len(blocks)):
        x = graph.node("Add", x, graph.attention(x, blocks[index]))
        x = graph.node("Add", x, graph.mlp(x, blocks[index]))
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, length, width]) for name in (STATES, x))
    whole = helper.make_graph(graph.nodes, "blocks", [first], [last], graph.constants)
    return helper.make_model(whole, opset_imports=OPSETS, ir_version=IR_VERSION).SerializeToString()


class EightBitBlocks:
    """Each image has one thread to itself, so its states stay in that core's cache and depend on no other image."""

    def __init__(self, blocks: Blocks, length: int, width: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = _build_model(blocks, length, width)
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def _one(self, states: np.ndarray) -> np.ndarray:
        return self.session.run(None, {STATES: states[None]})[0]

    def __call__(self, x: Tensor) -> Tensor:
        """[B, length, W]"""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return torch.from_numpy(np.concatenate(list(pool.map(self._one, x.numpy()))))
