"""The engine beside the literal method and a plain encoder pass, on ViT-B/16 with random weights.

python -m benchmarks.speed [--repeats N] [--profile] [--only scoring,attention,step,fast,files] [runtime.KEY=VALUE ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import open_clip
import torch
from PIL import Image

from benchmarks import literal, operations
from benchmarks.timing import Timing, hardware, in_turns, matmul_rate, profile
from ddp import presets
from ddp.backbone.layers import attend_concatenated, attend_with_prefix
from ddp.backbone.load import load_checkpoint
from ddp.backbone.towers import Backbone
from ddp.base.errors import reporting
from ddp.base.settings import parse_assignments
from ddp.compute.acceleration import WARM_UP, Compiled, Graphed
from ddp.compute.parameters import Adam
from ddp.compute.runtime import Runtime
from ddp.config import Config
from ddp.features.encoder import Features
from ddp.features.extractor import Extractor
from ddp.features.images import Images
from ddp.methods.gate.statistics import add_statistics
from ddp.methods.prompts.ablations import prepare_texts
from ddp.methods.prompts.bank import Bank
from ddp.methods.prompts.inference import BankScorer, score_rows
from ddp.methods.prompts.losses import bce
from ddp.methods.prompts.objective import Objective
from ddp.methods.prompts.placement import Placement, choose_encoder
from ddp.methods.prompts.training import Prompts
from ddp.methods.task import Task
from ddp.model.model import Model
from ddp.readers.voc import CLASSES
from ddp.sections import BackboneConfig
from ddp.tagger.predictor import Predictor

MODEL = "ViT-B-16-quickgelu"
Work = Callable[[], object]


class Benchmark:
    def __init__(self, config: Config, repeats: int, profile: bool) -> None:
        self.profile = profile
        self.config = config
        self.repeats = repeats
        self.runtime = Runtime.of(config.runtime)
        self.device = self.runtime.device
        self.gpu = self.runtime.device.type == "cuda"
        self.compile = self.runtime.compiles(float("inf"))  # as in a long stage
        checkpoint = load_checkpoint(BackboneConfig(name=f"{MODEL}:random"))
        self.backbone = Backbone(checkpoint, self.device, self.runtime.dtype)
        self.encoder = choose_encoder(self.backbone, config.prompts, augmented=True)
        self.placement = Placement(self.encoder, config.prompts)
        self.clip = open_clip.CLIP(**open_clip.get_model_config(MODEL)).eval().requires_grad_(False).to(self.device)
        self.clip.load_state_dict(checkpoint.weights)
        self.rate = matmul_rate(self.runtime)

    def pixels(self, count: int) -> torch.Tensor:
        return torch.randint(256, (count, 224, 224, 3), dtype=torch.uint8, device=self.device)

    def prompts(self, classes: int, width: int) -> torch.Tensor:
        return 0.02 * torch.randn(classes, 2, 16, width, device=self.device)

    def bank(self, classes: int) -> Bank:
        arrays = {"vectors": torch.randn(classes, 2, 512).numpy(), "visual": self.prompts(classes, 768).cpu().numpy()}
        return Bank([[f"class {index}" for index in range(classes)]], arrays)

    def literal(self, pixels: torch.Tensor, visual: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        images = literal.normalised(pixels, self.backbone.spec.mean, self.backbone.spec.std)
        return literal.similarities(
            self.clip.visual, images, visual, t, self.placement.blocks, passes=512 if self.gpu else 8
        )

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.runtime.dtype == torch.bfloat16)

    def report(self, title: str, works: dict[str, tuple[Work, float | None]], warm_up: int = 1) -> None:
        """Each piece of work with its operations. Ratios are to the first."""
        warm_up = warm_up if self.gpu or self.compile else 0  # the median is guard enough
        timings = in_turns({name: work for name, (work, _) in works.items()}, self.device, self.repeats, warm_up)
        first: Timing = next(iter(timings.values()))
        for name, timing in timings.items():
            count = works[name][1]
            share = f"{count / timing.seconds / self.rate:.0%}" if count else ""
            ratio = f"{first.seconds / timing.seconds:.2f}×" if len(timings) > 1 else ""
            cells = [title, name, f"{1000 * timing.seconds:,.1f}", ratio, f"{timing.peak / 1e9:.1f}", share]
            print(f"| {' | '.join(cells)} |", flush=True)
        if self.profile and len(works) > 1:
            print(f"\n{profile(works['ddp'][0], self.device)}\n", file=sys.stderr)

    @torch.no_grad()
    def scoring(self) -> None:
        count = self.runtime.batch_size if self.gpu else 2
        pixels = self.pixels(count)
        scorer = BankScorer(self.placement, self.bank(20), self.runtime, self.compile)
        encode = Compiled(self.encoder.encode, self.compile)
        plain = Compiled(self.backbone.image.forward, self.compile)
        visual = self.prompts(20, 768)
        works: dict[str, tuple[Work, float | None]] = {
            "literal": (self.autocast()(lambda: self.literal(pixels, visual, scorer.vectors)), None),
            "ddp": (lambda: scorer(Features(self.encoder, encode(pixels))), operations.scoring(count, 20)),
            "plain encoder pass": (lambda: plain(pixels), count * operations.PLAIN),
        }
        self.report(f"Scoring {count} images, 20 classes", works)

    def attention(self) -> None:
        """The Triton kernel should be a tenth faster than torch's attention, or go. A CPU has no kernel."""
        shapes = {"scoring": (40, 16 if self.gpu else 1, False), "training": (8, 8, True)}
        for title, (prompts, images, with_gradients) in shapes.items():
            qkv, prefix = (
                torch.randn(shape, device=self.device, dtype=self.runtime.dtype, requires_grad=with_gradients)
                for shape in ((prompts, images, 197, 3 * 768), (prompts, 16, 2 * 768))
            )

            def run(attend: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> None:
                for _ in range(20 if self.gpu else 1):
                    out = attend(*inputs, 12)
                    if out.requires_grad:
                        torch.autograd.grad(out, inputs, out)

            kinds: dict[str, Any] = {
                "torch's attention": Compiled(attend_concatenated, self.compile),
                "ddp": attend_with_prefix,
            }
            works = {name: (partial(run, attend, qkv, prefix), None) for name, attend in kinds.items()}
            self.report(f"Attention in {title}", dict(works), warm_up=2)

    def step(self) -> None:
        names = CLASSES[:4]
        pixels = self.pixels(8)
        labels = torch.randint(2, (8, 4), dtype=torch.int8, device=self.device)
        theirs = [self.prompts(4, width).requires_grad_() for width in (512, 768)]
        their_optimizer = torch.optim.Adam(theirs, 5.9e-4)

        def literal_step() -> None:
            with self.autocast():
                s = self.literal(pixels, theirs[1], literal.text_features(self.clip, names, theirs[0]))
            their_optimizer.zero_grad()
            literal.loss(s, labels).backward()
            their_optimizer.step()

        def our_step(values: Callable[[], torch.Tensor]) -> Work:
            optimizer = Adam({"text": self.prompts(4, 512), "visual": self.prompts(4, 768)})
            texts = prepare_texts(tower, names, self.config.prompts)
            loss = partial(bce.loss, classes_seen=4, config=None)
            objective = Objective(self.placement, texts, optimizer.parameters, loss, self.runtime, self.compile)
            gradients = Graphed(objective) if self.gpu else objective
            return lambda: optimizer.step(gradients(values(), labels)[1], 5.9e-4)

        compiled = Compiled(self.encoder.encode, self.compile)
        encode = Graphed(compiled) if self.gpu else compiled
        tower = self.backbone.exact_text
        works: dict[str, tuple[Work, float | None]] = {
            "literal": (literal_step, None),
            "ddp": (our_step(lambda: encode(pixels)), operations.training(8, 4)),
            "ddp, blocks 1–7 cached": (
                our_step(self.encoder.encode(pixels).half().float),
                operations.training(8, 4, cached=True),
            ),
        }
        self.report("A training step, 8 images, 4 classes", works, WARM_UP + 1)

    @torch.no_grad()
    def fast(self) -> None:
        config = self.config.updated(presets.choose_recipe("fast"))
        count = self.runtime.batch_size
        encoder = choose_encoder(self.backbone, config.prompts, augmented=False)
        tokens = torch.nn.functional.normalize(torch.randn(80, 197, 512, device=self.device), dim=-1)
        batch = torch.arange(80, device=self.device), Features(encoder, tokens)
        images: Any = SimpleNamespace(encoder=encoder, load=lambda batches, runtime: [batch])
        images.each = lambda: [images]
        bank = self.bank(80)
        sums = add_statistics({}, Task(bank.classes, images, range(80), np.eye(80), self.runtime))
        predictor = Predictor(Model(self.backbone.spec, config, gate=sums).with_bank(bank), self.backbone, self.runtime)
        pixels = self.pixels(count)
        works: dict[str, tuple[Work, float | None]] = {
            "plain encoder pass": (lambda: self.backbone.image(pixels), count * operations.PLAIN),
            "ddp": (lambda: predictor(encoder.features(pixels)), count * operations.PLAIN),
        }
        self.report(f"`fast` prediction, {count} images, 80 classes", works)

    def files(self) -> None:
        """The product's own loops on JPEG files of VOC's size, with decoding, augmentation and the loaders' start."""
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{index}.jpg") for index in range(64)]
            for path in paths:
                noise = torch.randint(256, (125, 167, 3), dtype=torch.uint8).numpy()
                Image.fromarray(noise).resize((500, 375)).save(path, quality=90)
            config = self.config.updated({"train.epochs": 1})
            runtime = replace(self.runtime, compile=self.compile)
            images = Images(Extractor(self.encoder, runtime), paths * 320)
            for classes, count in ((4, 20000), (10, 8000)) if self.gpu else ((4, 8),):
                labels = np.random.default_rng(0).integers(2, size=(count, classes))
                task = Task(CLASSES[:classes], images, range(count), labels, runtime)

                def train(task: Task = task) -> None:
                    Prompts(self.backbone, config.prompts, config.train).learn({}, task)

                title = f"Training on {count:,} files, {classes} classes"
                if self.compile:
                    train(replace(task, rows=range(64), labels=labels[:64]))
                self.report(title, {"ddp": (train, operations.training(count, classes))}, warm_up=0)
            count = 4096 if self.gpu else 2
            bank = self.bank(20)
            work = (
                lambda: score_rows(config.prompts, bank, images, range(count), runtime),
                operations.scoring(count, 20),
            )
            self.report(f"Scoring {count:,} files, 20 classes", {"ddp": work})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profile", action="store_true", help="show where the engine's time goes")
    parser.add_argument("--only", default="scoring,step,fast,files")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    benchmark = Benchmark(Config().updated(parse_assignments(arguments.settings)), arguments.repeats, arguments.profile)
    print(f"{hardware(benchmark.runtime)}. Matrix products: {benchmark.rate / 1e12:.3g} TFLOP/s.\n")
    print("| Work | Method | Median ms | Speed | Peak GB | Share of that rate |\n|---|---|--:|--:|--:|--:|")
    for name in arguments.only.split(","):
        getattr(benchmark, name)()


if __name__ == "__main__":
    with reporting():
        main()
