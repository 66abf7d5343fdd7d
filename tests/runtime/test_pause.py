"""A run that would stop waits for a person, in one process."""

import asyncio
import threading

import anyio
import pytest

from governor import (
    ApprovalError,
    Budget,
    Deadline,
    KillSwitch,
    MaxIterations,
    PermanentError,
    RepeatedFailure,
    Stall,
    Step,
    Stopped,
    current_run,
    load_policy,
)
from tests.support import Events, costing, hang, new_step, on_both_loops, quiet, same_step, script


def pausing(*conditions, pause=30, **settings):
    events = Events()
    return quiet(*conditions, pause=pause, on_event=events, **settings), events


async def until_paused(events, times=1):
    with anyio.fail_after(20):
        while len(events.named("paused")) < times:
            await anyio.sleep(0.01)
    return events.named("paused")[-1]


def deciding(decide, *conditions, **settings):
    """A governor whose pauses are decided from its own listener."""
    events = Events()

    def listener(event):
        if event["event"] == "paused":
            decide(governor, event["run_id"])

    governor = quiet(*conditions, **{"pause": 30, "on_event": [events, listener], **settings})
    return governor, events


@on_both_loops
async def test_a_halted_loop_goes_on_with_the_message_and_no_evidence(name):
    governor, events = pausing()
    heard, outcomes = [], []

    async def step(run):
        heard.append(run.nudge)
        return same_step(done=heard[-2:-1] == ["Use staging"])

    async def run():
        outcomes.append(await governor.run(step, run_id=name, labels={"user": name}))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        paused, steps = await until_paused(events), len(heard)
        (info,) = await governor.runs(status="paused", labels={"user": name})
        assert (info.id, info.iterations, info.reason) == (name, steps, paused["reason"])
        assert (paused["status"], paused["condition"]) == ("halted", "LoopDetector")
        await governor.approve(name, message="Use staging", by="ops")
    assert (outcomes[0].status, heard[steps:]) == ("complete", ["Use staging", None])
    (approved,) = events.named("approved")
    assert (approved["by"], approved["loop"]) == ("ops", True)
    assert "staging" not in str(events)


@pytest.mark.parametrize(
    ("conditions", "step", "status"),
    [
        ([MaxIterations(2)], script(new_step), "exhausted"),
        ([Budget(0.10)], costing(0.05), "exhausted"),
        ([Budget(0.10)], script(new_step), "exhausted"),
        ([Deadline(0.05)], hang, "exhausted"),
        ([Stall(2)], script(new_step), "halted"),
        ([], script(Step(blocked="a password")), "blocked"),
    ],
)
async def test_if_nobody_decides_the_stop_stands(conditions, step, status):
    governor, events = pausing(*conditions, pause=0.05)
    outcome, unpaused = await governor.run(step), await quiet(*conditions).run(step)
    assert (outcome.status, outcome.reason) == (status, unpaused.reason)
    assert outcome.iterations == unpaused.iterations
    assert len(events.named("paused")) == 1
    with pytest.raises(ApprovalError, match=f"not paused: its status is {status}"):
        await governor.approve(outcome.run_id, steps=1)


@pytest.mark.parametrize("error", [PermanentError("no"), ValueError("again")])
async def test_a_failure_never_pauses(error):
    governor, events = pausing()
    assert (await governor.run(script(error))).status == "failed"
    assert not events.named("paused")


async def test_a_dry_run_never_pauses():
    governor, events = pausing(MaxIterations(1), dry_run=True)
    assert (await governor.run(script(new_step, new_step, Step(done=True)))).status == "complete"
    assert not events.named("paused")


async def test_a_kill_ends_a_pause():
    governor, _ = deciding(lambda it, run_id: it.kill_sync(run_id), MaxIterations(1))
    outcome = await governor.run(script(new_step))
    assert (outcome.status, outcome.iterations) == ("killed", 1)
    with pytest.raises(ApprovalError, match="has been killed"):
        await governor.approve(outcome.run_id, steps=1)


async def test_a_kill_switch_ends_a_pause():
    switch = KillSwitch()
    governor, _ = deciding(lambda *_: switch.trip(), switch, MaxIterations(1))
    assert (await governor.run(script(new_step))).status == "killed"


async def test_an_approval_must_add_all_that_the_next_step_needs(name):
    governor, events = pausing(MaxIterations(2), Budget(0.12))
    running = asyncio.create_task(governor.run(costing(0.05), run_id=name))
    await until_paused(events)
    with pytest.raises(ApprovalError, match=r"\$0.03 \(usd=, --usd\), and add at least 1 step"):
        await governor.approve(name, message="go")
    with pytest.raises(ApprovalError, match=r"at least \$0.03.* 1 step"):
        await governor.approve(name, usd=0.02, steps=1)
    await governor.approve(name, usd=0.03, steps=5)
    assert "$0.15 of the budget of $0.15" in (await until_paused(events, 2))["reason"]
    await governor.kill(name)
    assert (await running).spent == 0.15


async def test_tokens_can_be_added():
    decisions = iter(
        [lambda it, id: it.approve_sync(id, tokens=10), lambda it, id: it.kill_sync(id)]
    )
    governor, _ = deciding(lambda *args: next(decisions)(*args), Budget(tokens=20))
    outcome = await governor.run(script(lambda: new_step(usage={"input_tokens": 10})))
    assert outcome.iterations == 3


async def test_of_people_who_decide_at_once_one_wins(name):
    governor, events = pausing(Stall(3))
    step = script(new_step, new_step, new_step, Step(done=True))
    running = asyncio.create_task(governor.run(step, run_id=name))
    await until_paused(events)
    told = await asyncio.gather(
        *(governor.approve(name, by=f"user{n}") for n in range(8)), return_exceptions=True
    )
    assert sorted(type(each).__name__ for each in told) == ["ApprovalError"] * 7 + ["NoneType"]
    assert (await running).status == "complete"
    assert [event["by"] for event in events.named("approved")] == [f"user{told.index(None)}"]


@pytest.mark.filterwarnings("ignore:Budget")
async def test_a_raised_shared_limit_lets_a_paused_run_go_on(name):
    governor, events = pausing(Budget(0.10, key=name, per="month"))
    step = script(*[lambda: new_step(cost=0.05)] * 2, Step(cost=0.05, done=True))
    running = asyncio.create_task(governor.run(step, run_id=name))
    await until_paused(events)
    assert [each.reserved for each in await governor.balances(key=name)] == [0]
    with pytest.raises(ApprovalError, match=r"per month to at least \$0.15 .*governor limit"):
        await governor.approve(name, usd=5)
    await governor.set_limit(name, 0.15, per="month")
    assert (await running).status == "complete"
    assert (len(events.named("limit_raised")), events.named("approved")) == (1, [])


async def test_a_deadline_cancels_the_step_and_its_clock_then_stands_still(name):
    governor, events = pausing(Deadline(0.1))
    runs = []

    async def step(run):
        runs.append(run)
        return Step(done=True) if len(runs) > 1 else await hang()

    running = asyncio.create_task(governor.run(step, run_id=name))
    await until_paused(events)
    elapsed = runs[0].elapsed
    await asyncio.sleep(0.2)
    assert runs[0].elapsed == elapsed
    with pytest.raises(ApprovalError, match="--seconds"):
        await governor.approve(name, steps=1)
    await governor.approve(name, seconds=60)
    outcome = await running
    assert (outcome.status, outcome.iterations) == ("complete", 2)


async def test_a_deadline_cancels_a_decorated_loop_only_once_its_pause_lapses():
    governor, events = pausing(Deadline(0.05), pause=0.1)
    with pytest.raises(Stopped, match="deadline"):
        await governor(hang)()
    assert len(events.named("paused")) == 1


@pytest.mark.parametrize("admits", [True, False])
def test_blocking_code_waits_and_hears_the_message(admits):
    governor, _ = deciding(lambda it, run_id: it.approve_sync(run_id, message="Try B"), Stall(2))
    heard = []
    with governor.start_sync() as run:
        for _ in range(3):
            if admits:
                run.admit()
            heard.append(run.nudge)
            assert run.record(new_step()).action != "halt"
    assert heard == [None, None, "Try B"]
    assert (run.outcome.status, run.outcome.nudges) == ("complete", 1)


def test_a_loop_that_reads_its_nudge_before_the_step_hears_the_message_after_it():
    governor, _ = deciding(lambda it, run_id: it.approve_sync(run_id, message="Try B"), Stall(3))
    step = governor.step(lambda nudge: new_step(text=str(nudge)))

    @governor
    def loop():
        return [step(current_run().nudge).text for _ in range(5)]

    assert loop() == ["None"] * 4 + ["Try B"]


async def test_a_decorated_loop_that_returns_at_once_still_wins():
    governor, _ = pausing(Stall(1))

    @governor
    async def loop():
        await governor.step(script(new_step))(None)
        return "answer"

    assert await loop() == "answer"


async def test_a_block_that_ends_while_paused_keeps_its_stop():
    governor, _ = pausing(Stall(1))
    async with governor.start() as run:
        await run.admit()
        await run.record(new_step())
    assert run.outcome.status == "halted"


async def test_children_wait_with_their_parent_and_their_clocks_stand_still(name):
    governor, events = pausing(Budget(0.10))
    children = []

    async def child_step(run):
        children.append(run)
        return new_step(cost=0.05, done=run.iterations == 2)

    async def step(run):
        child = await quiet().run(child_step)
        return Step(done=child.status == "complete")

    running = asyncio.create_task(governor.run(step, run_id=name))
    assert (await until_paused(events))["run_id"] == name
    elapsed = children[0].elapsed
    await asyncio.sleep(0.15)
    assert (len(children), children[0].elapsed) == (2, elapsed)
    await governor.approve(name, usd=1)
    outcome = await running
    assert (outcome.status, outcome.spent) == ("complete", 0.15)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("reserve", [None, 0.01, 0.10])
@pytest.mark.parametrize("depth", [1, 2])
async def test_a_pause_for_a_childs_dearer_step_lasts(name, is_shared, reserve, depth):
    async def delegate(levels):
        step = costing(0.10) if levels == 1 else lambda _: delegate(levels - 1)
        await quiet().run(step)
        return Step(cost=0)

    budget = Budget(0.25, reserve=reserve, key=name if is_shared else None)
    governor, events = pausing(budget, pause=0.15)
    outcome = await governor.run(lambda run: delegate(depth) if run.iterations else Step(cost=0.01))
    assert outcome.status == "exhausted"
    assert (len(events.named("paused")), events.named("limit_raised")) == (1, [])


async def test_an_approvals_message_reaches_the_child_that_waited():
    def approve(governor, run_id):
        threading.Timer(0.05, governor.approve_sync, [run_id], {"usd": 1, "message": "Go"}).start()

    async def step(run):
        child = await quiet().run(lambda run: new_step(cost=0.10, done=run.nudge == "Go"))
        return Step(done=True, value=child.iterations)

    governor, _ = deciding(approve, Budget(0.25))
    assert (await governor.run(step)).value == 3


async def test_a_steps_deadline_stands_still_in_a_pause():
    async def step(run):
        for _ in range(2):
            await run.admit()
            await run.record(new_step(cost=0.10))
        return Step(done=True) if run.iterations == 2 else await hang(run)

    governor, events = pausing(Budget(0.15), Deadline(step=1))
    running = asyncio.create_task(governor.run(step))
    paused = await until_paused(events)
    await asyncio.sleep(1.3)
    await governor.approve(paused["run_id"], usd=1)
    outcome = await running
    assert (outcome.status, outcome.spent) == ("complete", 0.20)

    governor, _ = pausing(Deadline(step=0.05), RepeatedFailure(1))
    assert "longer than 0.05 s" in (await governor.run(hang)).reason


@pytest.mark.parametrize("is_blocking", [False, True])
async def test_a_paused_child_ends_with_its_parent(name, is_blocking):
    parent, (child, _) = quiet(Deadline(0.3)), pausing(MaxIterations(1), pause=600)
    if is_blocking:
        parent.run_sync(lambda _: child.run_sync(lambda _: new_step(), run_id=name))
    else:
        await parent.run(lambda _: child.run(script(new_step), run_id=name))
    with pytest.raises(ApprovalError, match="its status is exhausted"):
        await child.approve(name, steps=1)


async def test_a_child_of_a_run_that_cannot_pause_stops_at_that_runs_limit():
    child, events = pausing()
    async with quiet(Budget(0.10)).start():
        outcome = await child.run(costing(0.05))
    assert (outcome.status, events.named("paused")) == ("exhausted", [])


class TestRestarts:
    @pytest.fixture
    def store(self, tmp_path):
        return f"sqlite:///{tmp_path}/store.db"

    async def interrupt_while_paused(self, store, pause=30):
        governor, events = pausing(MaxIterations(2), store=store, pause=pause)
        running = asyncio.create_task(governor.run(costing(0.05), run_id="job"))
        await until_paused(events)
        running.cancel()
        await asyncio.wait([running])
        return governor

    async def test_a_restart_is_no_approval(self, store):
        governor = await self.interrupt_while_paused(store)
        assert [run.status for run in await governor.runs()] == ["paused"]
        with anyio.move_on_after(0.3) as waited:
            await governor.run(hang, run_id="job")
        assert waited.cancelled_caught
        assert [(run.status, run.iterations) for run in await governor.runs()] == [("paused", 2)]

    async def test_a_decision_made_meanwhile_is_applied_and_lasts(self, store):
        governor = await self.interrupt_while_paused(store)
        await quiet(store=store).approve("job", steps=2, message="Go on")
        with pytest.raises(ApprovalError, match="already been approved"):
            await governor.approve("job", steps=2)
        async with governor.start(run_id="job") as run:
            assert run.nudge == "Go on"
        outcome = await quiet(MaxIterations(2), store=store).run(costing(0.05), run_id="job")
        assert (outcome.status, outcome.iterations) == ("exhausted", 4)

    async def test_a_higher_limit_in_the_policy_ends_the_pause(self, store):
        await self.interrupt_while_paused(store)
        outcome = await quiet(MaxIterations(3), store=store).run(costing(0.05), run_id="job")
        assert (outcome.status, outcome.iterations) == ("exhausted", 3)

    async def test_a_pause_lapses_with_no_process(self, store):
        governor = await self.interrupt_while_paused(store, pause=1)
        while await governor.runs(status="paused"):
            await asyncio.sleep(0.05)
        assert [run.status for run in await governor.runs()] == ["exhausted"]
        outcome = await governor.run(hang, run_id="job")
        assert (outcome.status, outcome.iterations) == ("exhausted", 2)

    async def test_a_halted_run_that_is_restarted_asks_again(self, store):
        governor, events = pausing(store=store, pause=0.05)
        first = await governor.run(script(same_step), run_id="job")
        again = await governor.run(hang, run_id="job")
        assert (again.status, again.iterations) == ("halted", first.iterations)
        assert len(events.named("paused")) == 2

    async def test_a_run_that_is_left_open_stays_paused_and_is_announced_once(self, store):
        governor, events = pausing(Stall(1), store=store)
        for _ in range(2):
            async with governor.start(run_id="job", keep_open=True) as run:
                await run.record(new_step())
        assert [run.status for run in await governor.runs()] == ["paused"]
        assert len(events.named("paused")) == 1
        await governor.approve("job")
        async with governor.start(run_id="job", keep_open=True) as run:
            await run.admit()
        assert [run.status for run in await governor.runs()] == ["open"]


def test_a_policy_file_can_pause(tmp_path):
    (tmp_path / "policy.toml").write_text('max_iterations = 1\npause = "50ms"\nlog = false')
    events = Events()
    governor = load_policy(tmp_path / "policy.toml", on_event=events)
    assert governor.run_sync(lambda _: new_step()).status == "exhausted"
    assert len(events.named("paused")) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ApprovalError, "the store has no run"),
        ({"usd": -1}, ValueError, "usd must be"),
        ({"steps": 1.5}, ValueError, "whole number"),
        ({"seconds": "1h"}, TypeError, "seconds must be a number"),
        ({"message": "x" * 10_001}, ValueError, "10,000 characters"),
    ],
)
def test_a_wrong_approval_says_why(name, arguments, error, message):
    with pytest.raises(error, match=message):
        quiet().approve_sync(name, **arguments)
