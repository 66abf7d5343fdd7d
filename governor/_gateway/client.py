"""The caller's side of one request: a relayed reply, an error, or signs of life meanwhile."""

import json
from contextlib import suppress
from typing import Any

from aiohttp import HttpVersion11, web
from multidict import MultiMapping

from governor._gateway.problems import Problem
from governor._wire.errors import Errors

EVENT_STREAM = "text/event-stream"


class Client:
    def __init__(self, request: web.Request, errors: Errors) -> None:
        self._request, self._errors = request, errors
        self._stream: web.StreamResponse | None = None
        self.takes_events = False

    @property
    def has_left(self) -> bool:
        transport = self._request.transport
        return transport is None or transport.is_closing()

    @property
    def is_behind(self) -> bool:
        """Whether it has yet to take what was written."""
        transport = self._request.transport
        return transport is not None and transport.get_write_buffer_size() > 0

    @property
    def has_status(self) -> bool:
        return self._stream is not None

    async def begin(self, status: int, headers: MultiMapping[str] | dict[str, str]) -> None:
        if self._stream is None:
            self._stream = web.StreamResponse(status=status, headers=headers)
            await self._stream.prepare(self._request)

    async def write(self, piece: bytes) -> None:
        assert self._stream is not None
        await self._stream.write(piece)

    async def keep_waiting(self) -> None:
        """Reset the client's idle time-out. This never waits for the client."""
        transport = self._request.transport
        if transport is None or self.has_left or self.is_behind:
            return
        if self.takes_events:
            await self.begin(200, {"content-type": EVENT_STREAM, "cache-control": "no-cache"})
            await self.write(
                self._errors.keepalive_for(self._request.headers.get("originator", ""))
            )
        elif self._request.version == HttpVersion11:
            # Python's http.client skips no interim status but 100, which Node's fetch refuses.
            is_python = "python" in self._request.headers.get("user-agent", "").lower()
            interim = b"100 Continue" if is_python else b"103 Early Hints"
            transport.write(b"HTTP/1.1 %s\r\n\r\n" % interim)

    def drop(self) -> None:
        if transport := self._request.transport:
            transport.abort()

    async def reply(self, status: int, headers: MultiMapping[str], body: bytes) -> web.Response:
        return web.Response(status=status, headers=headers, body=body)

    async def finish(self, last: bytes = b"") -> web.StreamResponse:
        assert self._stream is not None
        with suppress(ConnectionError):
            await self._stream.write_eof(last)
        return self._stream

    async def fail(self, problem: Problem, before: bytes = b"") -> web.StreamResponse:
        body = self._errors.body(problem.status, problem.message, problem.code)
        if self._stream is not None:
            return await self.fail_in_stream(body, before)
        return web.Response(
            status=problem.status,
            body=json.dumps(body).encode(),
            content_type="application/json",
            headers=problem.headers,
        )

    async def fail_in_stream(self, body: dict[str, Any], before: bytes = b"") -> web.StreamResponse:
        assert self._stream is not None
        if self._stream.content_type == EVENT_STREAM:
            return await self.finish(before + self._errors.events(body))
        self.drop()  # nothing else tells half a body from a whole one
        return self._stream
