"""Serving the page on this machine alone."""

import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from waitress import create_server

from ddp.base.errors import DDPError
from ddp.review.app import MAX_REQUEST, create_app
from ddp.review.session import ReviewSession

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8461  # a browser keeps unsaved answers by port, so it should be the same at each start
THREADS = 8


def listen(port: int | None) -> socket.socket:
    """Without a port: the usual one, or else any that is free."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        raise DDPError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None


def open_browser(address: str, folder: Path) -> None:
    """Through a file in a private folder, since every user of the machine can read a browser's command line."""
    page = folder / "review.html"
    redirect = f'<meta http-equiv="refresh" content="0;url={address}">'
    page.write_text(f'<!doctype html>{redirect}<a href="{address}">Go on</a>')
    # A browser in the terminal would not return.
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


def serve(session: ReviewSession, listening: socket.socket, announce: Callable[[str], None]) -> None:
    """Until an interrupt."""
    token = secrets.token_urlsafe(24)
    port = listening.getsockname()[1]
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid of thumbnails is no overload
    app = create_app(session, port, token)
    server = create_server(app, sockets=[listening], threads=THREADS, max_request_body_size=MAX_REQUEST)
    session.start()
    try:
        announce(f"http://{LOOPBACK}:{port}/{token}/")
        server.run()
    finally:
        session.stop()
