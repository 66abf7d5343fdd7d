"""Driving a run by hand."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from governor import (
    Budget,
    Deadline,
    KillSwitch,
    MaxIterations,
    RepeatedFailure,
    Step,
    Stopped,
    ToolCall,
    Usage,
    current_run,
    stop_when,
)
from tests.support import Events, new_step, on_both_loops, quiet


@on_both_loops
async def test_the_block_absorbs_its_own_stop():
    async with quiet(MaxIterations(2)).start(task="t", labels={"user": "u"}) as run:
        while run.outcome is None:
            await run.admit()
            assert run.check_call("read_file", {}) is None
            assert (await run.record(new_step())).action == "continue"
    assert (run.outcome.status, run.iterations) == ("exhausted", 2)
    assert (run.task, run.labels) == ("t", {"user": "u"})


def test_a_halt_is_latched_and_refuses_tools_and_steps():
    with quiet(stop_when(lambda run, step: True, reason="enough")).start_sync() as run:
        verdict = run.record(new_step())
        assert (verdict.action, verdict.reason) == ("halt", "enough")
        assert "enough" in run.check_call("any", {})
        with pytest.raises(Stopped):
            run.admit()
    assert run.outcome.status == "halted"


def test_record_never_drops_a_step_that_ran():
    with quiet(MaxIterations(1)).start_sync() as run:
        verdicts = [run.record(new_step(cost=0.5, done=n == 1)).action for n in range(3)]
    assert verdicts == ["continue", "halt", "halt"]
    assert (run.outcome.status, run.outcome.iterations, run.outcome.spent) == ("exhausted", 3, 1.5)


def test_admitting_without_recording_cannot_go_on_for_ever():
    with quiet(MaxIterations(3), Budget(1)).start_sync() as run:
        while True:
            run.admit()
    assert (run.outcome.status, run.outcome.iterations) == ("exhausted", 3)


def test_an_exception_leaves_the_block_and_fails_even_a_done_run():
    error = KeyError("mine")
    with pytest.raises(KeyError), quiet().start_sync() as run:  # noqa: PT012
        run.record(Step(done=True))
        raise error
    assert (run.outcome.status, run.outcome.error) == ("failed", error)


def test_only_its_own_stop_is_taken_out_of_a_group():
    mine = KeyError("mine")
    with pytest.raises(ExceptionGroup) as caught, quiet(MaxIterations(1)).start_sync() as run:  # noqa: PT012
        run.record(new_step())
        try:
            run.admit()
        except Stopped as stopped:
            raise ExceptionGroup("tools", [stopped, mine]) from None
    assert caught.value.exceptions == (mine,)


@on_both_loops
async def test_it_is_safe_in_a_generator():
    events = Events()

    async def stream():
        async with quiet(Deadline(60), on_event=events).start() as run:
            while True:
                await run.admit()
                yield 1

    async def first_item():
        await anext(generator)

    generator = stream()
    async with anyio.create_task_group() as group:
        group.start_soon(first_item)
    await generator.aclose()
    assert events.named("run_ended")[0]["status"] == "cancelled"
    assert current_run(required=False) is None


@pytest.mark.parametrize("limit", [MaxIterations(100), Budget(1.00)])
def test_threads_on_one_run_take_exactly_the_limit(limit):
    numbers, ran = [], []
    watch = stop_when(lambda run, step: numbers.append(run.iterations))

    def work():
        with pytest.raises(Stopped):  # noqa: PT012
            while True:
                run.admit()
                ran.append(1)
                run.record(new_step(cost=0.01))

    with quiet(limit, watch).start_sync() as run, ThreadPoolExecutor(8) as pool:
        barrier = threading.Barrier(8)
        list(pool.map(lambda _: (barrier.wait(), work()), range(8)))
    assert (len(ran), run.outcome.iterations, run.outcome.spent) == (100, 100, 1.0)
    assert numbers == list(range(1, len(numbers) + 1))


async def test_tickets_tell_steps_in_flight_apart():
    events = Events()
    async with quiet(Budget(1, reserve=0.2), on_event=events).start() as run:
        first, second = await run.admit(), await run.admit()
        await run.charge(0.03, ticket=first)
        await run.record(new_step(cost=0.5), ticket=second)
        await run.record(new_step(), ticket=first)
    assert [event["cost"] for event in events.named("iteration")] == [0.5, 0.03]


async def test_a_step_that_outlives_the_run_replaces_its_estimate(name):
    governor = quiet(Budget(1, reserve=0.2, key=name))
    async with governor.start() as run:
        ticket = await run.admit()
    assert (run.iterations, run.spent) == (1, 0.2)
    await run.record(new_step(cost=0.05), ticket=ticket)
    assert (run.iterations, run.spent) == (1, 0.05)
    [balance] = [each for each in await governor.balances() if each.key == name]
    assert (balance.spent, balance.estimated, balance.reserved) == (0.05, 0, 0)


async def test_either_form_reaches_the_other():
    async with quiet().start() as run:
        await asyncio.to_thread(lambda: current_run().sync.record(new_step()))
        assert run.sync.aio is run
    assert run.iterations == 1


def test_a_copied_context_does_not_keep_a_closed_run_current():
    with quiet().start_sync() as run:
        run.record(new_step())
        context = contextvars.copy_context()
    assert context.run(current_run, required=False) is None


def test_recorded_time_moves_the_clock():
    with quiet(Deadline(600)).start_sync() as run:
        for at in (100, 700, 800):
            run.admit()
            run.record(new_step(at=at))
    assert (run.outcome.condition, run.iterations) == ("Deadline", 2)


def test_a_step_that_overran_is_a_failure_even_if_it_could_not_be_cancelled():
    with quiet(Deadline(step=10), RepeatedFailure(1)).start_sync() as run:
        run.admit()
        run.record(new_step(at=11))
    assert isinstance(run.outcome.error, TimeoutError)


def test_a_kill_is_reported_by_the_next_record():
    switch = KillSwitch()
    with quiet(switch).start_sync() as run:
        run.admit()
        switch.trip()
        assert run.record(new_step()).action == "halt"
    assert run.outcome.status == "killed"


def test_a_killed_run_stays_killed(name):
    governor = quiet()
    with governor.start_sync(run_id=name) as run:
        assert governor.kill_sync(name)
        run.admit()
    assert run.outcome.status == governor.run_sync(print, run_id=name).status == "killed"


def test_a_resumed_run_is_judged_by_the_policy_given_now(name):
    def step(run):
        return new_step(cost=0.1)

    assert quiet(MaxIterations(3)).run_sync(step, run_id=name).iterations == 3
    outcome = quiet(Budget(0.5)).run_sync(step, run_id=name)
    assert (outcome.condition, outcome.iterations, outcome.spent) == ("Budget", 5, 0.5)


def test_keep_open_leaves_the_admission_and_the_stop(name):
    governor = quiet(Budget(1), stop_when(lambda run, step: run.iterations == 2))

    def event(action):
        with governor.start_sync(run_id=name, keep_open=True) as run:
            action(run)
        return run

    for _ in range(2):
        assert event(lambda run: run.admit()).outcome is None
        assert event(lambda run: run.admit()).outcome is None
        event(lambda run: run.record(new_step(cost=0.1)))
    outcome = event(lambda run: run.admit()).outcome
    assert (outcome.status, outcome.iterations, outcome.spent) == ("halted", 2, 0.2)


def test_a_run_cannot_be_opened_inside_itself(name):
    with quiet().start_sync(run_id=name) as run:
        assert "open elsewhere" in quiet().run_sync(print, run_id=name).reason
        assert run.record(new_step()).action == "continue"


def test_a_persons_message_at_admission_starts_the_detector_afresh():
    passing = ToolCall(name="run_tests", result="3 passed")
    with quiet().start_sync() as run:
        for _ in range(20):
            run.admit(user="Once more, please.")
            assert run.record(Step(calls=[passing])).action == "continue"
    assert [step.user for step in run.steps[-2:]] == ["Once more, please.", None]


def test_a_run_can_be_made_current_in_another_context():
    def in_a_hook():
        with run.as_current():
            return current_run().governor

    governor = quiet()
    with governor.start_sync() as run:
        assert contextvars.Context().run(in_a_hook) is governor
        run.record(new_step())


async def test_a_recorded_cancellation_is_charged_but_is_no_failure():
    async with quiet(RepeatedFailure(1), Budget(1, reserve=0.1)).start() as run:
        await run.admit()
        await run.record(Step(error=asyncio.CancelledError()))
        assert (run.outcome, run.iterations, run.spent) == (None, 1, 0.1)


def test_a_killed_block_that_ends_by_itself_is_not_complete():
    governor = quiet()
    with governor.start_sync() as run:
        run.record(new_step())
        governor.kill_sync(run.id)
    assert run.outcome.status == "killed"


def test_a_cancelled_step_keeps_its_cost_even_without_admit():
    with quiet().start_sync() as run:
        run.record(Step(cost=0.5, error=asyncio.CancelledError()))
    assert (run.iterations, run.spent) == (1, 0.5)


def test_a_custom_condition_sees_a_message_given_at_admission():
    heard = []
    with quiet(stop_when(lambda run, step: heard.append(step.user))).start_sync() as run:
        for message in ("Use staging.", None, "Now production."):
            run.admit(user=message)
            run.record(new_step())
    assert heard == ["Use staging.", None, "Now production."]


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (MaxIterations(2), MaxIterations(3)),
        (Budget(0.2), Budget(0.3)),
        (Budget(tokens=20), Budget(tokens=30)),
        (Deadline(150), Deadline(250)),
    ],
)
def test_a_run_left_open_goes_on_under_a_higher_limit(low, high, name):
    events = Events()

    def resume(limit):
        with quiet(limit, on_event=events).start_sync(run_id=name, keep_open=True) as run:
            while True:
                run.admit()
                at, usage = 100 * (run.iterations + 1), Usage(input_tokens=10)
                run.record(new_step(cost=0.1, usage=usage, at=at))
        return run.outcome.status, run.iterations

    assert [resume(limit) for limit in (low, low, high, high)] == [
        *[("exhausted", 2)] * 2,
        *[("exhausted", 3)] * 2,
    ]
    assert len(events.named("run_ended")) == 2


def test_ctrl_c_in_a_condition_loses_no_log_line():
    def interrupt(run, step):
        raise KeyboardInterrupt

    events = Events()
    with pytest.raises(KeyboardInterrupt):
        quiet(stop_when(interrupt), on_event=events).run_sync(lambda run: new_step(cost=0.1))
    assert [event["cost"] for event in events.named("iteration")] == [0.1]
    assert events.named("run_ended")[0]["status"] == "cancelled"
