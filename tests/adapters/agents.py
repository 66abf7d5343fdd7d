"""The same small agent, written for each SDK and framework as its users would write it.

`build(provider, governor)` gives an async function of a task. That returns the answer, or `Halted`
with what is needed to resume. With `governor=None` the agent is not governed.
"""

import asyncio
import importlib
import inspect
import json
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

from governor import Outcome, Stopped
from tests.adapters.provider import MODEL
from tests.adapters.support import client_of, read_file


class Halted(NamedTuple):
    outcome: Outcome
    resume: Callable
    """Carries the conversation on, in a new run."""


def governed(sdk, client):
    return importlib.import_module(f"governor_adapters.{sdk}").govern(client)


async def _value(result):
    return await result if inspect.isawaitable(result) else result


async def _final(manager, method):
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, method)()
    with manager as stream:
        return getattr(stream, method)()


async def chat_turn(client, history, tool, is_streamed):
    api, request = client.chat.completions, {"model": MODEL, "messages": history}
    if is_streamed:
        reply = await _final(api.stream(**request), "get_final_completion")
    else:
        reply = await _value(api.create(**request))
    message = reply.choices[0].message
    history.append(message)
    for call in message.tool_calls or ():
        result = tool(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None if message.tool_calls else message.content


async def responses_turn(client, history, tool, is_streamed):
    api, request = client.responses, {"model": MODEL, "input": history}
    if is_streamed:
        reply = await _final(api.stream(**request), "get_final_response")
    else:
        reply = await _value(api.create(**request))
    history += reply.output
    calls = [item for item in reply.output if item.type == "function_call"]
    for call in calls:
        result = tool(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    return None if calls else reply.output_text


async def messages_turn(client, history, tool, is_streamed):
    api, request = client.messages, {"model": MODEL, "max_tokens": 2000, "messages": history}
    if is_streamed:
        reply = await _final(api.stream(**request), "get_final_message")
    else:
        reply = await _value(api.create(**request))
    history.append({"role": "assistant", "content": reply.content})
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": tool(**block.input)}
        for block in reply.content
        if block.type == "tool_use"
    ]
    if results:
        history.append({"role": "user", "content": results})
    return None if results else reply.content[0].text


def own_loop(sdk, turn, provider, governor, *, is_async, is_streamed):
    from governor_adapters.tools import govern

    client, tool = client_of(sdk, provider, is_async=is_async), read_file
    if governor:
        client, tool = governed(sdk, client), govern(read_file)

    async def loop(history):
        while (answer := await turn(client, history, tool, is_streamed)) is None:
            pass
        return answer

    async def agent(task, earlier=()):
        history = [*earlier, {"role": "user", "content": task}]
        run = governor(loop) if governor else loop
        try:
            return await (
                run(history) if is_async else asyncio.to_thread(asyncio.run, run(history))
            )
        except Stopped as stopped:
            return Halted(stopped.outcome, partial(agent, earlier=history))

    return agent


def _async_client(provider, is_client_governed):
    client = client_of("openai", provider, is_async=True)
    return governed("openai", client) if is_client_governed else client


def pydantic_model(provider, is_client_governed=False):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = _async_client(provider, is_client_governed)
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))


def pydantic_agent(provider, governor, *, is_streamed, is_client_governed=False, tool=read_file):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from governor_adapters.pydantic_ai import GovernorCapability

    built = pydantic_ai.Agent(
        pydantic_model(provider, is_client_governed),
        tools=[tool],
        capabilities=[GovernorCapability(governor)] if governor else [],
    )

    async def agent(task, earlier=None):
        try:
            if not is_streamed:
                return (await built.run(task, message_history=earlier)).output
            async with built.run_stream(task, message_history=earlier) as stream:
                return await stream.get_output()
        except Stopped as stopped:
            return Halted(stopped.outcome, partial(agent, earlier=stopped.messages))

    return agent


def langchain_model(provider, is_client_governed=False, **options):
    clients = [client_of("openai", provider, is_async=each) for each in (False, True)]
    plain, later = (governed("openai", c) if is_client_governed else c for c in clients)
    return pytest.importorskip("langchain_openai").ChatOpenAI(
        model=MODEL,
        base_url=f"{provider.url}/v1",
        api_key="test",
        root_client=plain,
        client=plain.chat.completions,
        root_async_client=later,
        async_client=later.chat.completions,
        **options,
    )


def langchain_agent(
    provider, governor, *, is_async, is_streamed, is_client_governed=False, tool=read_file
):
    create_agent = pytest.importorskip("langchain.agents").create_agent
    from governor_adapters.langchain import GovernorMiddleware

    model = langchain_model(provider, is_client_governed, streaming=is_streamed)
    middleware = [GovernorMiddleware(governor)] if governor else []
    built = create_agent(model, [tool], middleware=middleware)

    async def agent(task, earlier=()):
        given = {"messages": [*earlier, ("user", task)]}
        state = await (built.ainvoke(given) if is_async else asyncio.to_thread(built.invoke, given))
        outcome = state.get("governor_outcome")
        if outcome and outcome.status != "complete":
            return Halted(outcome, partial(agent, earlier=state["messages"]))
        return state["messages"][-1].text

    return agent


def agents_model(provider, is_client_governed=False, kind="OpenAIResponsesModel"):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)
    return getattr(agents, kind)(MODEL, _async_client(provider, is_client_governed))


def openai_agent(
    provider, governor, *, kind, is_streamed, is_client_governed=False, tool=read_file
):
    agents = pytest.importorskip("agents")
    from governor_adapters.openai_agents import GovernorRunner

    model = agents_model(provider, is_client_governed, kind)
    built = agents.Agent("reader", model=model, tools=[agents.function_tool(tool)])
    runner = GovernorRunner(governor) if governor else agents.Runner

    async def agent(task, earlier=()):
        given = [*earlier, {"role": "user", "content": task}]
        try:
            if not is_streamed:
                return (await runner.run(built, given, max_turns=50)).final_output
            result = runner.run_streamed(built, given, max_turns=50)
            async for _ in result.stream_events():
                pass
            return result.final_output
        except Stopped as stopped:
            items = [item.to_input_item() for item in stopped.run_data.new_items]
            return Halted(stopped.outcome, partial(agent, earlier=[*given, *items]))

    return agent


_STREAMS = {"plain": False, "streamed": True}
_FORMS = {"sync": False, "async": True}

CLIENTS = {
    f"{name}-{form}-{stream}": partial(own_loop, sdk, turn, is_async=a, is_streamed=s)
    for name, sdk, turn in [
        ("chat", "openai", chat_turn),
        ("responses", "openai", responses_turn),
        ("messages", "anthropic", messages_turn),
    ]
    for form, a in _FORMS.items()
    for stream, s in _STREAMS.items()
}
FRAMEWORKS = {
    f"{name}-{stream}": partial(build, is_streamed=s)
    for name, build in [
        ("pydantic_ai", pydantic_agent),
        ("langchain-sync", partial(langchain_agent, is_async=False)),
        ("langchain-async", partial(langchain_agent, is_async=True)),
        ("agents-responses", partial(openai_agent, kind="OpenAIResponsesModel")),
        ("agents-chat", partial(openai_agent, kind="OpenAIChatCompletionsModel")),
    ]
    for stream, s in _STREAMS.items()
}


def each_of(builders, only=""):
    builders = {name: build for name, build in builders.items() if re.search(only, name)}
    return pytest.mark.parametrize("build", builders.values(), ids=builders)
