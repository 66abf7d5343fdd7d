"""The state machine, as a table and under any order of events."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Status
from governor._runtime.pause import Extra, Pause, Ruling
from governor._runtime.state import Event, Phase, RunState
from governor._values.stop import Stop

DONE = Stop(Status.COMPLETE, None, "done")
HALT = Stop(Status.HALTED, None, "halt", yields=True)
FAILURE = Stop(Status.FAILED, None, "failure")
KILL = Stop(Status.KILLED, None, "kill")


def after(*events, is_decorated=True):
    state = RunState((), is_decorated=is_decorated)
    for now, (event, stop) in enumerate(events):
        state.handle(event, stop, now)
    return state


@pytest.mark.parametrize(
    ("events", "phase", "stop"),
    [
        ([(Event.DECIDE, HALT)], Phase.HALTING, HALT),
        ([(Event.REFUSE, HALT)], Phase.STOPPED, HALT),
        ([(Event.DECIDE, HALT), (Event.RETURN, DONE)], Phase.DONE, DONE),
        ([(Event.DECIDE, HALT), (Event.REFUSE, HALT), (Event.RETURN, DONE)], Phase.STOPPED, HALT),
        ([(Event.DECIDE, HALT), (Event.FAIL, FAILURE)], Phase.STOPPED, HALT),
        ([(Event.DECIDE, DONE), (Event.REFUSE, FAILURE)], Phase.DONE, DONE),
        ([(Event.DECIDE, DONE), (Event.FAIL, FAILURE)], Phase.STOPPED, FAILURE),
        ([(Event.FAIL, FAILURE), (Event.RESUME_KILLED, KILL)], Phase.STOPPED, KILL),
    ],
)
def test_moves(events, phase, stop):
    state = after(*events)
    assert (state.phase, state.stop) == (phase, stop)


def test_only_a_decorated_loop_can_beat_a_halt_by_returning():
    assert after((Event.DECIDE, HALT), (Event.RETURN, DONE), is_decorated=False).stop is HALT


events = st.tuples(
    st.sampled_from([Event.DECIDE, Event.REFUSE, Event.FAIL, Event.RETURN]),
    st.sampled_from([DONE, HALT, FAILURE]),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(events, min_size=1, max_size=6), st.lists(events, max_size=6))
def test_a_run_that_has_stopped_keeps_its_stop(first, later):
    before, then = after(*first), after(*first, *later)
    assert then.phase is not Phase.RUNNING
    if before.phase is Phase.STOPPED:
        assert (then.stop, then.stopped_after) == (before.stop, before.stopped_after)


PAUSE = Pause(HALT, "name", until=60)
APPROVAL = Ruling("approved", Extra(steps=2))


def test_a_pause_ends_in_an_approval_or_in_its_own_stop():
    state = after(is_decorated=False)
    assert state.wait(PAUSE)
    assert (state.phase, state.stop) == (Phase.PAUSED, None)
    state.approve(APPROVAL)
    assert (state.phase, state.extra.steps, state.lasting_pause()) == (Phase.RUNNING, 2, None)
    state.wait(PAUSE)
    state.lapse(60)
    assert (state.phase, state.stop, state.pause) == (Phase.STOPPED, HALT, None)


@settings(derandomize=True, deadline=None)
@given(st.lists(events, min_size=1, max_size=6))
def test_a_run_that_has_ended_is_neither_paused_nor_approved(ending):
    state = after(*ending)
    phase = state.phase
    assert not state.wait(PAUSE)
    state.approve(APPROVAL)
    state.lapse(60)
    assert (state.phase, state.extra) == (phase, Extra())
