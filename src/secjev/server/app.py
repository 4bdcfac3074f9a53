"""The routes."""

import asyncio
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from secjev.packs import NAMES, get_pack
from secjev.protocol.errors import RequestError
from secjev.protocol.request import validate_request
from secjev.runtime.model import Model
from secjev.runtime.pipeline import Prepared
from secjev.server.body import Bodies, parse_body, plain_size
from secjev.server.errors import Refusal, json_response, request_error_response
from secjev.server.gate import Access, Gate
from secjev.server.guard_routes import GUARD_ROUTES, GuardRoutes
from secjev.server.metrics import Metrics
from secjev.server.openapi import description
from secjev.server.queue import LONG, Queue
from secjev.terminal import say

_ALIAS = "jev-latest"  # the official SDK's default
_PAGES = {
    "/": ("index.html", "html"),
    "/playground/app.css": ("app.css", "css"),
    **{f"/playground/{name}.js": (f"{name}.js", "javascript") for name in ("app", "cards", "panel", "server")},
}
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_NEEDS_KEY = ("/v1/systemone", "/v1/guard", "/v1/models", "/metrics", *GUARD_ROUTES)
_OPEN = ("/health", "/ready", "/openapi.json", "/packs.json", *_PAGES)


def create_app(model: Model, access: Access, queue_limit: int = 256) -> ASGIApp:
    app = Starlette()
    app.router.redirect_slashes = False
    metrics = Metrics()
    guards = GuardRoutes(model, metrics.registry)
    service = _Service(model, Queue(model, metrics, queue_limit))
    starts = {"/v1/systemone": service.prepare, "/v1/guard": guards.check, **guards.by_path}
    for path, start in starts.items():
        app.add_route(path, partial(service.queued, start=start), ["POST"], path)
    app.add_route("/ready", service.ready)
    names = {model.name: f"secjev {model.name}, {model.precision}", _ALIAS: f"An alias of {model.name}"}
    models = [{"name": name, "description": text, "release_date": model.released} for name, text in names.items()]
    readable: dict[str, Callable[[], Response]] = {
        "/v1/models": lambda: json_response({"models": models}),
        "/health": lambda: json_response({"status": "ok"}),
        "/metrics": lambda: Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST),
        "/openapi.json": lambda: json_response(description()),
        "/packs.json": lambda: json_response(_examples()),
    }
    for path, make in (readable | {path: partial(_page, *file) for path, file in _PAGES.items()}).items():
        app.add_route(path, partial(_made, make), name=path)

    async def no_such_route(_: Request, error: Any) -> Response:
        kind = "not_found_error" if error.status_code == 404 else "invalid_request_error"
        message = f"{error.detail}. Ask at POST /v1/systemone; GET /openapi.json lists all routes"
        return Refusal(error.status_code, kind, message, dict(error.headers or {})).response

    app.add_exception_handler(HTTPException, no_such_route)

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        """`queued` handles its own errors, so the usual request skips Starlette's layers, and their time."""
        start = scope.get("method") == "POST" and starts.get(scope["path"])
        await (await service.queued(Request(scope, receive), start) if start else app)(scope, receive, send)

    return Gate(route, access, metrics, dict.fromkeys(_NEEDS_KEY, True) | dict.fromkeys(_OPEN, False))


async def _made(make: Callable[[], Response], _: Request) -> Response:
    return make()


async def _unless_left(request: Request, answer: "asyncio.Future[Any]") -> Response:
    """The answer is awaited directly: each further turn of the event loop would add to every request's time."""
    left = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
    left.add_done_callback(lambda _: answer.cancel())  # it ends with the response at the latest
    try:
        return json_response(await answer)
    except asyncio.CancelledError:
        if left.done():
            return Response(status_code=499)
        raise


def _page(name: str, kind: str) -> Response:
    content = files(__package__).joinpath("playground", name).read_bytes()
    return Response(content, headers={"Content-Security-Policy": _PAGE_POLICY}, media_type=f"text/{kind}")


@cache
def _examples() -> list[dict[str, Any]]:
    return [{"name": p.name, "summary": p.summary, **p.example()} for p in map(get_pack, NAMES)]


class _Service:
    def __init__(self, model: Model, queue: Queue) -> None:
        self._model, self._queue, self._bodies = model, queue, Bodies()

    async def ready(self, _: Request) -> Response:
        return json_response({"status": "busy"}, 503) if self._queue.full else json_response({"status": "ready"})

    def prepare(self, data: Any) -> Prepared:
        request, name = validate_request(data), self._model.name
        if request.model and request.model != name and not request.model.startswith("jev-"):
            message = f"this server has the model {name!r} (or {_ALIAS!r}), not {request.model[:80]!r}"
            raise Refusal(400, "invalid_request_error", message)
        return self._model.pipeline.prepare(request)

    async def queued(self, request: Request, start: Callable[[Any], Any]) -> Response:
        """Parsing is work too, so it waits its turn, and the event loop stays free."""
        try:
            async with self._bodies.read(request) as body:
                encoding = request.headers.get("content-encoding", "")
                size = plain_size(body, encoding, LONG.bytes)
                answer = asyncio.wrap_future(self._queue.submit(lambda: start(parse_body(body, encoding)), size))
                return await _unless_left(request, answer)
        except RequestError as error:
            return request_error_response(error)
        except Refusal as refusal:
            return refusal.response
        except Exception as error:  # its message could quote the request
            say(f"A request failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            return Refusal(500, "api_error", "the request failed; the server's log says where").response
