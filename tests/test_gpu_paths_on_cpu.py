"""As much of the GPU's code as a CPU can check."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from ddp.compute import acceleration
from tests import tiny
from tests.conftest import ROOT
from tests.test_engine import assert_gradients_match, build, step

INTERPRETED = """
import torch
from ddp.backbone.layers import attend_with_prefix
from ddp.backbone.prefix_kernel import prefix_attention

torch.manual_seed(0)
for streams in (1, 2):
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((streams, 2, 70, 192), (2, 20, 128))]
    upstream, outputs = torch.randn(2, 2, 70, 64), (prefix_attention(*inputs, 2)[0], attend_with_prefix(*inputs, 2))
    torch.testing.assert_close(*([out, *torch.autograd.grad(out, inputs, upstream)] for out in outputs))
"""


def test_the_fused_kernel_in_tritons_interpreter():
    pytest.importorskip("triton")
    result = subprocess.run(
        [sys.executable, "-c", INTERPRETED],
        cwd=ROOT,
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_a_step_compiles_without_a_break(clip_backbone, monkeypatch):
    monkeypatch.setattr(acceleration, "_compile", partial(torch.compile, backend="aot_eager", fullgraph=True))
    objective = build(clip_backbone)
    expected = step(objective, tiny.pixels(5))[1]
    for part in (objective.tokens, objective.pool, objective.read):
        part.enabled = True
    assert_gradients_match(step(objective, tiny.pixels(5))[1], expected)
