import asyncio
import contextlib
import json

import pytest

from governor import Budget, MaxIterations, Stopped
from tests.adapters.agents import governed
from tests.adapters.provider import MODEL
from tests.adapters.support import STUCK, Refuses, Watched, client_of

pytest.importorskip("mcp")

from mcp import Client
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from governor_adapters.mcp import GovernorMiddleware


def connect(calls=None):
    server = MCPServer("files", log_level="CRITICAL")

    @server.tool()
    async def read_file(path: str) -> str:
        if calls is not None:
            calls.append(path)
        if path.startswith("missing"):
            raise ToolError("no such file")
        return f"text of {path}"

    return Client(server, middleware=[GovernorMiddleware()])


def read(client, path):
    return client.call_tool("read_file", {"path": path})


async def test_a_loop_gets_a_nudge_then_an_error_result_then_stopped():
    results = []

    @Watched().governor
    async def agent():
        async with connect() as client:
            for _ in range(20):
                results.append(await read(client, "missing.txt"))

    with pytest.raises(Stopped) as stopped:
        await agent()
    assert stopped.value.outcome.status == "halted"
    assert stopped.value.outcome.iterations == len(results) - 1 <= 12
    nudges = [result.content[1].text for result in results if len(result.content) > 1]
    assert "read_file" in nudges[0]
    assert results[-1].is_error
    assert "has been stopped" in results[-1].content[0].text


async def test_parallel_calls_are_one_free_step_and_all_are_answered_after_a_stop():
    calls, watched = [], Watched(MaxIterations(1), Budget(1))
    async with connect(calls) as client, watched.governor.start() as run:
        first = await asyncio.gather(read(client, "a"), read(client, "b"))
        second = await asyncio.gather(read(client, "c"), read(client, "d"))
        with pytest.raises(Stopped):
            await read(client, "e")
    assert [result.structured_content["result"] for result in first] == ["text of a", "text of b"]
    assert [result.is_error for result in second] == [True, True]
    assert (calls, run.iterations, run.outcome.condition) == (["a", "b"], 1, "MaxIterations")
    assert sorted(call.result for call in watched.steps[0].calls) == ["text of a", "text of b"]


async def test_a_loop_that_swallows_the_stop_still_ends():
    tries = 0
    async with connect() as client, Watched(MaxIterations(1)).governor.start():
        for tries in range(100):
            with contextlib.suppress(Exception):
                await read(client, f"file {tries}")
    assert tries < 5


async def test_a_refused_call_does_not_reach_the_server():
    calls = []
    async with connect(calls) as client, Watched(Refuses({"path": "a"})).governor.start() as run:
        result = await read(client, "a")
    assert (result.is_error, result.content[0].text, calls) == (True, "Refused.", [])
    assert run.outcome.status == "complete"


async def test_beside_a_governed_client_a_call_counts_once(provider):
    provider.says(STUCK)
    model = governed("openai", client_of("openai", provider, is_async=True))
    history = [{"role": "user", "content": "task"}]
    async with connect() as client, Watched().governor.start() as run:
        for _ in range(20):
            reply = await model.chat.completions.create(model=MODEL, messages=history)
            history.append(message := reply.choices[0].message)
            (call,) = message.tool_calls
            (block,) = (await read(client, **json.loads(call.function.arguments))).content
            history.append({"role": "tool", "tool_call_id": call.id, "content": block.text})
    assert (run.outcome.status, run.iterations) == ("halted", len(provider.requests))


async def test_outside_a_run_only_tool_calls_fail():
    async with connect() as client:
        assert (await client.list_tools()).tools
        with pytest.raises(RuntimeError, match="outside a run"):
            await read(client, "a")
