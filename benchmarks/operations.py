"""The floating-point operations that ViT-B/16 needs: only matrix products count, and only the necessary ones."""

TOKENS = 197
WIDTH = 768
OUTPUT = 512
LENGTH = 16
DEPTH = 12
PROMPTED = 5
TEXT_TOKENS = 20
TEXT_WIDTH = 512

LINEAR = 24 * TOKENS * WIDTH**2
QKV = LINEAR // 4
ATTENTION = 4 * TOKENS**2 * WIDTH
PREFIX = 4 * TOKENS * LENGTH * WIDTH
PATCHES = 2 * TOKENS * WIDTH * 3 * 16**2
PROJECTION = 2 * TOKENS * WIDTH * OUTPUT

STEM = PATCHES + (DEPTH - PROMPTED) * (LINEAR + ATTENTION)
PLAIN = PATCHES + DEPTH * (LINEAR + ATTENTION) + PROJECTION
FORWARD = PROMPTED * (LINEAR + ATTENTION + PREFIX) - QKV + PROJECTION
# Frozen weights need no gradient, nor do the image's own tokens in the first prompted block.
BACKWARD = PROMPTED * LINEAR - QKV + (PROMPTED - 1) * 2 * (ATTENTION + PREFIX) + 1.5 * PREFIX + PROJECTION
SENTENCE = DEPTH * 24 * TEXT_TOKENS * TEXT_WIDTH**2


def scoring(images: int, classes: int) -> float:
    return images * (STEM + QKV + 2 * classes * FORWARD)


def training(images: int, classes: int, batch_size: int = 8, cached: bool = False) -> float:
    each = (0 if cached else STEM) + QKV + 2 * classes * (FORWARD + BACKWARD + 2 * SENTENCE / batch_size)
    return images * each
