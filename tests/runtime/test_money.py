import asyncio
import contextvars
import time
import uuid
from fractions import Fraction
from functools import partial

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Budget, Deadline, KillSwitch, MaxIterations, Step, Usage
from tests.support import Events, HttpError, costing, hang, new_step, on_both_loops, quiet, script

MILLION = Usage(model="mine", input_tokens=10**6, output_tokens=10**5, cache_read_tokens=500_000)


@on_both_loops
async def test_twenty_steps_of_five_cents_fit_a_dollar():
    outcome = await quiet(Budget(1.00)).run(costing(0.05))
    assert (outcome.status, outcome.iterations, outcome.spent) == ("exhausted", 20, 1.0)
    assert outcome.reason == "$1.00 of the budget of $1.00 is spent"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 300), min_size=1, max_size=30), st.integers(1, 2000))
def test_a_step_starts_exactly_when_the_largest_so_far_fits(cents, limit):
    expected = 0
    while expected < len(cents) and sum(cents[:expected]) + max([1e-9, *cents[:expected]]) <= limit:
        expected += 1
    with quiet(Budget(limit / 100)).start_sync() as run:
        for cost in cents:
            run.admit()
            run.record(new_step(cost=cost / 100))
    assert run.iterations == expected
    assert run.spent == float(Fraction(sum(cents[:expected]), 100))


@pytest.mark.parametrize("step", [Step(), Step(usage=MILLION), Step(usage=Usage(model="gpt-5"))])
async def test_an_unknown_cost_is_never_free(step):
    outcome = await quiet(Budget(1)).run(script(step))
    assert (outcome.status, outcome.iterations) == ("exhausted", 1)
    assert "prices=" in outcome.reason
    outcome = await quiet(Budget(1, reserve=0.25)).run(script(step))
    assert (outcome.iterations, outcome.spent) == (4, 1.0)


@pytest.mark.parametrize(
    ("prices", "step", "spent"),
    [
        ({"mine": {"input": 2, "output": 10, "cache_read": 0.2}}, Step(usage=MILLION), 2.1),
        ({"mine": (2, 10)}, Step(usage=MILLION), 3.0),
        (lambda usage: 0.75, Step(usage=MILLION), 0.75),
        ({"mine": (2, 10)}, Step(usage=MILLION, cost=0.01), 0.01),
    ],
)
async def test_own_prices(prices, step, spent):
    outcome = await quiet(MaxIterations(1), Budget(9, prices=prices)).run(script(step))
    assert outcome.spent == spent


@pytest.mark.parametrize("prefix", ["", "anthropic:", "anthropic/"])
async def test_list_prices_count_the_cache(prefix):
    usage = Usage(
        model=prefix + "claude-sonnet-4-5",
        input_tokens=10_000,
        output_tokens=1000,
        cache_read_tokens=6000,
        cache_write_tokens=2000,
    )
    outcome = await quiet(MaxIterations(1)).run(script(Step(usage=usage)))
    assert outcome.spent == pytest.approx((2000 * 3 + 6000 * 0.3 + 2000 * 3.75 + 1000 * 15) / 1e6)


async def test_tokens_need_no_price_and_the_stop_names_its_budget(name):
    step = script(lambda: new_step(usage=Usage(input_tokens=250, output_tokens=50)))
    outcome = await quiet(Budget(tokens=5000), Budget(tokens=1000, key=name)).run(step)
    assert (outcome.iterations, outcome.evidence["key"]) == (3, name)
    assert "900 tokens of the budget of 1,000 tokens" in outcome.reason


@pytest.mark.parametrize(
    ("steps", "costs"),
    [
        ([OSError()], [(None, False)]),
        ([Step(cost=0.1), OSError()], [(0.1, False), (0.1, True)]),
        ([Step(cost=0.1), HttpError(400), HttpError(500)], [(0.1, False), (0, False), (0.1, True)]),
    ],
)
async def test_a_failed_step_is_charged_the_estimate(steps, costs):
    events = Events()
    await quiet(Budget(1), MaxIterations(len(steps)), on_event=events).run(script(*steps))
    assert [(e["cost"], e["estimated"]) for e in events.named("iteration")] == costs


async def test_wait_for_leaves_the_accounting_done(tmp_path):
    governor = quiet(Budget(1, reserve=0.3, key="k"), store=f"sqlite:///{tmp_path}/g.db")
    started = asyncio.Event()

    async def step(run):
        started.set()
        await hang()

    task = asyncio.create_task(governor.run(step))
    await started.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(task, 0.01)
    [balance], [run] = await governor.balances(), await governor.runs()
    assert (balance.spent, balance.estimated, balance.reserved) == (0.3, 0.3, 0)
    assert (run.status, run.iterations) == ("cancelled", 1)


def test_charges_add_to_the_step():
    with quiet(Budget(0.35)).start_sync() as run:
        while True:
            run.admit()
            run.charge(0.04)
            run.record(new_step(cost=0.06))
    assert (run.iterations, run.spent) == (3, 0.3)


def test_a_charge_is_a_known_cost_even_without_admit():
    with quiet(Budget(1)).start_sync() as run:
        run.charge(0.1)
        assert run.record(new_step()).action == "continue"
        run.admit()
        run.charge(0.2)
    assert (run.outcome.status, run.iterations, run.spent) == ("complete", 2, 0.3)


def test_a_charge_of_unknown_size_is_not_free():
    with quiet(Budget(1)).start_sync() as run:
        run.record(new_step(cost=0.1))
        run.admit()
        run.charge()
        assert "unknown" in run.record(new_step()).reason
    assert run.spent == 0.2


@on_both_loops
async def test_fifty_tasks_share_a_dollar(name):
    governor, ran = quiet(Budget(1.00, key=name)), []

    async def step(run):
        ran.append(run.id)
        await anyio.sleep(0.005)
        return new_step(cost=0.05)

    async with anyio.create_task_group() as group:
        for _ in range(50):
            group.start_soon(governor.run, step)
    assert len(ran) == 20


@pytest.mark.parametrize("how", ["deadline", "kill"])
def test_a_run_that_waits_for_money_can_be_stopped(how, name):
    switch = KillSwitch()
    budget = Budget(1, key=name)

    async def main():
        holder = asyncio.create_task(quiet(budget).run(hang))
        await anyio.wait_all_tasks_blocked()
        asyncio.get_running_loop().call_later(0.05, switch.trip if how == "kill" else int)
        async with quiet(budget, switch, Deadline(0.1 if how == "deadline" else 60)).start() as run:
            await run.admit()
        holder.cancel()
        return run.outcome

    outcome = asyncio.run(main())
    assert (outcome.status, outcome.iterations) == ("killed" if how == "kill" else "exhausted", 0)


async def test_a_key_for_each_user(name):
    governor = quiet(Budget(0.2, key=lambda run: name + run.labels["user"]))
    outcomes = [await governor.run(costing(0.1), labels={"user": user}) for user in "aab"]
    assert [outcome.iterations for outcome in outcomes] == [2, 0, 2]
    nameless = await governor.run(costing(0.1))
    assert (nameless.status, nameless.iterations, type(nameless.error)) == ("failed", 0, KeyError)


def test_a_step_is_charged_to_the_day_that_admitted_it(monkeypatch, name):
    now = [(time.time() // 86400 + 1) * 86400 - 1]
    monkeypatch.setattr(time, "time", lambda: now[0])
    with pytest.warns(UserWarning, match="forgotten"):
        governor = quiet(Budget(0.1, key=name, per="day"))
    with governor.start_sync() as run:
        while True:
            run.admit()
            now[0] += 2
            run.record(new_step(cost=0.1))
    assert [b.spent for b in governor.balances_sync() if b.key == name] == [0.1, 0.1]
    assert "per day" in run.outcome.reason


async def test_steps_inside_a_step_pay_for_themselves():
    async def step(run):
        await run.admit()
        await run.record(new_step(cost=0.1))

    outcome = await quiet(Budget(0.35)).run(step)
    assert (outcome.spent, outcome.evidence["limit"]) == (0.3, 0.35)


@pytest.mark.parametrize(
    ("earlier", "floor", "spent", "action"),
    [([0.1], 0.02, 0.2, "continue"), ([0.1], 0.3, 0.4, "continue"), ([], 0.02, 0.02, "halt")],
)
def test_a_partial_charge_is_only_a_floor(earlier, floor, spent, action):
    with quiet(Budget(1)).start_sync() as run:
        for cost in earlier:
            run.record(new_step(cost=cost))
        run.admit()
        run.charge(floor, partial=True)
        assert (run.record(new_step()).action, run.spent) == (action, spent)


actions = st.tuples(
    st.sampled_from(["admit", "charge", "record", "fail", "child"]), st.integers(1, 20)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(actions, max_size=25), st.sampled_from([None, 0.1]))
def test_a_run_that_keeps_its_own_account_decides_as_the_store_would(plan, reserve):
    def play(key):
        governor, seen = quiet(Budget(1, reserve=reserve, key=key), defaults=False), []
        with governor.start_sync() as run:
            run.record(Step(cost=0))
            for action, cents in plan:
                step = Step(cost=cents / 100, done=action == "child")
                {
                    "admit": run.admit,
                    "charge": partial(run.charge, step.cost),
                    "record": partial(run.record, step),
                    "fail": partial(run.record, Step(error="no")),
                    "child": partial(quiet().run_sync, lambda _, step=step: step),
                }[action]()
                [stored] = [each for each in governor.runs_sync(30) if each.id == run.id]
                seen.append((run.iterations, run.spent, stored.iterations, stored.spent))
        return seen, run.outcome.status, run.spent

    assert play(None) == play(uuid.uuid4().hex)


async def test_short_runs_cannot_spend_a_shared_budget_at_an_unknown_price(name):
    step, events = script(Step(usage=MILLION, done=True)), Events()
    assert "no price for 'mine'" in (await quiet(Budget(1, key=name)).run(step)).reason
    assert (await quiet(Budget(1), on_event=events).run(step)).status == "complete"
    assert len(events.named("unknown_cost")) == 1


async def test_a_blocking_step_does_not_wait_for_a_step_on_its_own_loop():
    async def blocking():
        run.sync.admit()
        run.sync.record(new_step(cost=0.1))

    async with quiet(Budget(1)).start() as run:
        later = asyncio.create_task(blocking())
        await run.admit()
        await later
        await run.record(new_step(cost=0.1))
    assert run.spent == 0.2


async def test_a_task_inside_an_admitted_step_does_not_wait_for_it():
    governor = quiet(Budget(1))
    async with governor.start() as run:
        await run.admit()
        await asyncio.gather(governor.step(costing(0.1))(run))
        await run.record(Step(cost=0))
    assert (run.outcome.status, run.spent) == ("complete", 0.1)


def test_a_retry_that_never_records_does_not_block_other_runs(name):
    governor = quiet(Budget(9, key=name))
    with governor.start_sync() as run:
        run.admit()
        run.admit()
        run.record(Step(cost=0.1))
        other = contextvars.Context().run(governor.run_sync, lambda _: Step(cost=0.1, done=True))
    assert other.status == "complete"
