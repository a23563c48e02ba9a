"""Matplotlib figures as bytes, with every name drawn as plain text."""

import base64
import io

import matplotlib
from matplotlib.figure import Figure

STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
# A decorator. Text takes the style when it is made, and ticks are made while saving, so it has to span both.
plain_text = matplotlib.rc_context(STYLE)  # type: ignore[arg-type]


def encode_figure(figure: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=dpi)
    return content.getvalue()


def as_data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def shorten(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"
