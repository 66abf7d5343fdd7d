"""A paused run's request waits for a person, and its client is kept waiting."""

import asyncio

import pytest
from yarl import URL

from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK
from tests.gateway.support import Agent, answer_to, each_format, each_way, eventually


@pytest.fixture(autouse=True)
def _quick_keepalives(monkeypatch):
    monkeypatch.setattr("governor._gateway.exchange._KEEPALIVE_SECONDS", 0.01)


async def held(start, provider, name, api, stream, **settings):
    provider.says(STUCK)
    gateway = await start(max_iterations=1, pause=60, **settings)
    agent = Agent(provider, api, stream, x_governor_run=name)
    await agent.step(gateway)
    answer = asyncio.create_task(agent.step(gateway))
    await eventually(lambda: gateway.named("paused"))
    await asyncio.sleep(0.08)
    return gateway, agent, answer


@each_format
@each_way
async def test_an_approval_sends_the_request_with_its_message(start, provider, name, api, stream):
    gateway, agent, answer = await held(start, provider, name, api, stream)
    assert (len(provider.requests), gateway.balance.reserved) == (1, 0)
    await gateway.governor.approve(name, steps=2, message="Use the staging database")
    assert (await answer).status == 200
    await agent.step(gateway)
    for request in provider.requests[1:]:
        assert sum("Use the staging database" in text for text in request.said) == 1
    assert provider.requests[2].messages[:3] == provider.requests[1].messages[:3]


@each_format
@each_way
async def test_a_kill_is_a_status_or_else_an_error_event(start, provider, name, api, stream):
    gateway, _, answer = await held(start, provider, name, api, stream)
    await gateway.governor.kill(name)
    answer = await answer
    assert answer.status == (200 if stream else 400 if api == "responses" else 402)
    assert "the run was killed" in answer.message


@each_format
async def test_an_upstreams_error_after_a_hold_is_an_error_event(start, provider, name, api):
    gateway, _, answer = await held(start, provider, name, api, stream=True)
    provider.says(Say(status=429))
    await gateway.governor.approve(name, steps=1)
    assert (await answer).message == "scripted failure"


@pytest.mark.parametrize(("client", "status"), [("Python-urllib/3", b"100"), ("node", b"103")])
async def test_a_plain_request_gets_the_interim_status_that_its_client_skips(
    start, provider, name, client, status
):
    gateway, _, answer = await held(start, provider, name, "chat", stream=False)
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(gateway.url).port)
    writer.write(
        f"POST /run/{name}/model/v1/chat/completions HTTP/1.1\r\nhost: x\r\n"
        f"user-agent: {client}\r\ncontent-length: 2\r\n\r\n{{}}".encode()
    )
    assert [(await reader.readuntil(b"\r\n\r\n")).split()[1] for _ in range(3)] == [status] * 3
    writer.close()
    answer.cancel()


async def test_a_pause_outlives_its_client_and_no_message_lifts_it(start, provider, name, tmp_path):
    store = f"sqlite:///{tmp_path}/s.db"
    gateway, agent, answer = await held(start, provider, name, "chat", stream=True, store=store)
    answer.cancel()
    await eventually(lambda: not gateway.gateway._relays)
    provider.says(DONE)
    agent.say("Please go on")
    replica = await start(max_iterations=1, pause=60, store=store)
    answer = asyncio.create_task(answer_to(agent.send(replica)))
    await asyncio.sleep(0.2)
    answer.cancel()
    await eventually(lambda: not replica.gateway._relays)
    assert len(provider.requests) == 1

    await gateway.governor.approve(name, steps=1, message="Use the staging database")
    assert (await agent.step(replica)).status == 200
    assert "Use the staging database" in provider.requests[-1].said[-1]
