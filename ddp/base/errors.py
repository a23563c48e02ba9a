"""The one exception that is meant for users, and how a program reports it."""

import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType


class DDPError(Exception):
    """Bad input or settings. The message names the cause and, where there is one, the remedy."""


class BusyError(DDPError):
    """The same request may succeed later."""


def fail(error: DDPError) -> None:
    raise error


def join_some(items: Sequence[str], separator: str = ", ", most: int = 20) -> str:
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


def format_count(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or one + 's'}"


@contextmanager
def reporting() -> Iterator[None]:
    """Send the library's notes to standard error, and end with one message instead of a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not fit the terminal's encoding
    log = logging.getLogger("ddp")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    except (DDPError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None


def silence_interrupts() -> None:
    """Let Ctrl-C end the program without a traceback. A program calls this before its slow imports."""
    usual = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not issubclass(kind, KeyboardInterrupt):
            usual(kind, error, traceback)

    sys.excepthook = report


def make_printable(text: str) -> str:
    """A name cannot break a row or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
