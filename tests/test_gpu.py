"""The GPU's bf16, fused, compiled and graphed paths against the CPU's fp32. They need no network and no DVC."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import ddp
from ddp.backbone.layers import attend_with_prefix
from ddp.compute.acceleration import WARM_UP, Graphed
from ddp.compute.parameters import Adam
from ddp.methods.prompts.ablations import prepare_texts
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import score_rows
from ddp.methods.prompts.objective import Objective
from ddp.methods.prompts.training import Prompts
from ddp.methods.task import Task
from ddp.readers.read import read_both_sets
from tests import tiny
from tests.test_engine import BCE, features, step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


def error(value, reference):
    value, reference = (torch.as_tensor(x).detach().cpu().double() for x in (value, reference))
    return float((value - reference).norm() / reference.norm())


@pytest.mark.parametrize("streams", [1, 4])
@pytest.mark.parametrize(("tokens", "length", "heads", "width"), [(197, 16, 12, 64), (17, 5, 2, 32), (64, 40, 2, 128)])
def test_fused_attention_and_its_gradients(streams, tokens, length, heads, width):
    torch.manual_seed(0)
    values = [torch.randn(streams, 3, tokens, 3 * heads * width), torch.randn(4, length, 2 * heads * width)]
    upstream, results = torch.randn(4, 3, tokens, heads * width), []
    for device, dtype in (("cuda", torch.bfloat16), ("cpu", torch.float32)):
        inputs = [value.bfloat16().to(device, dtype).requires_grad_() for value in values]
        out = attend_with_prefix(*inputs, heads)
        results.append([out, *torch.autograd.grad(out, inputs, upstream.to(device, dtype))])
    assert all(error(*pair) < 0.01 for pair in zip(*results, strict=True))


def objective(name, runtime, compile=False, classes=("cat", "hot dog", "zebra")):
    backbone, config = tiny.backbone(name, runtime), tiny.settings().prompts
    random = torch.Generator().manual_seed(0)
    widths = {"text": backbone.text.width, "visual": backbone.image.width}
    parameters = {
        key: 0.02 * torch.randn(len(classes), 2, 16, width, generator=random) for key, width in widths.items()
    }
    parameters = {key: value.to(runtime.device) for key, value in parameters.items()}
    texts = prepare_texts(backbone.exact_text, classes, config)
    return Objective(tiny.placement(backbone, config), texts, parameters, BCE, runtime, compile)


@pytest.mark.parametrize(
    ("precision", "compile", "most"), [("fp32", False, 1e-3), ("bf16", False, 0.06), ("bf16", True, 0.06)]
)
def test_loss_and_gradients(clip_name, precision, compile, most):
    pixels, labels = tiny.pixels(5), torch.eye(5, 3, dtype=torch.int8)
    loss, gradients = step(objective(clip_name, tiny.runtime()), pixels, labels)
    on_gpu = objective(clip_name, tiny.runtime(device="cuda", precision=precision), compile)
    gpu_loss, gpu_gradients = step(on_gpu, pixels.cuda(), labels.cuda())
    assert error(gpu_loss, loss) < most
    assert all(
        value.dtype == torch.float32 and error(value, gradients[key]) < most for key, value in gpu_gradients.items()
    )


def test_a_graphed_step_follows_its_inputs_and_never_waits(clip_name):
    eager = objective(clip_name, tiny.runtime(device="cuda"))
    graphed, optimizer, labels = Graphed(eager), Adam(eager.parameters), torch.eye(5, 3, dtype=torch.int8).cuda()
    for number in range(WARM_UP + 4):
        x = features(eager, tiny.pixels(5, seed=number).cuda()).values
        expected = eager(x, labels)[1]
        torch.cuda.set_sync_debug_mode("error" if number > WARM_UP else "default")
        try:
            gradients = graphed(x, labels)[1]
            optimizer.step(gradients, 1e-2)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert all(error(value, expected[key]) < 1e-3 for key, value in gradients.items())


@pytest.mark.parametrize(("attach", "compile"), [("interlayer", True), ("prefix", False), ("input", False)])
def test_training_and_scoring(clip_name, table, attach, compile):
    config = tiny.settings(train__epochs=2, prompts__attach=attach)
    train, _ = read_both_sets(table, config.data)
    cpu, gpu = tiny.runtime(), replace(tiny.runtime(device="cuda", compile=compile), workers=2)
    learned, images = {}, {}
    for on in (cpu, gpu):
        backbone = tiny.backbone(clip_name, on)
        images[on] = tiny.images(backbone, train.paths, config, on)
        task = Task(train.classes, images[on], range(len(train)), train.labels, on)
        learned[on] = Prompts(backbone, config.prompts, config.train).learn({}, task)
    np.testing.assert_allclose(learned[gpu].losses, learned[cpu].losses, rtol=0.05)
    bank = Bank([train.classes], learned[cpu].state)
    s, gpu_s = (score_rows(config.prompts, bank, images[on], range(len(train)), on) for on in (cpu, gpu))
    assert error(gpu_s, s) < 0.02


def test_80_classes_of_vit_b16_train_in_8_gb():
    runtime = tiny.runtime(device="cuda", memory_gb=6)
    large = objective("ViT-B-16-quickgelu:random", runtime, classes=[f"thing {n}" for n in range(80)])
    torch.cuda.reset_peak_memory_stats()
    loss, _ = step(large, tiny.pixels(8, size=224).cuda(), torch.eye(8, 80, dtype=torch.int8).cuda())
    assert loss.isfinite()
    assert torch.cuda.max_memory_allocated() < 7e9


def test_the_tagger_with_its_store(dino_name, table, empty_store):
    exact = {"runtime.device": "cpu", "runtime.precision": "fp32"}
    on_cpu = ddp.create(dino_name, settings=exact).learn(table).predict(table.parent)
    model = ddp.create(dino_name, settings={"runtime.device": "cuda", "runtime.workers": 2}).learn(table)
    np.testing.assert_allclose(model.predict(table.parent).score, on_cpu.score, atol=0.05)
    assert len(list(empty_store.iterdir())) == 2  # one encoding for each precision
