"""Stored limits, alerts and listings, through the governor, on every store."""

import asyncio

import pytest

from governor import Budget, MaxIterations, Step, Stopped, load_policy
from governor._runtime import operating
from governor._runtime.governor import run_details
from tests.support import Events, costing, new_step, quiet, same_step, script

DONE = script(Step(cost=0.05, done=True))


async def test_a_stored_limit_reaches_a_running_run_until_it_is_cleared(store):
    governor = quiet(Budget(0.10, key="team"), store=store)

    async def step(run):
        if run.iterations == 1:
            await quiet(store=store).set_limit("team", 0.20)
        return new_step(cost=0.05)

    outcome = await governor.run(step)
    assert outcome.reason == "$0.20 of the budget of $0.20 for 'team' is spent"
    assert [(b.usd_limit, b.limit_is_stored) for b in await governor.balances()] == [(0.20, True)]
    await governor.set_limit("team", None)
    assert [(b.usd_limit, b.limit_is_stored) for b in await governor.balances()] == [(0.10, False)]


async def test_a_limit_can_be_stored_before_any_run_and_may_be_zero(store):
    governor = quiet(Budget(5, key=lambda run: run.labels["customer"]), store=store)
    await governor.set_limit("acme", 0)
    assert [(b.key, b.usd_limit) for b in await governor.balances()] == [("acme", 0)]
    assert "budget of $0.00 for 'acme'" in await governor.check_start(labels={"customer": "acme"})
    assert await governor.check_start(labels={"customer": "other"}) is None
    assert "KeyError" in await governor.check_start()
    assert (await governor.runs(), len(await governor.balances())) == ([], 1)


async def test_a_limit_for_another_period_warns(store):
    governor = quiet(Budget(5, key="team"), store=store)
    await governor.run(DONE)
    with pytest.warns(UserWarning, match="never renewed, but .* renewed per day"):
        await governor.set_limit("team", 1, per="day")


async def test_a_limit_for_a_budget_of_tokens_warns(store):
    governor = quiet(Budget(tokens=500, key="team"), store=store)
    await governor.run(lambda _: Step(usage={"input_tokens": 10}, done=True))
    with pytest.warns(UserWarning, match="limited only tokens"):
        await governor.set_limit("team", 0)


async def test_a_limit_may_be_a_function_of_the_run():
    plans = {"free": 0.10}
    governor = quiet(Budget(lambda run: plans[run.labels["plan"]]))

    async def step(run):
        plans["free"] = 0.15
        return new_step(cost=0.05)

    assert (await governor.run(step, labels={"plan": "free"})).spent == 0.15
    broken = await governor.run(step, labels={"plan": "gone"})
    assert (broken.status, broken.iterations) == ("failed", 0)
    assert "Budget(usd) raised KeyError" in broken.reason


async def test_each_alert_comes_once_however_many_runs_cross_it(store):
    events = Events()
    governor = quiet(Budget(0.30, key="customer", reserve=0.04), store=store, on_event=events)

    async def step(run):
        await asyncio.sleep(0.01)
        return new_step(cost=0.035)

    for _ in range(2):
        await asyncio.gather(*(governor.run(step) for _ in range(4)))
    alerts = [(e["key"], e["percent"], e["limit"]) for e in events.named("budget_alert")]
    assert sorted(alerts) == [("customer", 80, 0.30), ("customer", 100, 0.30)]
    low = [event["run_id"] for event in events.named("budget_low")]
    assert len(low) == len(set(low)) >= 4


async def test_runs_are_filtered_and_paged(store, monkeypatch):
    monkeypatch.setattr(operating, "PAGE", 2)
    governor = quiet(MaxIterations(1), store=store)
    for n in range(7):
        labels = {"customer": n % 2, "plan": "pro" if n < 4 else "free"}
        await governor.run(DONE if n % 3 else costing(0.05), run_id=f"r{n}", labels=labels)

    async def ids(*limit, **query):
        return "".join(run.id[1] for run in await governor.runs(*limit, **query))

    assert await ids() == "6543210"
    assert await ids(status="exhausted") == "630"
    assert await ids(labels={"customer": 1}) == await ids(labels={"customer": "1"}) == "531"
    assert await ids(labels={"customer": 0, "plan": "pro"}, status="complete") == "2"
    first, second = await governor.runs(2)
    assert await ids(3, after=second) == "432"
    assert (first.labels, first.reason) == (
        {"customer": 0, "plan": "free"},
        "reached the limit of 1 step",
    )
    with pytest.raises(ValueError, match="status must be one of running, paused"):
        await governor.runs(status="stuck")


async def test_children_are_listed_and_an_unknown_cost_is_marked(store):
    governor = quiet(store=store)
    async with governor.start(run_id="parent"):
        await governor.run(DONE, run_id="known")
        await governor.run(script(Step(done=True)), run_id="unknown")
    children = await governor.runs(parent_id="parent")
    assert [(run.id, run.cost_unknown) for run in children] == [("unknown", True), ("known", False)]
    assert {run.id for run in await governor.runs() if run.cost_unknown} == {"unknown", "parent"}


async def test_balances_are_paged(store, monkeypatch):
    monkeypatch.setattr(operating, "PAGE", 2)
    governor = quiet(Budget(1, key=lambda run: run.id), store=store)
    for key in "dbeac":
        await governor.run(DONE, run_id=key)
    everything = await governor.balances()
    assert [each.key for each in everything] == list("abcde")
    assert await governor.balances(limit=3, after=everything[0]) == everything[1:4]
    assert await governor.balances(key="c") == everything[2:3]


async def test_the_timeline_is_bounded_and_holds_no_content(durable_url):
    governor = quiet(store=durable_url)
    steps = [lambda: new_step(text="SECRET", cost=0)] * 200
    outcome = await governor.run(script(*steps, lambda: same_step(cost=0.01)))
    info, summary, timeline, _ = run_details(governor, outcome.run_id)
    assert [step["iteration"] for step in timeline] == [*range(1, info.iterations + 1)][-200:]
    assert (timeline[0]["cost"], timeline[-1]["tools"]) == (0, ["run_tests"])
    assert (timeline[-1]["action"], summary.condition) == ("halt", "LoopDetector")
    assert "SECRET" not in str(timeline)


async def test_a_decorated_loop_takes_its_id_and_labels_from_its_arguments(name):
    governor = quiet()

    @governor(run_id=lambda job, customer: job, labels=lambda job, customer: {"user": customer})
    async def loop(job, customer):
        await governor.kill(job)
        await asyncio.sleep(60)

    with pytest.raises(Stopped, match="killed"):
        await loop(name, customer=name)
    assert [run.id for run in await governor.runs(labels={"user": name})] == [name]


async def test_a_policy_file_keys_its_budgets_by_label(tmp_path, store):
    (tmp_path / "policy.toml").write_text(
        'log = false\n[[budgets]]\nusd = 0.10\nkey = "customer {customer}"\n'
        '[[budgets]]\nUSD = "$0.15"\nkey = "all"\n'
    )
    governor = load_policy(tmp_path / "policy.toml", store=store)
    spent = [(await governor.run(costing(0.05), labels={"customer": it})).spent for it in "ab"]
    assert spent == [0.10, 0.05]
    assert "needs the label 'customer'" in (await governor.run(DONE)).reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budgets]\nusd = 1", r"each begin with \[\[budgets\]\]"),
        ("[[budgets]]\nkey = 'a'", "number 1 needs usd or tokens"),
        ("[[budgets]]\nusd = 1\ndeadline = 5", "other settings go above the first table"),
        ("[[budgets]]\nusd = 1\nkey = 'a {b'", "with any label in braces"),
        ("[[budgets]]\nusd = 1\nper = 'day'", "per needs key"),
        ("hard_cap = true", "hard_cap needs budget"),
    ],
)
def test_a_wrong_budget_table_says_why(tmp_path, text, message):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_policy(tmp_path / "policy.toml")
