"""The paper's training augmentation."""

from functools import cache
from typing import Any

import torch
from PIL import Image

from ddp.data.images import squash


@cache
def rand_augment() -> Any:
    from torchvision.transforms import RandAugment  # importing torchvision takes seconds

    return RandAugment(num_ops=2)


def augment(image: Image.Image, size: int) -> Image.Image:
    """Two random operations, then one square of a fifth of the side in a random colour."""
    image = rand_augment()(squash(image, size))
    side = size // 5
    left, top = torch.randint(size - side + 1, (2,)).tolist()
    image.paste(tuple(torch.randint(256, (3,)).tolist()), (left, top, left + side, top + side))
    return image
