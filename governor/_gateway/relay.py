"""One request on its way to an upstream and back, which may be cut at any point."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from aiohttp import web

from governor._gateway.client import Client
from governor._gateway.problems import Problem
from governor._gateway.upstreams import Upstreams, broken, passed_on

CLIENT_LEFT = 499


class Target(NamedTuple):
    upstreams: Upstreams
    name: str
    url: str
    """With the request's own path and query."""
    patience: float
    """Seconds for which neither side may be silent."""


class Relay:
    """By itself it passes a request through uncounted."""

    def __init__(self, request: web.Request, client: Client, target: Target, body: bytes) -> None:
        self._request, self._client, self._target, self._raw = request, client, target, body
        self._scope: asyncio.Timeout | None = None
        self._cut_by: Problem | None = None
        self._heard_at: float | None = None
        """When the upstream was asked, or last sent something."""
        self._failure: Exception | None = None

    async def answer(self) -> web.StreamResponse:
        try:
            async with self._cuttable(), await self._send() as reply:
                await self._client.begin(reply.status, passed_on(reply.headers))
                while piece := await self._next(reply):
                    await self._client.write(piece)
        except Problem as problem:
            return await self._client.fail(problem)
        return await self._client.finish()

    @property
    def is_sent(self) -> bool:
        return self._heard_at is not None

    async def check(self, now: float) -> None:
        """Called several times a second."""
        target = self._target
        if self._client.has_left:
            self.cut(_client_left())
        elif self._heard_at and now - self._heard_at > target.patience:
            if self._client.is_behind:
                self._client.drop()
            self.cut(
                Problem(504, f"the upstream {target.name} was silent for {target.patience:g} s")
            )

    def cut(self, problem: Problem) -> None:
        if self._scope and not self._cut_by:
            self._cut_by = problem
            self._scope.reschedule(0)

    @asynccontextmanager
    async def _cuttable(self) -> AsyncIterator[None]:
        """Whatever ends the block early leaves it as a `Problem`. Accounts are settled outside."""
        try:
            async with asyncio.timeout(None) as self._scope:
                yield
        except (aiohttp.ClientError, OSError) as error:
            self._failure = error
            is_ours = self._client.has_left
            raise self._cut_by or (
                _client_left() if is_ours else broken(self._target.name, error)
            ) from None
        finally:
            self._scope = None

    async def _send(self) -> aiohttp.ClientResponse:
        body, self._raw = self._raw, b""  # a long stream should not keep it in memory
        self._heard_at, request, target = time.monotonic(), self._request, self._target
        return await target.upstreams.send(request.method, target.url, request.headers, body)

    async def _next(self, reply: aiohttp.ClientResponse) -> bytes:
        piece = await reply.content.readany()
        self._heard_at = time.monotonic()
        return piece


def _client_left() -> Problem:
    return Problem(CLIENT_LEFT, "the client left")
