"""A dry run logs what an enforcing run would have done, and does none of it."""

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Budget, Deadline, RepeatedFailure, Stall, Step
from tests.support import Events, new_step, quiet, same_step, script

STEPS = {
    "new": lambda: new_step(cost=0.01),
    "same": lambda: same_step(cost=0.01),
    "better": lambda: new_step(cost=0.01, score=1),
    "failed": lambda: Step(error="no", cost=0.01),
    "unpriced": new_step,
    "claim": lambda: Step(done=True, cost=0.01),
}


def logged(steps, **settings):
    events = Events()
    governor = quiet(Budget(9), Stall(6), verify=lambda run: False, on_event=events, **settings)

    @governor
    def agent():
        for step in steps:
            governor.step(STEPS[step])()

    try:
        agent()
    except Exception:
        assert not settings
    return [(e["action"], e["condition"], e["reason"]) for e in events.named("iteration")]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=12))
def test_it_logs_the_enforcing_runs_decisions_and_goes_on(steps):
    enforced, dry = logged(steps), logged(steps, dry_run=True)
    assert len(dry) == len(steps)
    assert dry[: len(enforced)] == enforced


async def test_a_step_that_overruns_is_logged_and_neither_cancelled_nor_failed():
    async def slow(run):
        await anyio.sleep(0.02)
        return Step(value="kept", done=run.iterations == 2)

    events = Events()
    governor = quiet(Deadline(step=0.001), RepeatedFailure(2), dry_run=True, on_event=events)
    outcome = await governor.run(slow)
    assert (outcome.status, outcome.value, outcome.error) == ("complete", "kept", None)
    assert all(event["failure"] for event in events.named("iteration"))
    assert [event["action"] for event in events.named("iteration")] == ["continue", "halt", "halt"]


@pytest.mark.parametrize(
    ("last", "status"), [(Step(done=True), "complete"), (Step(blocked="a key"), "blocked")]
)
async def test_it_takes_the_steps_own_word(last, status):
    governor = quiet(Budget(0.01), verify=lambda run: False, dry_run=True)
    outcome = await governor.run(script(Step(cost=1), Step(cost=1), last))
    assert (outcome.status, outcome.iterations) == (status, 3)


def test_a_kill_and_an_ancestors_limit_still_end_it():
    dry = quiet(dry_run=True)
    assert dry.run_sync(lambda run: dry.kill_sync(run.id)).status == "killed"
    with quiet(Budget(1)).start_sync():
        assert dry.run_sync(lambda run: new_step(cost=0.5)).iterations == 2
