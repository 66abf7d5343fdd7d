"""Reading and writing JSON bodies. Each request repeats a whole conversation, so speed counts."""

import asyncio
import json
from contextlib import nullcontext
from typing import Any

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from governor._gateway.problems import Problem

MOST_BYTES = 64 * 2**20
TOO_LARGE = f"is larger than {MOST_BYTES >> 20} MB"


async def read(request: web.Request, patience: float) -> bytes:
    """Unpacked. The request's own `read` would keep a copy for as long as the reply takes."""
    content, pieces, size = request.content, [], 0
    if (request.content_length or 0) > MOST_BYTES:
        raise _too_large()
    try:
        async with nullcontext() if content.is_eof() else asyncio.timeout(patience):
            while piece := await content.read(MOST_BYTES + 1):
                pieces.append(piece)
                if (size := size + len(piece)) > MOST_BYTES:
                    raise _too_large()
    except TimeoutError:
        raise Problem(408, f"the request's body took over {patience:g} s") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Problem(400, "the request's body is cut short, or cannot be unpacked") from None
    return b"".join(pieces)


def _too_large() -> Problem:
    return Problem(413, f"the request's body {TOO_LARGE}")


def parsed(raw: bytes) -> Any:
    """None if it is not JSON."""
    try:
        return orjson.loads(raw)
    except ValueError as error:
        if "surrogate" not in str(error):
            return None
    try:  # JavaScript cuts text in the middle of an emoji, and providers accept that
        return json.loads(raw)
    except (ValueError, RecursionError):
        return None


def request_body(raw: bytes, history_field: str | None) -> dict[str, Any]:
    body = parsed(raw)
    if not isinstance(body, dict):
        raise Problem(400, "the body must be a JSON object, nested at most 1,000 levels deep")
    if not isinstance(body.get(history_field or ""), _HISTORIES.get(history_field, list | None)):
        raise Problem(400, f"{history_field} must be a list")
    if not isinstance(body.get("stream_options"), dict | None):
        raise Problem(400, "stream_options must be an object")
    return body


_HISTORIES: dict[str | None, Any] = {
    None: object,
    "input": list | str | None,
    "contents": list | dict | str | None,
}


def changed(raw: bytes, body: dict[str, Any], changes: dict[str, Any]) -> bytes:
    """New fields are put after the caller's own bytes."""
    if all(body.get(name) == value for name, value in changes.items()):
        return raw
    if body and body.keys().isdisjoint(changes):
        return b"".join([memoryview(raw)[: raw.rindex(b"}")], b",", _written(changes)[1:]])
    return _written(body | changes)


def _written(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # half an emoji, or more than 255 levels
        return json.dumps(value, separators=(",", ":")).encode()
