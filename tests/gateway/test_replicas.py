"""Real `governor serve` processes that share a real Redis."""

import asyncio
import signal
import uuid
from contextlib import ExitStack

import aiohttp
import pytest

from governor import Governor
from tests.adapters.support import greedy
from tests.gateway.process import serving
from tests.gateway.support import Agent, Remote, answer_to, eventually

POLICY = "[prices.scripted]\ninput = 5\noutput = 30\n"


@pytest.fixture
def fleet(tmp_path, redis_server, http, name):
    """Starts replicas with a shared budget of $1.00, which `fleet.balance()` reads."""
    (tmp_path / "policy.toml").write_text(POLICY)
    flags = ["--store", redis_server.url, "--policy", tmp_path / "policy.toml"]
    flags += ["--budget", 1, "--budget-key", name]
    with ExitStack() as stack:

        def fleet(upstream, *more):
            return Remote(http, stack.enter_context(serving(tmp_path, upstream, *flags, *more)))

        fleet.governor = Governor(store=redis_server.url)
        fleet.balance = lambda: fleet.governor.balances_sync(key=name)[0]
        yield fleet


async def test_twenty_agents_on_two_replicas_spend_most_of_a_hard_cap_and_no_more(
    fleet, provider, name
):
    billed, script = [], greedy()
    provider.script = lambda request: billed.append(say := script(request)) or say
    replicas = [fleet(provider.url, "--hard-cap") for _ in range(2)]

    async def agent(number):
        agent = Agent(provider, stream=True, x_governor_run=f"{name}-{number}")
        agent.fields = {"max_tokens": 500}
        while "governor:" not in (answer := await answer_to(agent.send(replicas[number % 2]))).text:
            agent.say(f"Go on with {uuid.uuid4()}")
            number += 1
        return answer.message

    for message in await asyncio.gather(*map(agent, range(20))):
        assert message.startswith("governor: exhausted")
    bill = sum(say.fresh * 5e-6 + say.output * 30e-6 for say in billed)
    assert 0.85 <= bill <= 1.00
    assert (fleet.balance().spent, fleet.balance().reserved) == (pytest.approx(bill), 0)


async def test_a_replica_that_is_killed_mid_stream_leaves_an_estimate(fleet, stalling, name):
    doomed, other = fleet(stalling.url), fleet(stalling.url)
    agent = Agent(None, stream=True, task="word" * 1000, x_governor_run=name)
    async with agent.send(doomed) as response:
        await response.content.readany()
        doomed.process.kill()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    stalling.go.set()
    assert "finish_reason" in (await answer_to(agent.send(other))).text
    balance = fleet.balance()
    assert balance.estimated == pytest.approx(0.005, abs=0.0001)  # the input of the first
    assert (balance.spent, balance.reserved) == (pytest.approx(0.1 + balance.estimated), 0)


async def test_sigterm_lets_a_stream_finish(fleet, stalling):
    replica = fleet(stalling.url)
    answer = asyncio.create_task(answer_to(Agent(None, stream=True).send(replica)))
    await stalling.has_begun.wait()
    replica.process.send_signal(signal.SIGTERM)
    assert any("stopping" in line for line in iter(replica.process.stderr.readline, ""))
    await asyncio.sleep(0.1)
    stalling.go.set()
    assert "finish_reason" in (await answer).text
    await eventually(lambda: replica.process.poll() is not None)
    assert (replica.process.returncode, fleet.balance().spent) == (0, 0.1)
