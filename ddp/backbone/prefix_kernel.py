"""Flash attention in Triton whose keys come from two places: a prompt's prefix, and the image's own tokens.

Neither is copied: every image reads the one prefix, and in the first prompted block every prompt reads the one qkv.
Shapes: qkv [P or 1, B, N, 3W], prefix [P, L, 2W], out [P, B, N, W], and H heads of D values. Logits are in base 2.
A program handles one tile of one head of one (prompt, image) pair.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE, PREFIX_TILE = 64, 16
LAUNCH = {"num_warps": 4, "num_stages": 2}


@triton.jit
def _place(ROWS: tl.constexpr, H: tl.constexpr, M: tl.constexpr) -> Any:
    """This program's rows, head and pair."""
    tiles: tl.constexpr = (ROWS + M - 1) // M
    program = tl.program_id(0)
    return program % tiles * M + tl.arange(0, M), program // tiles % H, (program // (tiles * H)).to(tl.int64)


@triton.jit
def _load(base: tl.tensor, rows: tl.tensor, count: tl.constexpr, stride: tl.constexpr, D: tl.constexpr) -> Any:
    return tl.load(base + rows[:, None] * stride + tl.arange(0, D)[None, :], rows[:, None] < count, 0.0)


@triton.jit
def _store(
    base: tl.tensor, rows: tl.tensor, count: tl.constexpr, stride: tl.constexpr, D: tl.constexpr, tile: tl.tensor
) -> None:
    tl.store(base + rows[:, None] * stride + tl.arange(0, D)[None, :], tile, rows[:, None] < count)


@triton.jit
def _accumulate(
    q: tl.tensor, top: tl.tensor, mass: tl.tensor, total: tl.tensor, keys: tl.tensor,
    count: tl.constexpr, stride: tl.constexpr, W: tl.constexpr, D: tl.constexpr, M: tl.constexpr,
) -> Any:  # fmt: skip
    """The online softmax over `count` more keys."""
    for start in range(0, count, M):
        columns = start + tl.arange(0, M)
        k, v = _load(keys, columns, count, stride, D), _load(keys + W, columns, count, stride, D)
        logits = tl.where(columns[None, :] < count, tl.dot(q, tl.trans(k)) * (1.4426950409 * D**-0.5), -1e30)
        new_top = tl.maximum(top, tl.max(logits, 1))
        weights, decay = tl.exp2(logits - new_top[:, None]), tl.exp2(top - new_top)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype), v, total * decay[:, None])
        top = new_top
    return top, mass, total


@triton.jit
def _forward(
    qkv: tl.tensor, prefix: tl.tensor, out: tl.tensor, lse: tl.tensor, B: tl.int32, streams: tl.int32,
    N: tl.constexpr, L: tl.constexpr, H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, ML: tl.constexpr,
) -> None:  # fmt: skip
    W: tl.constexpr = H * D
    rows, head, pair = _place(N, H, M)
    own, shared = qkv + pair % streams * N * 3 * W + head * D, prefix + pair // B * L * 2 * W + head * D
    q = _load(own, rows, N, 3 * W, D)
    top, mass, total = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.float32), tl.zeros([M, D], tl.float32)
    top, mass, total = _accumulate(q, top, mass, total, shared, L, 2 * W, W, D, ML)
    top, mass, total = _accumulate(q, top, mass, total, own + W, N, 3 * W, W, D, M)
    _store(out + pair * N * W + head * D, rows, N, W, D, total / mass[:, None])
    tl.store(lse + (pair * H + head) * N + rows, top + tl.log2(mass), rows < N)


@triton.jit
def _query_gradient(
    q: tl.tensor, d_out: tl.tensor, lse: tl.tensor, delta: tl.tensor, d_q: tl.tensor, keys: tl.tensor,
    count: tl.constexpr, stride: tl.constexpr, W: tl.constexpr, D: tl.constexpr, M: tl.constexpr,
) -> Any:  # fmt: skip
    for start in range(0, count, M):
        columns = start + tl.arange(0, M)
        k, v = _load(keys, columns, count, stride, D), _load(keys + W, columns, count, stride, D)
        weights = tl.exp2(tl.dot(q, tl.trans(k)) * (1.4426950409 * D**-0.5) - lse[:, None])
        d_logits = tl.where(columns[None, :] < count, weights * (tl.dot(d_out, tl.trans(v)) - delta[:, None]), 0.0)
        d_q = tl.dot(d_logits.to(k.dtype), k, d_q)
    return d_q


@triton.jit
def _backward_queries(
    qkv: tl.tensor, prefix: tl.tensor, out: tl.tensor, d_out: tl.tensor, lse: tl.tensor, delta: tl.tensor,
    d_qkv: tl.tensor, B: tl.int32, streams: tl.int32, QUERIES: tl.constexpr,
    N: tl.constexpr, L: tl.constexpr, H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, ML: tl.constexpr,
) -> None:  # fmt: skip
    """Writes delta = out · d_out, which the keys need, and the queries' gradient if it is wanted."""
    W: tl.constexpr = H * D
    rows, head, pair = _place(N, H, M)
    at, row_at = pair * N * W + head * D, (pair * H + head) * N + rows
    d_tile = _load(d_out + at, rows, N, W, D)
    row_delta = tl.sum(d_tile.to(tl.float32) * _load(out + at, rows, N, W, D).to(tl.float32), 1)
    tl.store(delta + row_at, row_delta, rows < N)
    if QUERIES:
        own, shared = qkv + pair % streams * N * 3 * W + head * D, prefix + pair // B * L * 2 * W + head * D
        q, row_lse = _load(own, rows, N, 3 * W, D), tl.load(lse + row_at, rows < N, 0.0)
        d_q = _query_gradient(q, d_tile, row_lse, row_delta, tl.zeros([M, D], tl.float32), shared, L, 2 * W, W, D, ML)
        d_q = _query_gradient(q, d_tile, row_lse, row_delta, d_q, own + W, N, 3 * W, W, D, M)
        _store(d_qkv + pair * N * 3 * W + head * D, rows, N, 3 * W, D, d_q * D**-0.5)


@triton.jit
def _backward_keys(
    qkv: tl.tensor, source: tl.tensor, d_out: tl.tensor, lse: tl.tensor, delta: tl.tensor, d_source: tl.tensor,
    B: tl.int32, streams: tl.int32, PREFIX: tl.constexpr, KEYS: tl.constexpr,
    N: tl.constexpr, H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, MK: tl.constexpr,
) -> None:  # fmt: skip
    """One pair's gradient for the keys and values in `source`, which is the prefix or qkv itself."""
    W: tl.constexpr = H * D
    stride: tl.constexpr = (2 if PREFIX else 3) * W
    columns, head, pair = _place(KEYS, H, MK)
    first = stride - 2 * W + head * D
    keys = source + (pair // B if PREFIX else pair % streams) * KEYS * stride + first
    k, v = _load(keys, columns, KEYS, stride, D), _load(keys + W, columns, KEYS, stride, D)
    d_k, d_v = tl.zeros([MK, D], tl.float32), tl.zeros([MK, D], tl.float32)
    for start in range(0, N, M):
        rows = start + tl.arange(0, M)
        row_at = (pair * H + head) * N + rows
        q = _load(qkv + pair % streams * N * 3 * W + head * D, rows, N, 3 * W, D)
        d_tile = _load(d_out + pair * N * W + head * D, rows, N, W, D)
        logits = tl.dot(k, tl.trans(q)) * (1.4426950409 * D**-0.5)
        weights = tl.exp2(logits - tl.load(lse + row_at, rows < N, 0.0)[None, :])
        d_v = tl.dot(weights.to(q.dtype), d_tile, d_v)
        d_logits = weights * (tl.dot(v, tl.trans(d_tile)) - tl.load(delta + row_at, rows < N, 0.0)[None, :])
        d_k = tl.dot(d_logits.to(q.dtype), q, d_k)
    d_keys = d_source + pair * KEYS * stride + first
    _store(d_keys, columns, KEYS, stride, D, d_k * D**-0.5)
    _store(d_keys + W, columns, KEYS, stride, D, d_v)


def _outputs(qkv: Tensor, prefix: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    prompts, (_, images, tokens, width) = prefix.shape[0], qkv.shape
    lse = qkv.new_empty(prompts, images, heads, tokens, dtype=torch.float32)
    return qkv.new_empty(prompts, images, tokens, width // 3), lse


def _sizes(qkv: Tensor, heads: int) -> dict[str, int]:
    streams, images, tokens, width = qkv.shape
    return {"B": images, "streams": streams * images, "N": tokens, "H": heads, "D": width // (3 * heads), "M": TILE}


def _grid(lse: Tensor, rows: int, tile: int) -> tuple[int]:
    return (lse.shape[:3].numel() * triton.cdiv(rows, tile),)


@torch.library.custom_op("ddp::prefix_attention", mutates_args=())
def prefix_attention(qkv: Tensor, prefix: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """The attention's output, and the log of each query's total weight."""
    out, lse = _outputs(qkv, prefix, heads)
    sizes = _sizes(qkv, heads) | LAUNCH
    _forward[_grid(lse, sizes["N"], TILE)](qkv, prefix, out, lse, L=prefix.shape[1], ML=PREFIX_TILE, **sizes)
    return out, lse


def _gradients(
    qkv: Tensor, prefix: Tensor, out: Tensor, d_out: Tensor, lse: Tensor, heads: int, tokens_too: bool
) -> tuple[Tensor, Tensor]:
    d_qkv = qkv.new_empty(prefix.shape[0] if tokens_too else 0, *qkv.shape[1:])
    return d_qkv, prefix.new_empty(prefix.shape[0], qkv.shape[1], *prefix.shape[1:], dtype=torch.float32)


@torch.library.custom_op("ddp::prefix_attention_backward", mutates_args=())
def _backward(
    qkv: Tensor, prefix: Tensor, out: Tensor, d_out: Tensor, lse: Tensor, heads: int, tokens_too: bool
) -> tuple[Tensor, Tensor]:
    """Each pair's gradients. Those of qkv are computed only if `tokens_too`."""
    d_qkv, d_prefix = _gradients(qkv, prefix, out, d_out, lse, heads, tokens_too)
    delta, sizes = torch.empty_like(lse), _sizes(qkv, heads) | LAUNCH
    tokens, length = sizes["N"], prefix.shape[1]
    _backward_queries[_grid(lse, tokens, TILE)](
        qkv, prefix, out, d_out, lse, delta, d_qkv, QUERIES=tokens_too, L=length, ML=PREFIX_TILE, **sizes
    )
    _backward_keys[_grid(lse, length, PREFIX_TILE)](
        qkv, prefix, d_out, lse, delta, d_prefix, PREFIX=True, KEYS=length, MK=PREFIX_TILE, **sizes
    )
    if tokens_too:
        _backward_keys[_grid(lse, tokens, TILE)](
            qkv, qkv, d_out, lse, delta, d_qkv, PREFIX=False, KEYS=tokens, MK=TILE, **sizes
        )
    return d_qkv, d_prefix


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor, int], output: tuple[Tensor, Tensor]) -> None:
    ctx.heads = inputs[2]
    ctx.save_for_backward(*inputs[:2], *output)


def _differentiate(ctx: Any, d_out: Tensor, _: Tensor) -> tuple[Tensor | None, Tensor, None]:
    qkv, prefix, out, lse = ctx.saved_tensors
    tokens_too = ctx.needs_input_grad[0]
    d_qkv, d_prefix = _backward(qkv, prefix, out, d_out.contiguous(), lse, ctx.heads, tokens_too)
    return d_qkv.sum_to_size(qkv.shape) if tokens_too else None, d_prefix.sum(1).to(prefix.dtype), None


prefix_attention.register_fake(_outputs)
prefix_attention.register_autograd(_differentiate, setup_context=_keep)
_backward.register_fake(_gradients)
