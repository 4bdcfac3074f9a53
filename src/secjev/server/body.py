"""Request bodies, bounded in size before and after decompression."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO
from typing import Any

from starlette.requests import ClientDisconnect, Request

from secjev.protocol.limits import MAX_BODY_BYTES
from secjev.protocol.values import parse_json
from secjev.server.errors import Refusal, overloaded

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HELD_BYTES = 16 * MAX_BODY_BYTES
_UNCOUNTED_BYTES = 16 * 1024  # so that a few large bodies can't crowd out all small ones
_READ_SECONDS = 30


def _too_large() -> Refusal:
    return Refusal(413, "request_too_large", f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")


class Bodies:
    """The bodies that are being read or wait for an answer, which together have a limit too."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytearray]:
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise Refusal(415, "unsupported_media_type", "images are not supported: send the request as JSON")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()
        body = bytearray()
        try:
            await self._fill(body, request)
            yield body
        finally:
            self._held -= len(body)

    async def _fill(self, body: bytearray, request: Request) -> None:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in request.stream():
                    if len(body) + len(chunk) > MAX_BODY_BYTES:
                        raise _too_large()
                    if self._held + len(chunk) > _HELD_BYTES and len(body) + len(chunk) > _UNCOUNTED_BYTES:
                        raise overloaded(1)
                    body += chunk
                    self._held += len(chunk)
        except ClientDisconnect:
            raise Refusal(400, "invalid_request_error", "the client left before the body ended") from None
        except TimeoutError:
            raise Refusal(408, "timeout_error", f"the body didn't arrive within {_READ_SECONDS} seconds") from None


def plain_size(body: bytearray, content_encoding: str, most: int) -> int:
    """The body's length after decompression, or some length above `most`. This is quick, whatever the body holds."""
    if len(body) > most or content_encoding.strip().lower() != "zstd":
        return len(body)
    decompressor = zstd.ZstdDecompressor()
    try:
        size = len(decompressor.decompress(body, most + 1))
    except zstd.ZstdError:
        return len(body)
    return most + 1 if decompressor.unused_data else size


def parse_body(body: bytearray, content_encoding: str) -> Any:
    return parse_json(_decoded(bytes(body), content_encoding))


def _decoded(body: bytes, content_encoding: str) -> bytes:
    encoding = content_encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding != "zstd":
        raise Refusal(415, "unsupported_media_type", f"Content-Encoding must be zstd or absent, not {encoding!r}")
    try:
        with zstd.open(BytesIO(body)) as file:
            content = file.read(MAX_BODY_BYTES + 1)
    except (zstd.ZstdError, EOFError) as error:
        raise Refusal(400, "invalid_request_error", f"the zstd body is damaged: {error}") from None
    if len(content) > MAX_BODY_BYTES:
        raise _too_large()
    return content
