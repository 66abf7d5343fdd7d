import math
from datetime import timedelta

import pytest

from governor import (
    Budget,
    Condition,
    Deadline,
    KillSwitch,
    LoopDetector,
    MaxIterations,
    RepeatedFailure,
    Stall,
    Step,
    Verdict,
    WrapUp,
    stop_when,
)
from tests.support import HttpError, new_step, quiet, same_step


def play(conditions, steps, **options):
    """The run, and the action after each step."""
    actions = []
    with quiet(*conditions, defaults=False).start_sync(**options) as run:
        for step in steps:
            run.admit()
            actions.append(run.record(step).action)
    return run, actions


def failures(*errors):
    return [Step(error=error) for error in errors]


def test_only_the_same_failure_in_a_row_counts():
    run, _ = play([RepeatedFailure(3)], failures("a", "a", None, "a", "a", "b", "b", "b", "b"))
    assert (run.outcome.status, run.outcome.evidence["steps"]) == ("failed", [6, 8])
    assert run.outcome.reason == "the same error ended 3 steps in a row, steps 6-8: b"


def test_noise_does_not_hide_a_repeated_failure():
    errors = [OSError(f"2026-03-09T14:02:1{n}Z timed out after 3.{n}s") for n in range(3)]
    assert play([RepeatedFailure(3)], failures(*errors))[0].outcome.status == "failed"


def test_a_tools_error_is_no_failure_of_the_step():
    assert play([RepeatedFailure(1)], [same_step()])[0].outcome.status == "complete"


def test_permanent_types_fail_at_once():
    run, _ = play(
        [RepeatedFailure(9, permanent=[OSError])], failures(KeyError(), PermissionError())
    )
    assert (run.outcome.status, run.iterations) == ("failed", 2)


@pytest.mark.parametrize("status", [429, 503, 529])
def test_a_wait_gets_five_minutes(status):
    steps = [Step(error=HttpError(status), at=60 * n) for n in range(1, 20)]
    run, _ = play([RepeatedFailure(2)], steps)
    assert (run.outcome.status, run.iterations) == ("failed", 7)


@pytest.mark.parametrize(
    ("scores", "halted_at"),
    [([1, 1, 2, 2, 1, 9], 5), ([-3, -2, None, math.nan, 9], 4), ([None, None, 9], 2)],
)
def test_stall(scores, halted_at):
    run, _ = play([Stall(2)], [Step(score=score) for score in scores])
    assert (run.outcome.status, run.iterations) == ("halted", halted_at)


def test_a_switch_stops_runs_until_it_is_reset():
    switch = KillSwitch()
    with quiet(switch).start_sync() as going:
        switch.trip()
        switch.reset()
        going.admit()
    assert going.outcome.status == "killed"
    assert play([switch], [Step()])[0].outcome.status == "complete"
    switch.trip()
    assert play([switch], [Step()])[1] == []


def test_a_kill_file_is_found_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    switch = KillSwitch("STOP")
    (tmp_path / "STOP").touch()
    monkeypatch.chdir("/")
    assert play([switch], [Step()])[0].outcome.status == "killed"


async def is_cheap(run, step):
    return run.spent < 10


def test_both_halts_only_when_both_do_and_keeps_each_state():
    late = stop_when(lambda run, step: run.iterations >= 5, reason="late")
    run, actions = play([late & Stall(2) & stop_when(is_cheap)], [Step(score=1)] * 9)
    assert actions == ["continue"] * 4 + ["halt"]
    assert run.outcome.reason == (
        "late and no score better than 1 (step 1) in 4 steps and is_cheap was true"
    )


def test_the_detector_can_be_one_of_both():
    run, _ = play(
        [LoopDetector() & stop_when(lambda run, step: run.iterations >= 15)], [same_step()] * 20
    )
    assert (run.outcome.status, run.iterations) == ("halted", 15)


class Counts(Condition):
    def check(self, run, step):
        state = run.state(self)
        state["seen"] = state.get("seen", 0) + 1
        return Verdict.halt("three") if state["seen"] == 3 else None


def test_state_is_kept_for_each_condition_and_each_run(name):
    assert play([Counts(), Counts()], [Step()] * 2, run_id=name)[1] == ["continue"] * 2
    assert play([Counts()], [Step()])[1] == ["continue"]
    assert play([Stall(9), Counts()], [Step()], run_id=name)[1] == ["halt"]


def test_state_that_cannot_be_saved_fails_the_run(tmp_path):
    keeps_a_set = stop_when(lambda run, step: run.state(keeps_a_set).update(seen={1}))
    outcome = quiet(keeps_a_set, store=f"sqlite:///{tmp_path}/g.db").run_sync(lambda run: None)
    assert (outcome.status, outcome.iterations) == ("failed", 1)
    assert "JSON" in outcome.reason


@pytest.mark.parametrize("limit", [MaxIterations(6), Budget(0.6), Deadline(timedelta(seconds=650))])
def test_wrap_up_warns_once_before_any_limit(limit):
    _, actions = play([limit, WrapUp(2)], [new_step(cost=0.1, at=100 * n) for n in range(1, 7)])
    assert actions == ["continue"] * 3 + ["nudge"] + ["continue"] * 2


def test_a_condition_in_two_pairs_counts_each_step_once():
    stall, always, never = Stall(6), stop_when(lambda *_: True), stop_when(lambda *_: False)
    assert play([stall & never, stall & always], [Step(score=1)] * 9)[0].iterations == 7


def test_a_reason_that_is_not_text_is_refused():
    with pytest.raises(TypeError, match="must be text"):
        Verdict.halt(KeyError())
