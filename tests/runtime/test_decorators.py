import asyncio
import inspect
from contextlib import suppress

import anyio
import pytest

from governor import Deadline, MaxIterations, Step, Stopped, current_run, stop_when
from tests.support import Events, HttpError, hang, new_step, on_both_loops, quiet, same_step


@on_both_loops
async def test_arguments_and_values_pass_through():
    governor = quiet()
    reply = object()

    @governor.step(observe=lambda value: new_step(cost=0.25))
    async def turn(messages, *, flag):
        return messages, flag

    @governor
    async def agent(task):
        """Its own docstring."""
        return await turn(reply, flag=True), current_run().spent, current_run().task

    assert await agent("Fix it") == ((reply, True), 0.25, "Fix it")
    assert (agent.__doc__, inspect.iscoroutinefunction(agent)) == ("Its own docstring.", True)


def test_plain_functions_are_governed_too():
    governor = quiet(MaxIterations(3))
    turn = governor.step(new_step)

    @governor
    def agent():
        while True:
            turn()

    with pytest.raises(Stopped) as caught:
        agent()
    assert (caught.value.outcome.status, caught.value.outcome.iterations) == ("exhausted", 3)


async def test_a_step_outside_a_run_says_what_to_add():
    with pytest.raises(RuntimeError, match="@governor"):
        await quiet().step(hang)()
    assert current_run(required=False) is None


def test_a_loop_that_returns_beats_a_halt_unless_it_was_refused():
    governor = quiet(stop_when(lambda run, step: True))
    turn = governor.step(new_step)

    @governor
    def agent(turns):
        with suppress(Stopped):
            for _ in range(turns):
                turn()
        return "answer"

    assert agent(1) == "answer"
    with pytest.raises(Stopped, match="halted"):
        agent(2)


def test_a_loop_that_returns_does_not_beat_being_blocked():
    governor = quiet()
    with pytest.raises(Stopped, match="blocked"):
        governor(governor.step(lambda: Step(blocked="a key")))()


def test_an_exception_is_counted_and_arrives_unwrapped():
    events = Events()
    governor = quiet(on_event=events)

    @governor
    @governor.step
    def agent():
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        agent()
    assert [(e["status"], e["iterations"]) for e in events.named("run_ended")] == [("failed", 1)]


def test_a_swallowed_401_blocks_the_next_step():
    governor = quiet()

    @governor.step
    def turn():
        raise HttpError(401)

    @governor
    def agent():
        while True:
            with suppress(HttpError):
                turn()

    with pytest.raises(Stopped, match="credentials"):
        agent()


async def swallow_exceptions(turn):
    with suppress(Exception):
        await turn()


async def swallow_in_a_task_group(turn):
    with suppress(Exception):
        async with asyncio.TaskGroup() as group:
            group.create_task(turn())


async def swallow_with_gather(turn):
    await asyncio.gather(turn(), turn(), return_exceptions=True)


@pytest.mark.parametrize(
    "attempt", [swallow_exceptions, swallow_in_a_task_group, swallow_with_gather]
)
async def test_swallowing_the_stop_cannot_keep_a_run_spinning(attempt):
    governor = quiet(MaxIterations(2))

    @governor.step
    async def turn():
        return new_step()

    @governor
    async def agent():
        while True:
            await attempt(turn)

    with pytest.raises(Stopped) as caught:
        await agent()
    assert (caught.value.outcome.status, caught.value.outcome.iterations) == ("exhausted", 2)


@on_both_loops
async def test_concurrent_steps_never_pass_the_cap():
    governor, ran = quiet(MaxIterations(5)), []

    @governor.step
    async def turn():
        ran.append(1)
        await anyio.sleep(0.01)

    @governor
    async def agent():
        async with anyio.create_task_group() as group:
            for _ in range(20):
                group.start_soon(turn)

    with pytest.raises(Stopped) as caught:
        await agent()
    assert len(ran) == caught.value.outcome.iterations == 5


@pytest.mark.parametrize("swallow", [False, True])
@on_both_loops
async def test_the_deadline_cancels_the_whole_loop(swallow):
    @quiet(Deadline(0.05))
    async def agent():
        with suppress(*[BaseException] * swallow):
            await hang()

    with pytest.raises(Stopped, match="deadline"):
        await agent()


def test_a_loop_that_returns_is_verified():
    governor = quiet(verify=lambda run: False)
    with pytest.raises(Stopped, match="failed") as caught:
        governor(governor.step(new_step))()
    assert caught.value.outcome.condition == "verify"


def test_a_run_with_no_steps_warns():
    with pytest.warns(UserWarning, match="only its deadline and kill switch"):
        assert quiet()(lambda: 7)() == 7


def test_the_nudge_is_there_for_the_loop_to_deliver():
    governor, nudges = quiet(), []
    turn = governor.step(same_step)

    @governor
    def agent():
        while True:
            nudges.append(current_run().nudge)
            turn()

    with pytest.raises(Stopped, match="halted"):
        agent()
    assert nudges[0] is None
    assert "run_tests" in next(filter(None, nudges))


def test_what_would_run_ungoverned_is_refused():
    def generator():
        yield

    with pytest.raises(TypeError, match="generator"):
        quiet()(generator)
    with pytest.raises(TypeError, match="async def"):
        quiet()(lambda: hang())()


async def test_a_task_that_outlives_a_stopped_run_is_still_refused():
    governor, tasks = quiet(MaxIterations(1)), []
    turn = governor.step(new_step)

    async def leftover():
        turn()

    @governor
    async def agent():
        tasks.append(asyncio.create_task(leftover()))
        while True:
            turn()

    async with quiet().start() as outer:
        with pytest.raises(Stopped):
            await agent()
        with pytest.raises(Stopped):
            await tasks[0]
        assert (current_run(), outer.iterations) == (outer, 0)


def test_stop_iteration_arrives_unwrapped():
    governor = quiet()
    with governor.start_sync(), pytest.raises(StopIteration):
        governor.step(next)(iter(()))


@pytest.mark.parametrize("first", [Step(done=True), Step(blocked="a key")])
def test_a_dry_run_leaves_a_loop_alone_even_with_a_broken_store(first, tmp_path):
    (tmp_path / "g.db").write_text("not a database" * 99)
    governor = quiet(dry_run=True, store=f"sqlite:///{tmp_path}/g.db")
    turn = governor.step(lambda value: value)
    assert governor(lambda: [turn(first), turn("more")])() == [first, "more"]
