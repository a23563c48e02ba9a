"""What an image tower makes of an image, in the same form for every backbone."""

from typing import NamedTuple

from torch import Tensor


class Tokens(NamedTuple):
    """Unit vectors of width E: one that sums up the image, and one for each of its P patches."""

    every: Tensor  # [..., 1 + P, E], for a method that treats all alike
    grid: tuple[int, int]  # the patches' rows and columns

    @property
    def summary(self) -> Tensor:
        """[..., E]"""
        return self.every[..., 0, :]

    @property
    def patches(self) -> Tensor:
        """[..., P, E], row by row."""
        return self.every[..., 1:, :]

    def of_summary(self, values: Tensor) -> Tensor:
        """From a value for every token, [..., 1 + P], to the summary's, [...]"""
        return values[..., 0]

    def on_grid(self, values: Tensor) -> Tensor:
        """From a value for every token, [..., 1 + P], to the patches', [..., rows, columns]"""
        return values[..., 1:].unflatten(-1, self.grid)
