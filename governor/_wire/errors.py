"""Errors and signs of life in each API's own shape, for answering in a model's place."""

import json
from typing import Any

from governor._wire.fields import as_dict, string

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_GOOGLE_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    504: "DEADLINE_EXCEEDED",
}


class Errors:
    """OpenAI's shapes, which most servers share."""

    stop_status = 402
    """The status on which the API's clients show the message, and do not ask again."""
    keepalive = b": waiting\n\n"

    def keepalive_for(self, originator: str) -> bytes:
        return self.keepalive

    def body(self, status: int, message: str, code: str | None = None) -> dict[str, Any]:
        kind = _TYPES.get(status, "api_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def events(self, body: dict[str, Any]) -> bytes:
        """An error's body, as the end of a stream."""
        return _event(body)


class ResponsesErrors(Errors):
    stop_status = 400

    def keepalive_for(self, originator: str) -> bytes:
        """Codex ignores comments; the SDKs' helpers refuse any event before the reply's first."""
        event = b'event: keepalive\ndata: {"type":"keepalive"}\n\n'
        return event if "codex" in originator.lower() else self.keepalive

    def events(self, body: dict[str, Any]) -> bytes:
        """The SDKs raise on the first of these. Codex reads only the second."""
        error = as_dict(body.get("error"))
        said = {"code": error.get("code"), "message": string(error, "message")}
        failed = {"object": "response", "status": "failed", "output": [], "error": said}
        return _event({"type": "error", **said, "error": error}) + _event(
            {"type": "response.failed", "response": failed}
        )


class MessagesErrors(Errors):
    keepalive = b'event: ping\ndata: {"type":"ping"}\n\n'

    def body(self, status: int, message: str, code: str | None = None) -> dict[str, Any]:
        error = {"type": _TYPES.get(status, "api_error"), "message": message}
        return {"type": "error", "error": error}

    def events(self, body: dict[str, Any]) -> bytes:
        return _event({**body, "type": "error"})


class GeminiErrors(Errors):
    keepalive = b"\n"  # Google's Python SDK takes a comment for a piece of JSON

    def body(self, status: int, message: str, code: str | None = None) -> dict[str, Any]:
        name = _GOOGLE_STATUSES.get(status, "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}


def _event(data: dict[str, Any]) -> bytes:
    name = "event: error\n" if data.get("type") == "error" else ""
    name = "event: response.failed\n" if data.get("type") == "response.failed" else name
    return f"{name}data: {json.dumps(data)}\n\n".encode()
