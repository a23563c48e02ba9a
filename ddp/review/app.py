"""The page's addresses, and who may ask for them."""

import secrets
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, TypeAdapter, ValidationError

from ddp.base.errors import BusyError, DDPError
from ddp.review.pictures import LARGE, SMALL, reduced
from ddp.review.views import Json, Views
from ddp.review.workbench import Workbench

PAGE = Path(__file__).with_name("page")
MAX_REQUEST = 2**20
MAX_SHIFT = 12
KEPT_THUMBNAILS = 3000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Key = Annotated[bytes, BeforeValidator(lambda text: bytes.fromhex(str(text)))]
Shift = Annotated[float, Field(ge=-MAX_SHIFT, le=MAX_SHIFT)]
KEY: TypeAdapter[bytes] = TypeAdapter(Key)


class Asked(BaseModel):
    """All that a request may say. Each address reads its own part."""

    name: str = ""  # of a class
    new_name: str = ""
    text: str | None = None
    like: list[Key] = []
    shown: list[Key] = []
    answers: dict[Key, bool | None] = {}
    view: Literal["all", "search", "tagged", "questions", "answered", "threshold"] = "all"
    page: NonNegativeInt = 0
    shift: Shift = 0
    photo: Key = b""
    version: str = ""


def _asked() -> Asked:
    return Asked.model_validate(request.get_json())


def _picture(content: bytes) -> Response:
    return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400, immutable"})


def _showing(bench: Workbench, views: Views) -> Blueprint:
    routes = Blueprint("showing", __name__)

    @lru_cache(KEPT_THUMBNAILS)  # in memory alone, so that none outlasts its photograph
    def thumbnail(row: int) -> bytes:
        return reduced(bench.album.file(row), SMALL)

    @routes.get("/")
    @routes.get("/<name>")
    def page(name: str = "index.html") -> Response:
        kind = "text/javascript" if name.endswith(".js") else None  # Windows may know the suffix as plain text
        return send_from_directory(PAGE, name, mimetype=kind)

    @routes.get("/small/<key>")
    def small(key: str) -> Response:
        return _picture(thumbnail(bench.album.row(KEY.validate_python(key))))

    @routes.get("/large/<key>")
    def large(key: str) -> Response:
        return _picture(reduced(bench.album.file(bench.album.row(KEY.validate_python(key))), LARGE))

    @routes.post("/api/state")
    def state() -> Json:
        return views.state()

    @routes.post("/api/grid")
    def grid() -> Json:
        asked = _asked()
        match asked.view:
            case "all":
                return views.everything(asked.page)
            case "search":
                return views.search(asked.text, asked.like, asked.page)
            case "tagged":
                return views.tagged(asked.name, asked.page)
            case "questions":
                return views.questions(asked.name, asked.shown)
            case "answered":
                return views.answered(asked.name, asked.page)
            case "threshold":
                return views.threshold(asked.name, asked.shift, asked.page)

    @routes.post("/api/photo")
    def photo() -> Json:
        return views.photo(_asked().photo)

    @routes.post("/api/where")
    def where() -> Json:
        asked = _asked()
        return views.where(asked.photo, asked.name)

    return routes


def _changing(bench: Workbench) -> Blueprint:
    routes = Blueprint("changing", __name__)

    @routes.post("/api/change/<what>")
    def change(what: str) -> Json:
        asked = _asked()
        match what:
            case "make":
                bench.make(asked.name, asked.text, asked.like)
            case "answer":
                bench.answer(asked.name, asked.answers)
            case "threshold":
                bench.move_threshold(asked.name, asked.shift)
            case "rename":
                bench.rename(asked.name, asked.new_name)
            case "remove":
                bench.remove(asked.name)
            case "undo":
                bench.document.undo(asked.version)
            case "preview-sidecars":
                bench.preview_sidecars()
            case "write-sidecars":
                bench.write_sidecars()
            case _:
                abort(404)
        return {}

    return routes


def _refusal(error: Exception) -> tuple[dict[str, Any], int]:
    return {"error": str(error)}, 503 if isinstance(error, BusyError) else 400


def create_app(bench: Workbench, port: int, token: str) -> Flask:
    """Every address starts with the token. A cookie would reach the other servers on this machine too."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    for routes in (_showing(bench, Views(bench)), _changing(bench)):
        app.register_blueprint(routes, url_prefix=f"/{token}")
    for kind in (DDPError, OSError, ValidationError):
        app.register_error_handler(kind, _refusal)

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host")
        own_host = host in (f"127.0.0.1:{port}", f"localhost:{port}")
        own_origin = request.headers.get("Origin") in (None, f"http://{host}")
        given = request.path.split("/")[1]
        if not (own_host and own_origin and secrets.compare_digest(given.encode(), token.encode())):
            abort(403, "Open the whole address that `ddp review` printed. It is new at each start.")

    for name, view in app.view_functions.items():
        if name not in ("showing.page", "showing.small", "showing.large"):
            app.view_functions[name] = bench.device.turn()(view)

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app
