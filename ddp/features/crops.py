"""The usual crops of ImageNet's recipes, for the methods whose papers do not squash an image."""

from PIL import Image, ImageOps

CENTRE = 224 / 256  # of the short side


def crop_square(image: Image.Image, size: int) -> Image.Image:
    """The largest square in the centre."""
    return ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)


def crop_centre(image: Image.Image, size: int) -> Image.Image:
    """The same, without its margin."""
    larger = round(size / CENTRE)
    margin = (larger - size) // 2
    return crop_square(image, larger).crop((margin, margin, margin + size, margin + size))


def crop_and_flip(image: Image.Image, size: int, least_area: float = 0.08) -> Image.Image:
    from torchvision import transforms

    crop = transforms.RandomResizedCrop(size, (least_area, 1), interpolation=transforms.InterpolationMode.BICUBIC)
    return transforms.RandomHorizontalFlip()(crop(image))
