"""The authors' training augmentation: a square of one colour, and then two operations that each apply half the time.

Every operation takes a strength from 1/9 to 1. All randomness comes from torch's default generator.
"""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image, ImageEnhance, ImageOps

from ddp.data.images import squash

Colour = tuple[int, int, int]
Operation = Callable[[Image.Image, float], Image.Image]

GREY = (128, 128, 128)
STRENGTHS = 9
FIRST_SQUARE = 0.2  # of the image's side
# What a strength of 1 stands for:
SHEAR = 0.3
TRANSLATION = 150 / 331  # of the image's side
DEGREES = 30
ENHANCEMENT = 0.9
CUT_OUT = 20 / 224  # of the image's side


def _draw(count: int) -> int:
    return int(torch.randint(count, ()))


def _draw_sign() -> int:
    return 2 * _draw(2) - 1


def _cut_out(image: Image.Image, share: float, colour: Colour) -> Image.Image:
    """Paint a square around a random point. It may reach past the edge."""
    side = round(share * image.width)
    left = _draw(image.width) - side // 2
    top = _draw(image.height) - side // 2
    painted = image.copy()
    painted.paste(colour, (left, top, left + side, top + side))
    return painted


def _shear(image: Image.Image, x: float = 0, y: float = 0) -> Image.Image:
    factor = SHEAR * _draw_sign()
    matrix = (1, factor * x, 0, factor * y, 1, 0)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC, fillcolor=GREY)


def _translate(image: Image.Image, x: float = 0, y: float = 0) -> Image.Image:
    pixels = TRANSLATION * image.width * _draw_sign()
    return image.transform(image.size, Image.Transform.AFFINE, (1, 0, pixels * x, 0, 1, pixels * y), fillcolor=GREY)


def _enhance(enhancer: Any, strength: float) -> Image.Image:
    return enhancer.enhance(1 + ENHANCEMENT * strength * _draw_sign())


OPERATIONS: dict[str, Operation] = {
    "invert": lambda image, strength: ImageOps.invert(image),
    "autocontrast": lambda image, strength: ImageOps.autocontrast(image),
    "equalize": lambda image, strength: ImageOps.equalize(image),
    "posterize": lambda image, strength: ImageOps.posterize(image, round(8 - 4 * strength)),
    "solarize": lambda image, strength: ImageOps.solarize(image, round(256 * (1 - strength))),
    "sharpness": lambda image, strength: _enhance(ImageEnhance.Sharpness(image), strength),
    "contrast": lambda image, strength: _enhance(ImageEnhance.Contrast(image), strength),
    "colour": lambda image, strength: _enhance(ImageEnhance.Color(image), strength),
    "brightness": lambda image, strength: _enhance(ImageEnhance.Brightness(image), strength),
    "shear x": lambda image, strength: _shear(image, x=strength),
    "shear y": lambda image, strength: _shear(image, y=strength),
    "translate x": lambda image, strength: _translate(image, x=strength),
    "translate y": lambda image, strength: _translate(image, y=strength),
    "rotate": lambda image, strength: image.rotate(DEGREES * strength, fillcolor=GREY),  # never clockwise
    "cut-out": lambda image, strength: _cut_out(image, CUT_OUT * strength, GREY),
}


def augment(image: Image.Image, size: int) -> Image.Image:
    image = _cut_out(squash(image, size), FIRST_SQUARE, (_draw(256), _draw(256), _draw(256)))
    operations = list(OPERATIONS.values())
    for _ in range(2):
        operation = operations[_draw(len(operations))]
        strength = (1 + _draw(STRENGTHS)) / STRENGTHS
        if _draw(2):
            image = operation(image, strength)
    return image
