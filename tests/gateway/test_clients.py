"""The official SDKs and LiteLLM, which are given a base URL and nothing else."""

import asyncio
import json
from functools import partial
from types import SimpleNamespace

import pytest

from tests.adapters.agents import chat_turn, messages_turn, responses_turn
from tests.adapters.provider import MODEL
from tests.adapters.support import DONE, STUCK, client_of, read_file, reads
from tests.gateway.support import NUDGE, each_way, eventually

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # LiteLLM's


def with_sdk(sdk, turn, url, stream):
    client = client_of(sdk, SimpleNamespace(url=url), is_async=True)
    return partial(turn, client, [{"role": "user", "content": "Fix it"}], read_file, stream)


def with_genai(url, stream):
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key="test", http_options={"base_url": url})
    chat, said = client.chats.create(model=MODEL), ["Fix it"]

    def turn():
        send = chat.send_message_stream if stream else lambda parts: [chat.send_message(parts)]
        parts = [part for reply in send(said) for part in reply.parts]
        said[:] = [
            genai.types.Part.from_function_response(
                name=call.name, response={"output": read_file(**call.args)}
            )
            for part in parts
            if (call := part.function_call)
        ]
        return None if said else "".join(part.text for part in parts)

    turn.client = client  # it closes when it is dropped
    return partial(asyncio.to_thread, turn)


def with_litellm(url, stream):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it downloads prices
        litellm = pytest.importorskip("litellm")
    history = [{"role": "user", "content": "Fix it"}]

    def turn():
        reply = litellm.completion(
            f"openai/{MODEL}", history, api_base=f"{url}/v1", api_key="test", stream=stream
        )
        message = (
            (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message
        )
        history.append(message)
        for call in message.tool_calls or ():
            result = read_file(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return None if message.tool_calls else message.content

    return partial(asyncio.to_thread, turn)


CLIENTS = {
    "openai-chat": partial(with_sdk, "openai", chat_turn),
    "openai-responses": partial(with_sdk, "openai", responses_turn),
    "anthropic": partial(with_sdk, "anthropic", messages_turn),
    "google-genai": with_genai,
    "litellm": with_litellm,
}
each_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


async def to_the_end(turn):
    while (answer := await turn()) is None:
        pass
    return answer


@each_client
@each_way
async def test_a_loop_ends_in_the_clients_own_error_with_no_retry(start, provider, client, stream):
    provider.says(STUCK)
    gateway, calls = await start(), []
    gateway.gateway.on_call = calls.append
    with pytest.raises(Exception, match=r"governor: halted: read_file .* 5 times"):
        await to_the_end(client(f"{gateway.url}/model", stream))
    assert [sum(NUDGE in text for text in r.said) for r in provider.requests] == [0, 0, 0, 1, 2]
    assert (len(calls), gateway.balance.spent) == (6, 0.5)


@each_client
@each_way
@pytest.mark.parametrize("decision", ["approve", "kill"])
async def test_a_held_client_goes_on_or_raises_the_reason(
    start, provider, name, monkeypatch, client, stream, decision
):
    monkeypatch.setattr("governor._gateway.exchange._KEEPALIVE_SECONDS", 0.01)
    provider.says(reads("a"), DONE)
    gateway = await start(max_iterations=1, pause=60)
    work = asyncio.create_task(to_the_end(client(f"{gateway.url}/run/{name}/model", stream)))
    await eventually(lambda: gateway.named("paused"))
    await asyncio.sleep(0.06)
    if decision == "approve":
        await gateway.governor.approve(name, steps=1)
        assert await work == "done"
    else:
        await gateway.governor.kill(name)
        with pytest.raises(Exception, match="the run was killed"):
            await work
