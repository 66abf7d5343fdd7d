"""The routes, and the life of the server."""

import asyncio
import re
import time
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import web

from governor._gateway import bodies, safety
from governor._gateway.client import Client
from governor._gateway.exchange import Exchange
from governor._gateway.identity import Identity, identify
from governor._gateway.problems import Problem, refusal
from governor._gateway.relay import Relay, Target
from governor._gateway.sessions import Sessions
from governor._gateway.upstreams import Upstreams
from governor._values.errors import StoreError
from governor._values.stop import Stop
from governor._wire.errors import Errors
from governor._wire.routes import billed_api_at, costs_nothing

PATIENCE = 600.0
_CHECK_SECONDS = 0.2
_SWEEP_SECONDS = 60.0
_MOST_WARNINGS = 100
_ROUTE = re.compile(r"(?:/run/([^/?]+))?/([^/?]*)(.*)", re.DOTALL)


@dataclass
class Gateway:
    sessions: Sessions
    upstreams: Upstreams
    token: str | None = None
    patience: float = PATIENCE
    only: Identity | None = None
    """For a private gateway: the run and the labels of every request."""
    on_call: Callable[[Stop | None], None] = lambda refused_by: None
    """Told of each model call, as it ends."""
    _relays: set[Relay] = field(default_factory=set)
    _warned: set[object] = field(default_factory=set)

    def application(
        self, mount: Callable[[web.Application], None] | None = None
    ) -> web.Application:
        """`mount` adds routes, which come before the upstreams'."""
        app = web.Application(client_max_size=bodies.MOST_BYTES)
        app.router.add_get("/healthz", self._health)
        if mount:
            mount(app)
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        app.cleanup_ctx.append(self._upkeep)
        app.on_shutdown.append(self._turn_away)
        return app

    async def _health(self, request: web.Request) -> web.Response:
        try:
            await self.sessions.rules.session.runs(1)
        except StoreError:
            return web.json_response({"status": "the store is down"}, status=503)
        return web.json_response({"status": "ok"})

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        route = _ROUTE.fullmatch(request.rel_url.raw_path_qs)
        run_id, name, rest = route.groups() if route else (None, "", "")
        path = unquote(rest.partition("?")[0]).rstrip("/")
        api = billed_api_at(self.upstreams.base_of(name) + path)  # the base may end in /v1
        client = Client(request, api.errors if api else Errors())
        try:
            safety.check_caller(request.headers, self.token)
            url = self.upstreams.url_of(name, rest, request.headers)
            target = Target(self.upstreams, name, url, self.patience)
            if {".", ".."} & set(path.split("/")):
                raise Problem(400, "the path may not have . or .. as a part")
            if request.headers.get("upgrade", "").lower() == "websocket":
                raise Problem(426, "WebSockets are not relayed; send the request by POST")
            identity = self._identify(request, run_id and unquote(run_id))
            raw = await bodies.read(request, self.patience)
            relay: Relay | None = None
            if api and request.method == "POST":
                exchange = Exchange(request, client, target, raw, api, identity, self.sessions)
                relay = exchange if exchange.can_be_counted else None
            if relay is None:
                if not costs_nothing(request.method, path):
                    await self._allow_uncounted(identity, f"{request.method} /{name}", path)
                relay = Relay(request, client, target, raw)
        except Problem as problem:
            return await client.fail(problem)
        del raw  # the relay lets go of it once it is sent
        self._relays.add(relay)
        try:
            return await relay.answer()
        finally:
            self._relays.discard(relay)
            if isinstance(relay, Exchange):
                self.on_call(relay.refused_by)

    def _identify(self, request: web.Request, in_path: str | None) -> Identity:
        identity = identify(request.headers, in_path)
        return self.only._replace(sub_agent=identity.sub_agent) if self.only else identity

    async def _allow_uncounted(self, identity: Identity, start: str, path: str) -> None:
        route = start + "/".join(path.split("/")[:3])
        if self.sessions.rules.has_hard_cap:
            raise Problem(402, f"the cost of {route} cannot be counted, so a hard cap refuses it")
        if identity.run_id:
            session = await self.sessions.take(identity.run_id, identity.labels)
            stop = session.served.stop or session.served.interruption()
            await self.sessions.give_back(session)
            if stop:
                raise refusal(stop, Errors())
        if route not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(route)
            warnings.warn(
                f"{route[:200]} shows no usage that is known, and passes uncounted", stacklevel=1
            )

    async def _upkeep(self, app: web.Application) -> AsyncIterator[None]:
        tasks = asyncio.create_task(self._watch()), asyncio.create_task(self._sweep())
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await self.upstreams.close()
        await self.sessions.close_own()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for relay in list(self._relays):
                with suppress(ConnectionError):
                    await relay.check(time.monotonic())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(StoreError):
                await self.sessions.close_idle()

    async def _turn_away(self, app: web.Application) -> None:
        """Streams may finish, but a request that waits is better off on another replica."""
        for relay in self._relays:
            if not relay.is_sent:
                relay.cut(_going_down())

    async def cut_all(self) -> None:
        """End every request in progress, and wait until each has been settled."""
        while self._relays:
            for relay in self._relays:
                relay.cut(_going_down())
            await asyncio.sleep(0.01)


def _going_down() -> Problem:
    return Problem(503, "the gateway is shutting down; send the request again")


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[int]:
    """Serve until the block ends, and then let streams finish. It gives the port."""
    runner = web.AppRunner(
        app, access_log=None, logger=safety.server_log(), shutdown_timeout=PATIENCE
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=2048).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
