"""`Governor.run` and `run_sync`."""

import asyncio
import threading

import anyio
import pytest

from governor import (
    Deadline,
    KillSwitch,
    MaxIterations,
    PermanentError,
    RepeatedFailure,
    Step,
    current_run,
    stop_when,
)
from tests.support import Events, HttpError, hang, new_step, on_both_loops, quiet, script


@pytest.mark.parametrize(
    ("attempts", "status", "iterations"),
    [
        ([OSError("a"), OSError("a"), OSError("a")], "exhausted", 3),
        ([OSError("a"), Step(done=True)], "complete", 2),
        ([OSError("a"), PermanentError("no such account")], "failed", 2),
        ([ExceptionGroup("tools", [PermanentError("gone")])], "failed", 1),
        ([Step(blocked="the staging password")], "blocked", 1),
        ([HttpError(401)], "blocked", 1),
        ([ExceptionGroup("tools", [HttpError(401)])], "blocked", 1),
        ([HttpError(402)], "blocked", 1),
        ([Step(done=True, error="crashed on the way out")], "exhausted", 3),
    ],
)
@on_both_loops
async def test_three_attempts(attempts, status, iterations):
    outcome = await quiet(MaxIterations(3)).run(script(*attempts))
    assert (outcome.status, outcome.iterations) == (status, iterations)
    assert outcome.needs_human == (status == "blocked")


async def test_a_stop_hands_back_the_work_and_the_error():
    error = OSError("disk")
    outcome = await quiet(MaxIterations(2)).run(script(Step(text="first", value=[1]), error))
    assert (outcome.value, outcome.error) == ([1], error)
    assert [(step.text, step.error) for step in outcome.steps] == [
        ("first", None),
        ("", "OSError: disk"),
    ]
    assert (outcome.condition, outcome.evidence) == ("MaxIterations", {"limit": 2, "iterations": 2})


async def test_blocked_names_what_is_missing():
    outcome = await quiet().run(script(Step(blocked="the staging password")))
    assert "the staging password" in outcome.reason


async def test_a_string_is_text_and_anything_else_is_a_value():
    outcome = await quiet(MaxIterations(21)).run(script("hello", {"rows": 3}))
    assert (outcome.status, outcome.value) == ("exhausted", {"rows": 3})
    assert [step.text for step in outcome.steps[:2]] == ["hello", ""]


async def test_observe_turns_a_value_into_a_step():
    outcome = await quiet().run(script(1, 2, 3), observe=lambda n: Step(done=n == 2))
    assert (outcome.status, outcome.value) == ("complete", 2)


async def test_done_beats_a_halt_on_the_same_step():
    outcome = await quiet(stop_when(lambda run, step: True)).run(script(Step(done=True)))
    assert outcome.status == "complete"


@on_both_loops
async def test_the_deadline_cancels_a_hung_step():
    outcome = await quiet(Deadline(0.05)).run(hang)
    assert (outcome.status, outcome.condition, outcome.iterations) == ("exhausted", "Deadline", 1)


@on_both_loops
async def test_a_step_that_overruns_is_a_failure():
    outcome = await quiet(Deadline(30, step=0.01), RepeatedFailure(2)).run(hang)
    assert (outcome.status, outcome.iterations) == ("failed", 2)
    assert isinstance(outcome.error, TimeoutError)


@pytest.mark.parametrize("how", ["trip", "file", "kill"])
@on_both_loops
async def test_a_kill_from_another_thread_cancels_a_hung_step(how, tmp_path, name):
    switch = KillSwitch(tmp_path / "STOP")
    governor = quiet(switch)
    kill = {
        "trip": switch.trip,
        "file": switch.path.touch,
        "kill": lambda: governor.kill_sync(name),
    }

    async def step(run):
        threading.Thread(target=kill[how]).start()
        await hang()

    assert (await governor.run(step, run_id=name)).status == "killed"


@on_both_loops
async def test_outside_cancellation_passes_through_with_its_log_line():
    events = Events()
    with anyio.move_on_after(0.05) as scope:
        await quiet(on_event=events).run(hang)
    assert scope.cancelled_caught
    assert [e["action"] for e in events.named("iteration")] == ["halt"]
    assert events.named("run_ended")[0]["status"] == "cancelled"


async def test_steps_that_never_wait_can_still_be_cancelled():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(quiet(defaults=False).run(script(None)), 0.05)


async def test_back_off_doubles_and_honours_retry_after(monkeypatch):
    pauses = []

    async def note(controller, waiter, seconds):
        pauses.append(seconds)

    monkeypatch.setattr("governor._runtime.controller.Controller.sleep", note)
    steps = [OSError(), OSError(), new_step, OSError(), HttpError(429, retry_after="17"), OSError()]
    await quiet(MaxIterations(6), backoff=0.5).run(script(*steps))
    assert pauses == [0.5, 1.0, 0.5, 17.0, 2.0]


@on_both_loops
async def test_a_deadline_ends_a_long_retry_after():
    outcome = await quiet(Deadline(0.05)).run(script(HttpError(429, retry_after="3600")))
    assert (outcome.status, outcome.iterations) == ("exhausted", 1)


def test_the_blocking_form_is_woken_from_a_back_off():
    def step(run):
        raise HttpError(503, retry_after="3600")

    assert quiet(Deadline(0.05)).run_sync(step).status == "exhausted"


def test_the_blocking_form_runs_async_checks():
    async def verify(run):
        await anyio.sleep(0)
        return run.iterations == 2

    outcome = quiet(verify=verify).run_sync(lambda run: Step(done=current_run() is run))
    assert (outcome.status, outcome.iterations) == ("complete", 2)


async def test_a_thousand_runs_of_one_governor_do_not_mix():
    governor = quiet()

    async def step(run):
        await anyio.sleep(0)
        return new_step(cost=0.01, value=current_run().task, done=run.iterations == 2)

    outcomes = await asyncio.gather(*(governor.run(step, task=str(n)) for n in range(1000)))
    assert [(o.value, o.iterations, o.spent) for o in outcomes] == [
        (str(n), 3, 0.03) for n in range(1000)
    ]


def test_a_stop_that_the_step_wraps_is_not_raised():
    governor = quiet(MaxIterations(1))

    def step(run):
        try:
            governor.step(new_step)()
        except Exception as error:
            raise RuntimeError("a framework's wrapper") from error

    assert governor.run_sync(step).status == "exhausted"


async def test_different_failures_in_groups_are_different():
    groups = [ExceptionGroup("tools", [kind()]) for kind in (KeyError, OSError, EOFError)]
    outcome = await quiet(RepeatedFailure(2)).run(script(*groups, Step(done=True)))
    assert (outcome.status, outcome.error) == ("complete", None)


async def test_a_forgotten_await_fails_at_once():
    outcome = await quiet().run(script(hang))
    assert (outcome.iterations, "missing an await" in outcome.reason) == (1, True)
