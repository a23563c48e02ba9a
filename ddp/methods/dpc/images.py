"""CoOp's image preparation."""

from pathlib import Path

from PIL import Image, ImageOps

from ddp.data.dataset import Examples
from ddp.features.images import Pixels


def centre_crop(image: Image.Image, size: int) -> Image.Image:
    return ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)


def crop_and_flip(image: Image.Image, size: int) -> Image.Image:
    from torchvision import transforms

    crop = transforms.RandomResizedCrop(size, (0.08, 1), interpolation=transforms.InterpolationMode.BICUBIC)
    return transforms.RandomHorizontalFlip()(crop(image))


def open_pixels(examples: Examples, size: int) -> Pixels:
    return Pixels([Path(path) for path, _ in examples], size, crop_and_flip, centre_crop)
