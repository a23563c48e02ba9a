"""Pictures of the prompts themselves: the paper's Figures 3a, 3b and D.1."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ddp.figures.canvas import encode_figure, plain_text, shorten
from ddp.methods.prompts.bank import Bank

MOST_POINTS = 1280
MOST_NAMED = 24


def _list_arrays(bank: Bank) -> dict[str, tuple[np.ndarray, list[str]]]:
    """Each learned array as [rows, S, vectors, W], with the names of its rows."""
    tasks = [f"task {number + 1}" for number in range(len(bank.tasks))]
    owners = {"class": bank.classes, "task": tasks, "global": ["all classes"]}[bank.sharing]
    found = {f"{kind} prompts": (bank.arrays[kind], owners) for kind in ("text", "visual") if kind in bank.arrays}
    if "text" not in bank.arrays:
        found = {"class vectors": (bank.arrays["vectors"], bank.classes)} | found
    return {kind: (x.reshape(*x.shape[:2], -1, x.shape[-1]), names) for kind, (x, names) in found.items()}


def _label_at_the_sides(axes: Axes, points: np.ndarray, names: list[str]) -> None:
    """In two evenly spaced columns, so that no two names overlap however close their points lie."""
    axes.margins(x=0.55)
    halves = np.array_split(points[:, 0].argsort(), 2)
    for half, side, alignment in zip(halves, (0.22, 0.78), ("right", "left"), strict=True):
        upwards = half[points[half, 1].argsort()]
        for place, index in enumerate(upwards):
            axes.annotate(
                shorten(names[index], 16),
                tuple(points[index]),
                (side, (place + 0.5) / len(upwards)),
                textcoords="axes fraction",
                fontsize=7,
                ha=alignment,
                va="center",
                arrowprops={"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.5, "relpos": (side < 0.5, 0.5)},
            )


@plain_text
def draw_embedding(bank: Bank, polarities: list[str]) -> bytes | None:
    """t-SNE of every prompt's vectors, coloured by owner. None where there are too few."""
    panels = {
        f"{polarity.capitalize()} {kind}": (array[:, index, : max(1, MOST_POINTS // len(array))], names)
        for kind, (array, names) in _list_arrays(bank).items()
        for index, polarity in enumerate(polarities)
        if len(array) * array.shape[2] > 3 and np.ptp(array[:, index], axis=(0, 1)).any()
    }
    if not panels:
        return None
    rows = -(-len(panels) // 2)
    figure = Figure((10, 3.8 * rows), layout="constrained")
    for place, (title, (array, names)) in enumerate(panels.items(), 1):
        points = array.reshape(-1, array.shape[-1])
        tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=500, metric="cosine", random_state=0)
        placed = tsne.fit_transform(points).reshape(len(array), -1, 2)
        axes = figure.add_subplot(rows, 2, place)
        for index, (name, own) in enumerate(zip(names, placed, strict=True)):
            colour = colormaps["tab20"]((2 * index + index // 10) % 20)
            axes.scatter(own[:, 0], own[:, 1], s=14, label=shorten(name, 16), color=colour)
        axes.set(title=title, xticks=[], yticks=[])
        axes.margins(0.1)
        if len(names) <= MOST_NAMED and placed.shape[1] == 1:
            _label_at_the_sides(axes, placed[:, 0], names)
    if len(names) <= MOST_NAMED and placed.shape[1] > 1:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7, fontsize=8, frameon=False)
    return encode_figure(figure)


@plain_text
def draw_similarities(bank: Bank) -> bytes | None:
    """The cosine of each positive prompt with each negative one. None with one polarity."""
    kind, (array, names) = list(_list_arrays(bank).items())[-1]
    if array.shape[1] == 1:
        return None
    flat = array.reshape(len(array), 2, -1)
    positive, negative = (flat / np.linalg.norm(flat, axis=-1, keepdims=True).clip(1e-12)).transpose(1, 0, 2)
    side = 5.5 if len(names) <= MOST_NAMED else 9
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.add_subplot(title=f"Cosine of the {kind}", ylabel="positive", xlabel="negative")
    figure.colorbar(axes.imshow(positive @ negative.T), shrink=0.7)
    ticks = range(0, len(names), -(-len(names) // 80))
    labels = [shorten(names[tick], 16) for tick in ticks]
    size = 8 if len(names) <= MOST_NAMED else 6
    axes.set_xticks(ticks, labels, rotation=90, fontsize=size)
    axes.set_yticks(ticks, labels, fontsize=size)
    return encode_figure(figure)
