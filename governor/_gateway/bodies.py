"""Reading and writing JSON bodies. Each request repeats a whole conversation, so speed counts."""

import json
from typing import Any

import orjson

from governor._gateway.problems import Problem

MOST_BYTES = 64 * 2**20
TOO_LARGE = f"is larger than {MOST_BYTES >> 20} MB"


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
