"""A hard cap holds whatever the model writes, by lowering each request's output limit."""

import pytest

from tests.adapters.provider import Say
from tests.adapters.support import greedy
from tests.gateway.support import Agent, each_format, each_way


def limits(provider):
    return [request.output_limit for request in provider.requests]


@each_format
@each_way
async def test_a_request_with_no_limit_gets_the_default_and_then_the_balance(
    start, provider, api, stream
):
    provider.script = greedy()
    gateway = await start(budget=0.29, hard_cap=True)
    refusal = await Agent(provider, api, stream).until_refused(gateway)
    assert refusal.headers["x-governor-status"] == "exhausted"
    first, last = limits(provider)
    assert (first, 256 <= last < 1500) == (8192, True)
    assert 0.28 < gateway.balance.spent <= 0.29


async def test_a_limit_is_never_raised_and_every_choice_counts(start, provider):
    provider.script = greedy()
    for fields in ({"max_tokens": 20}, {"max_tokens": 5000, "n": 4}, {}):
        agent = Agent(provider)
        agent.fields = fields
        await agent.step(await start(budget=0.13, hard_cap=True, max_output_tokens=700))
    assert limits(provider) == [20, pytest.approx(1060, abs=20), 700]


async def test_thinking_stays_below_the_limit_or_the_run_stops(start, provider):
    agent = Agent(provider, "messages")
    agent.fields = {"max_tokens": 128_000, "thinking": {"type": "enabled", "budget_tokens": 31_999}}
    for usd, status in [(0.1, 200), (0.03, 402)]:
        assert (await agent.step(await start(budget=usd, hard_cap=True))).status == status
    (request,) = provider.requests
    assert 1024 <= request.body["thinking"]["budget_tokens"] < request.output_limit < 3334


async def test_the_worst_case_is_reserved_and_never_charged(start, provider):
    provider.says(Say(status=529))
    gateway, agent = await start(budget=0.5), Agent(provider, "messages", task="word" * 1000)
    agent.fields = {"max_tokens": 128_000}
    assert [(await agent.step(gateway)).status for _ in range(3)] == [529] * 3
    assert limits(provider) == [128_000] * 3
    assert gateway.balance.spent == pytest.approx(3 * 0.005, abs=0.001)


async def test_a_model_with_no_price_is_refused_with_the_remedy(start, provider):
    agent = Agent(provider)
    agent.fields = {"model": "unheard-of"}
    answer = await agent.step(await start(budget=1, hard_cap=True))
    assert (answer.status, "--reserve" in answer.message, provider.requests) == (402, True, [])
    assert "unheard-of" in answer.message


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("messages", {"max_tokens": 0}),
        ("chat", {"max_tokens": "100"}),
        ("gemini", {"generationConfig": {"maxOutputTokens": "100"}}),
    ],
)
async def test_a_limit_in_an_unusual_form_is_not_raised(start, provider, api, fields):
    provider.says(Say("done"))
    agent = Agent(provider, api)
    agent.fields = fields
    await agent.step(await start(budget=1, hard_cap=True))
    assert provider.requests[0].body.items() >= fields.items()


async def test_a_reply_in_sound_is_sized_at_its_own_price(start, provider):
    provider.says(Say("done"))
    agent = Agent(provider)
    agent.fields = {"model": "gpt-audio", "modalities": ["text", "audio"]}
    await agent.step(await start(budget=0.1, hard_cap=True))
    assert 0.09 < limits(provider)[0] * 64 / 1e6 <= 0.1


async def test_a_reply_that_comes_later_cannot_be_capped(start, provider):
    agent = Agent(provider, "responses")
    agent.fields = {"background": True}
    answer = await agent.step(await start(budget=1, hard_cap=True))
    assert ("cannot be counted" in answer.message, provider.requests) == (True, [])
