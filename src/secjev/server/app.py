"""The routes, the bearer key and request ids."""

import asyncio
import hmac
import logging
import uuid
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from secjev import __version__
from secjev.protocol.errors import RequestError
from secjev.protocol.request import validate_request
from secjev.protocol.values import parse_json
from secjev.runtime.model import Model
from secjev.server.body import decode_body, read_body
from secjev.server.errors import Refusal, json_response, request_error_response

_ALIAS = "jev-latest"  # the official SDK's default
_log = logging.getLogger("uvicorn.error")


def create_app(model: Model, api_key: str | None = None) -> ASGIApp:
    """A System One server for `model`. With `api_key`, every request must carry it as a bearer key."""
    app = FastAPI(title="secjev", version=__version__, openapi_url=None, redirect_slashes=False)
    # One request at a time: the model uses every core, and the event loop stays free.
    worker = ThreadPoolExecutor(1, "secjev-inference")

    def answer(body: bytes, content_encoding: str) -> Response:
        request = validate_request(parse_json(decode_body(body, content_encoding)))
        if request.model and request.model != model.name and not request.model.startswith("jev-"):
            message = f"this server has the model {model.name!r} (or {_ALIAS!r}), not {request.model[:80]!r}"
            raise Refusal(400, "invalid_request_error", message)
        return json_response(model.respond(request))

    @app.post("/v1/systemone")
    async def system_one(request: Request) -> Response:
        try:
            body, encoding = await read_body(request), request.headers.get("content-encoding", "")
            return await asyncio.get_running_loop().run_in_executor(worker, answer, body, encoding)
        except RequestError as error:
            return request_error_response(error)
        except Refusal as refusal:
            return refusal.response
        except Exception:
            _log.exception("A request failed")
            return Refusal(500, "api_error", "the request failed; the server's log says why").response

    @app.get("/v1/models")
    async def models() -> Response:
        names = {model.name: f"secjev {model.name}, {model.precision}", _ALIAS: f"An alias of {model.name}"}
        entries = [{"name": n, "description": text, "release_date": model.released} for n, text in names.items()]
        return json_response({"models": entries})

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        kind = "not_found_error" if error.status_code == 404 else "invalid_request_error"
        message = f"{error.detail}. The routes are POST /v1/systemone and GET /v1/models"
        return Refusal(error.status_code, kind, message, dict(error.headers or {})).response

    return _Gate(app, api_key)


class _Gate:
    """Checks the key before a body is read, and puts a request id on every response."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app, self._key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-typesafe-request-id", uuid.uuid4().hex.encode())]
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_id)

    def _refusal(self, scope: Scope) -> Response | None:
        if self._key is None:
            return None
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(key.strip().encode("latin-1"), self._key.encode()):
            return None
        message = "the API key is wrong" if key else "send the API key as `Authorization: Bearer KEY`"
        return Refusal(401, "authentication_error", message, {"WWW-Authenticate": "Bearer"}).response
