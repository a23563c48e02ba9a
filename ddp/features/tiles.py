"""Tiles: overlapping parts of a photograph, which a tower sees beside the whole picture, so that small things show.

A photograph's views are the whole picture, and then its tiles. A tile's box is its left, top, right and bottom, as
shares of the photograph's sides.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ddp.backbone.towers import Tokens
from ddp.data.images import squash
from ddp.features.regions import cluster_patches

TILES = 4  # with backbone.tiles
WIDENING = 1.2  # of tiles that would just touch, so that they overlap
FINER = 2  # so many cells of the merged grid lie along one patch of the whole picture
WHOLE = (0.0, 0.0, 1.0, 1.0)


class Views(NamedTuple):
    pixels: np.ndarray  # [1 + tiles, size, size, 3], or without tiles [size, size, 3]
    boxes: np.ndarray  # [tiles, 4]


def _divide_side(parts: int) -> list[tuple[float, float]]:
    length = min(1, WIDENING / parts)
    return [(start, start + length) for start in np.linspace(0, 1 - length, parts).tolist()]


def place_tiles(width: int, height: int, size: int, tiles: int) -> np.ndarray:
    """Their boxes, in the rows and columns that make them most nearly square.

    A photograph gets none if they would be smaller than the tower's input. Each box is then the whole picture.
    """

    def place(rows: int) -> list[tuple[float, ...]]:
        across = _divide_side(tiles // rows)
        return [(left, top, right, bottom) for top, bottom in _divide_side(rows) for left, right in across]

    def measure(boxes: list[tuple[float, ...]]) -> tuple[float, float]:
        return boxes[0][2] * width, boxes[0][3] * height

    layouts = (place(rows) for rows in range(1, tiles + 1) if tiles % rows == 0)
    boxes = min(layouts, key=lambda boxes: max(measure(boxes)) / min(measure(boxes)))
    return np.array(boxes if max(measure(boxes)) >= size else [WHOLE] * tiles, np.float32)


def cut_views(image: Image.Image, size: int, tiles: int) -> Views:
    whole = np.asarray(squash(image, size))
    if not tiles:
        return Views(whole, np.zeros((0, 4), np.float32))
    boxes = place_tiles(*image.size, size, tiles)
    crops = (image.crop(tuple(corners)) for corners in (boxes * (image.size * 2)).tolist())
    return Views(np.stack([whole, *(np.asarray(squash(crop, size)) for crop in crops)]), boxes)


def lacks_tiles(boxes: Tensor) -> Tensor:
    """[B, tiles, 4] → [B]"""
    return (boxes == boxes.new_tensor(WHOLE)).flatten(1).all(1)


def _measure_overlaps(starts: Tensor, ends: Tensor, patches: int) -> Tensor:
    """Along one side, how much of each cell of the merged grid lies in each patch of a view, [B, V, cells, patches]"""
    cells = torch.arange(FINER * patches + 1, device=starts.device)[:, None] / (FINER * patches)
    steps = torch.arange(patches + 1, device=starts.device) / patches
    edges = (starts[..., None] + steps * (ends - starts)[..., None])[:, :, None]
    return (torch.minimum(cells[1:], edges[..., 1:]) - torch.maximum(cells[:-1], edges[..., :-1])).clamp(min=0)


def merge_views(views: Tokens, boxes: Tensor) -> Tokens:
    """From tokens [B, views, 1 + P, E] to those of one picture on a finer grid.

    Each cell is the mean of all that the views see at its place. The tiles make half of the summary.
    """
    side = views.grid[0]
    left, top, right, bottom = torch.cat([boxes.new_tensor(WHOLE).expand_as(boxes[:, :1]), boxes], 1).unbind(-1)
    rows = torch.einsum(
        "bvry,bvyxe->bvrxe", _measure_overlaps(top, bottom, side), views.patches.unflatten(2, views.grid)
    )
    cells = torch.einsum("bvcx,bvrxe->brce", _measure_overlaps(left, right, side), rows).flatten(1, 2)
    summary = views.summary[:, :1] + views.summary[:, 1:].mean(1, keepdim=True)
    return Tokens(F.normalize(torch.cat([summary, cells], 1), dim=-1), (FINER * side, FINER * side))


def cluster_views(views: Tokens, boxes: Tensor, count: int) -> Tensor:
    """As `cluster_patches`. A photograph without tiles has half as many regions, twice, and so its usual scores."""
    usual = cluster_patches(views._replace(every=views.every[:, 0]), (count + 1) // 2)
    twice = torch.cat([usual, usual[:, 1 : 1 + count // 2]], 1)
    return torch.where(lacks_tiles(boxes)[:, None, None], twice, cluster_patches(merge_views(views, boxes), count))
