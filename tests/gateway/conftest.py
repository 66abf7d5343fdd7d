import asyncio
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web

from governor._gateway.server import listening
from tests.adapters.conftest import provider  # noqa: F401
from tests.gateway.support import Running
from tests.stores.conftest import (  # noqa: F401
    durable_url,
    redis_installed,
    redis_server,
    shared_redis,
    start_redis,
)


@pytest.fixture(autouse=True)
def _quick_checks(monkeypatch):
    monkeypatch.setattr("governor._gateway.server._CHECK_SECONDS", 0.01)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def http(stack):
    return await stack.enter_async_context(aiohttp.ClientSession())


@pytest.fixture
def start(stack, http, provider):  # noqa: F811
    """Starts a gateway in this process. Its upstream `model` is the provider, or `upstream`."""

    async def start(upstream=provider.url, **settings):
        running = Running(http, upstream, settings)
        app = running.gateway.application()
        running.url = (
            f"http://127.0.0.1:{await stack.enter_async_context(listening(app, '127.0.0.1', 0))}"
        )
        stack.push_async_callback(running.gateway.cut_all)
        return running

    return start


@pytest.fixture
def upstream_of(stack):
    """Serves one handler, and gives its address."""

    async def upstream_of(handler):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", handler)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    return upstream_of


@pytest.fixture
async def stalling(upstream_of):
    """An upstream that sends 400 characters of a chat stream, and then waits for `go`."""

    class Stalling:
        go, has_begun, was_closed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def handler(request):
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(
            b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % (b"word" * 100)
        )
        Stalling.has_begun.set()
        try:
            await Stalling.go.wait()
        except asyncio.CancelledError:
            Stalling.was_closed.set()
            raise
        usage = b'"usage":{"prompt_tokens":20000,"completion_tokens":0}'
        await response.write(b'data: {"choices":[{"finish_reason":"stop"}],%s}\n\n' % usage)
        return response

    Stalling.url = await upstream_of(handler)
    return Stalling
