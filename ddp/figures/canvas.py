"""Matplotlib figures as bytes, with every name drawn as plain text."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def plain_text() -> Iterator[None]:
    """Text takes the style when it is made, and ticks are made while saving, so this spans both."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        yield


def encoded(figure: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=dpi)
    return content.getvalue()


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def shortened(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"
