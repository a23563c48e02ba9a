"""The page's addresses, and who may ask for them."""

import io
import secrets
from functools import lru_cache
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from PIL import Image
from pydantic import ValidationError

from ddp.base.errors import BusyError, DDPError
from ddp.data.images import read_image
from ddp.review.asked import Asked
from ddp.review.changes import make_change
from ddp.review.session import ReviewSession
from ddp.review.state import Json, State
from ddp.review.views import Views

PAGE = Path(__file__).with_name("page")
MAX_REQUEST = 2**20
SMALL = 360  # pixels on a picture's longer side
LARGE = 1800
KEPT_THUMBNAILS = 3000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _draw_picture(path: Path, side: int) -> bytes:
    """An upright JPEG, without the photograph's metadata."""

    def encode(image: Image.Image) -> bytes:
        image.thumbnail((side, side))
        content = io.BytesIO()
        image.save(content, "JPEG", quality=82, comment=b"", xmp=b"")
        return content.getvalue()

    return read_image(path, encode, least=side * 3 // 4)


def _show(state: State, views: Views, what: str, asked: Asked) -> Json:
    match what:
        case "state":
            return state.show()
        case "grid":
            return views.show_grid(asked)
        case "suggestions":
            return views.show_suggestions()
        case "left-out":
            return views.show_left_out()
        case "photo":
            return views.show_photo(asked.photo)
        case "where":
            return views.show_map(asked)
    abort(404)


def _build_routes(session: ReviewSession) -> Blueprint:
    routes = Blueprint("page", __name__)
    state = State(session)
    views = Views(session)

    @lru_cache(KEPT_THUMBNAILS)  # in memory alone, so that none outlasts its photograph
    def draw_thumbnail(key: bytes) -> bytes:
        return _draw_picture(session.find_file(key), SMALL)

    @routes.get("/")
    @routes.get("/<name>")
    def send_page(name: str = "index.html") -> Response:
        kind = "text/javascript" if name.endswith(".js") else None  # Windows may know the suffix as plain text
        return send_from_directory(PAGE, name, mimetype=kind)

    @routes.get("/<any(small, large):size>/<photo>")
    def send_picture(size: str, photo: str) -> Response:
        key = Asked.model_validate({"photo": photo}).photo
        content = draw_thumbnail(key) if size == "small" else _draw_picture(session.find_file(key), LARGE)
        return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400, immutable"})

    routes.post("/api/keywords")(views.show_keywords)  # it may take minutes, and needs no device

    @routes.post("/api/<what>")
    @session.using_device()
    def show(what: str) -> Json:
        return _show(state, views, what, Asked.model_validate(request.get_json()))

    @routes.post("/api/change/<what>")
    @session.using_device()
    def change(what: str) -> Json:
        return {"notes": make_change(session, what, Asked.model_validate(request.get_json()))}

    return routes


def _refuse(error: Exception) -> tuple[dict[str, Any], int]:
    if isinstance(error, ValidationError):
        return {"error": "ddp does not understand that request. Reload the page."}, 400
    return {"error": str(error)}, 503 if isinstance(error, BusyError) else 400


def create_app(session: ReviewSession, port: int, token: str) -> Flask:
    """Every address starts with the token. A cookie would reach the other servers on this machine too."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    app.register_blueprint(_build_routes(session), url_prefix=f"/{token}")
    for kind in (DDPError, OSError, ValidationError):
        app.register_error_handler(kind, _refuse)

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host")
        own_host = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        own_origin = request.headers.get("Origin") in (None, f"http://{host}")
        given = request.path.split("/")[1]
        if not (own_host and own_origin and secrets.compare_digest(given.encode(), token.encode())):
            abort(403, "Open the whole address that `ddp review` printed. It is new at each start.")

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app
