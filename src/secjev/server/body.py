"""Request bodies, bounded in size before and after decompression."""

import sys
from io import BytesIO

from fastapi import Request
from starlette.requests import ClientDisconnect

from secjev.protocol.limits import MAX_BODY_BYTES
from secjev.server.errors import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _too_large() -> Refusal:
    return Refusal(413, "request_too_large", f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")


async def read_body(request: Request) -> bytes:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise Refusal(415, "unsupported_media_type", "images are not supported: send the request as JSON")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large()
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise _too_large()
    except ClientDisconnect:
        raise Refusal(400, "invalid_request_error", "the client left before the body ended") from None
    return bytes(body)


def decode_body(body: bytes, content_encoding: str) -> bytes:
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
