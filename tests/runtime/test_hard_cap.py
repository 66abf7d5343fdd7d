"""Steps whose request is visible, and the cap that is never exceeded."""

import asyncio
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Budget, Step, Usage
from governor._runtime.waiting import ASYNC
from governor._values.allowance import Quote
from tests.support import Events, costing, new_step, quiet

PRICES = {"model": {"input": 10, "output": 100}}
"""A cent for 1,000 tokens in, or for 100 out."""


def usage(sent, received):
    return Usage(model="model", input_tokens=sent, output_tokens=received)


async def admit(run, sent=1000, longest=5000):
    """The ticket and the output limit, or the stop."""
    quote = Quote(usage(sent // 2, 0), usage(sent, min(100, longest)), usage(sent, longest))
    found = await run._controller.try_admit(ASYNC, quote=lambda: quote)
    return (found, run._controller.output_limit(found)) if isinstance(found, str) else (None, found)


@pytest.mark.parametrize("is_shared", [False, True])
async def test_the_output_limit_is_lowered_to_the_balance_and_never_raised(name, is_shared):
    budget = Budget(0.80, prices=PRICES, hard=True, key=name if is_shared else None)
    limits = []
    async with quiet(budget).start() as run:
        while (found := await admit(run))[0]:
            limits.append(found[1])
            await run.record(new_step(usage=usage(1000, found[1])))
    assert (limits, run.spent) == ([5000, 2800], 0.80)
    assert run.outcome.status == "exhausted"


async def test_a_balance_that_leaves_no_useful_reply_stops_the_run():
    async with quiet(Budget(0.015, prices=PRICES, hard=True)).start() as run:
        _, stop = await admit(run)
    assert "the next step needs $0.02" in stop.reason


async def test_a_first_step_reserves_its_worst_case_and_a_failed_one_pays_for_its_input(name):
    governor = quiet(Budget(10, key=name, prices=PRICES))
    async with governor.start() as run:
        assert (await admit(run))[1] is None
        assert (await governor.balances(key=name))[0].reserved == 0.51
        await run.record(Step(error=TimeoutError()))
    assert run.spent == 0.005


async def test_a_worst_case_above_the_balance_does_not_refuse_a_first_step():
    async with quiet(Budget(0.10, prices=PRICES)).start() as run:
        assert (await admit(run))[0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 3000), st.floats(0, 1)), min_size=1, max_size=6))
def test_concurrent_runs_never_exceed_a_hard_cap(agents):
    key = uuid.uuid4().hex
    governor = quiet(Budget(1.00, key=key, prices=PRICES, hard=True))

    async def agent(sent, share):
        async with governor.start() as run:
            while (found := await admit(run, sent))[0] and run.iterations < 20:
                await asyncio.sleep(0)
                await run.record(new_step(usage=usage(sent, int(found[1] * share))))

    async def main():
        await asyncio.gather(*(agent(*each) for each in agents))
        return await governor.balances(key=key)

    (balance,) = asyncio.run(main())
    assert 0 < balance.spent <= 1.00
    assert balance.reserved == 0


async def test_with_no_request_a_hard_cap_needs_a_reserve():
    async with quiet(Budget(1, hard=True)).start() as run:
        await run.admit()
    driven = await quiet(Budget(1, hard=True)).run(costing(0.05))
    for outcome in (run.outcome, driven):
        assert outcome.status == "failed"
        assert "Budget(reserve=...)" in outcome.reason
    reserved = await quiet(Budget(1, hard=True, reserve=0.30)).run(costing(0.30))
    assert (reserved.status, reserved.spent) == ("exhausted", 0.90)


async def test_only_the_units_of_a_hard_cap_need_a_reserve():
    step, dollars = new_step(cost=0.30, usage=usage(70, 30)), {"usd": 1, "reserve": 0.30}

    async def spend(*budgets):
        return await quiet(*budgets).run(lambda _: step)

    soft_tokens = await spend(Budget(**dollars, hard=True), Budget(tokens=9000))
    assert (soft_tokens.status, soft_tokens.spent) == ("exhausted", 0.90)
    soft_dollars = await spend(Budget(9), Budget(tokens=250, reserve=100, hard=True))
    assert (soft_dollars.status, soft_dollars.iterations) == ("exhausted", 2)
    both_hard = await spend(Budget(**dollars, tokens=9000, hard=True))
    assert both_hard.status == "failed"
    assert "Budget(tokens=..., reserve=...)" in both_hard.reason


@pytest.mark.parametrize("is_shared", [False, True])
async def test_a_paused_hard_cap_needs_only_the_shortest_useful_reply(name, is_shared):
    def decide(event):
        if event["event"] == "paused" and is_shared:
            refusals.append(governor.check_start_sync())
            governor.set_limit_sync(name, 0.53)
            refusals.append(governor.check_start_sync())
        elif event["event"] == "paused":
            governor.approve_sync(name, usd=0.02)

    budget = Budget(0.51, prices=PRICES, hard=True, key=name if is_shared else None)
    governor, refusals, limits = quiet(budget, pause=5, on_event=decide), [], []
    async with governor.start(run_id=name) as run:
        for _ in range(2):
            ticket, limit = await admit(run)
            limits.append(limit)
            await run.record(new_step(usage=usage(1000, limit)), ticket=ticket)
    assert limits == [5000, 100]
    assert list(map(bool, refusals)) == [True, False] * is_shared


async def test_a_driven_step_may_leave_its_spending_to_the_requests_inside_it():
    async def step(run):
        ticket, limit = await admit(run)
        await run.record(new_step(usage=usage(1000, limit)), ticket=ticket)
        return new_step(done=True)

    outcome = await quiet(Budget(0.30, prices=PRICES, hard=True)).run(step)
    assert (outcome.status, outcome.spent) == ("complete", 0.30)


async def test_a_new_version_of_a_known_family_is_estimated_with_one_warning():
    events, new = Events(), Usage(model="claude-opus-99", input_tokens=1000, output_tokens=100)
    async with quiet(Budget(5), on_event=events).start() as run:
        for _ in range(2):
            await run.record(new_step(usage=new))
    assert (run.outcome.status, run.spent > 0) == ("complete", True)
    assert [event["model"] for event in events.named("price_estimated")] == ["claude-opus-99"]
    assert [event["estimated"] for event in events.named("iteration")] == [True, True]
