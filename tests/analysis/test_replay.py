import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import (
    Budget,
    Deadline,
    Governor,
    LoopDetector,
    MaxIterations,
    RepeatedFailure,
    Stall,
    WrapUp,
    read_runs,
)
from governor._analysis.pricing import Pricing
from governor._analysis.recording import Extent, Recording
from governor._analysis.replay import Replayer
from governor._analysis.story import MOST_SPANS, tell
from governor._analysis.summary import Summary
from tests.analysis.runs import figures, governor, looping, recording, working, write_lines


def replay(steps, *conditions, outcome=None, **settings):
    return Replayer(conditions, defaults=False).replay(recording(steps, outcome, **settings))


def stops(replayed):
    return {finding.condition: finding.stopped_at for finding in replayed.conditions}


def test_each_condition_has_its_own_stop_and_the_earliest_is_the_policys():
    steps = [{"cost": 0.05, "at": 10 * n, "score": min(n, 12)} for n in range(1, 31)]
    replayed = replay(steps, MaxIterations(25), Budget(1.00), Deadline(75), Stall(3))
    assert stops(replayed) == {"MaxIterations": 25, "Budget": 20, "Deadline": 8, "Stall": 15}
    assert replayed.policy[:3] == ("Deadline", "exhausted", 8)
    assert replayed.policy.saved == Extent(steps=22, seconds=220, usd=1.10)


def test_a_limit_that_the_run_only_reaches_does_not_stop_it():
    policy = replay(working(20, cost=0.05), MaxIterations(20), Budget(1.00)).policy
    assert (policy.status, policy.stopped_at) == ("complete", None)


def test_a_loop_is_nudged_and_then_halted():
    replayed = replay(looping(40), LoopDetector())
    assert replayed.policy.status == "halted"
    assert replayed.nudges.steps[0] < replayed.policy.stopped_at < 40


def test_only_recorded_time_counts():
    assert replay(working(200, at=0), Deadline(1e-6, step=1e-9)).policy.stopped_at is None
    (deadline,) = replay(working(200), Deadline(1e-6)).conditions
    assert (deadline.stopped_at, deadline.reason) == (None, "the file records no times")


def test_steps_that_overran_count_as_failures():
    steps = [{"at": 100 * n} for n in range(1, 10)]
    assert replay(steps, Deadline(step=60), RepeatedFailure(3)).policy[1:3] == ("failed", 3)


def test_a_stop_for_an_unknown_cost_saves_nothing_and_hides_no_other_condition():
    replayed = replay(working(2, cost=0.01) + working(9), Budget(5), MaxIterations(6))
    assert replayed.policy.cost_unknown
    assert replayed.policy.saved == Extent()
    assert "step 3 has no known cost" in replayed.policy.reason
    assert stops(replayed) == {"Budget": 3, "MaxIterations": 6}


def test_steps_of_unknown_cost_are_not_saved_at_zero_dollars():
    assert replay(working(3, cost=1) + working(3), MaxIterations(3)).policy.saved == Extent(3)


def test_tokens_are_priced_by_the_policy_or_named_as_unpriced():
    steps = working(10, usage={"model": "ours", "input_tokens": 100_000})
    priced = replay(steps, Budget(1), prices={"ours": {"input": 3, "output": 15}}).policy
    assert (priced.stopped_at, priced.saved.usd) == (3, 2.10)
    assert "no price for 'ours'" in replay(steps, Budget(1)).policy.reason


def test_a_claim_of_done_ends_a_run_only_at_its_last_step():
    assert replay(working(9, done=True), MaxIterations(4)).policy.stopped_at == 4
    assert replay([{}, {"done": True}], Stall(2)).policy.stopped_at is None


def test_a_blocked_step_ends_the_run_with_no_condition():
    replayed = replay([{}, {"blocked": "a password"}, {}], MaxIterations(9))
    assert replayed.policy[:3] == (None, "blocked", 2)
    assert stops(replayed) == {"MaxIterations": None}


def test_the_users_store_is_left_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("GOVERNOR_STORE", f"sqlite:///{tmp_path}/runs.db")
    assert replay(working(5, cost=1), Budget(2)).policy.stopped_at == 2
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("limit", [MaxIterations(11), Budget(11.5), Budget(15, reserve=4.5)])
def test_a_limit_that_is_never_reached_still_calls_for_wrapping_up(limit):
    assert replay(working(10, cost=1), limit).policy.stopped_at is None
    assert replay(working(10, cost=1), limit, WrapUp(2)).nudges.steps


def test_a_budget_stops_a_run_that_costs_less_if_a_reservation_does_not_fit():
    steps = [{"cost": cost} for cost in (0.6, 0.1, 0.1)]
    assert replay(steps, Budget(1)).policy.stopped_at == 1
    assert replay(steps[1:], Budget(1, reserve=0.95)).policy.stopped_at == 1


def test_a_blocked_step_ends_a_run_that_gives_no_condition_anything_to_do():
    assert replay([{"blocked": "a password"}, {}], LoopDetector()).policy.status == "blocked"


STEPS = st.fixed_dictionaries(
    {"text": st.sampled_from(["", "again"]), "cost": st.sampled_from([0, 0.1, 0.1, 0.3, None])},
    optional={"score": st.integers(0, 5), "error": st.just("boom")},
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=25), st.permutations(range(5)), st.integers(1, 12))
def test_a_condition_stops_a_run_where_a_governor_of_its_own_would(steps, order, n):
    made = [MaxIterations(2 * n), Budget(n / 4), Stall(n), RepeatedFailure(2), LoopDetector()]
    conditions = [made[index] for index in order]
    for condition, finding in zip(conditions, replay(steps, *conditions).conditions, strict=True):
        with Governor(condition, defaults=False, log=False, store="memory://").start_sync() as run:
            for step in recording(steps).run.steps:
                run.record(step, ticket=run.admit())
        expected = None if run.outcome.status == "complete" else run.outcome.iterations
        assert finding.stopped_at == expected


def test_a_false_halt_is_shown_first_and_is_no_saving():
    summary = Summary(show=2)
    for count, outcome in [(3, None), (30, "exhausted"), (6, "success"), (20, "exhausted")]:
        summary.add("file", replay(working(count), MaxIterations(5), outcome=outcome))
    assert (summary.policy.stopped, summary.policy.false_halts) == (3, 1)
    assert summary.policy.saved.steps == 25 + 15
    assert [story.whole.steps for story in summary.stories] == [6, 30]


def test_a_long_run_is_drawn_in_a_fixed_number_of_spans():
    spans = tell("file", replay(working(500, cost=1) + looping(500, cost=1), Stall(1))).spans
    assert len(spans) == MOST_SPANS
    assert sum(span.last - span.first + 1 for span in spans) == 1000
    assert [span.repeats for span in spans] == [span.first > 500 for span in spans]
    assert spans[-1].spent == pytest.approx(1000)


def test_a_new_version_of_a_known_model_is_an_estimate_with_one_warning(tmp_path):
    usage = {"model": "gpt-98-pro", "input_tokens": 10_000}
    path = write_lines(
        tmp_path / "run.json", {"outcome": "exhausted", "steps": working(5, usage=usage)}
    )
    result = governor("replay", path, "--budget", 1, "--json")
    (run,) = json.loads(result.stdout)["runs"]
    assert (run["usd"], run["estimated_steps"], run["stopped_at"]) == (1.5, 5, 3)
    assert result.stderr.count("gpt-98-pro") == 1
    assert "include an estimate for 5 steps" in governor("replay", path).stdout
    assert figures("replay", path, "--budget", 1, "--reserve", 0.5)["runs"][0]["stopped_at"] == 2
    assert figures("calibrate", path)["estimated_steps"] == 5
    assert figures("simulate", "--model", "gpt-98-pro", "--runs", 5)["cost_estimated"]


class _AlwaysPlayed(LoopDetector):
    def _idle_reason(self, recorded, policy):
        return None


@pytest.mark.parametrize("seed", range(3))
def test_a_log_whose_new_steps_are_passed_over_gets_the_same_verdicts(tmp_path, seed):
    dice, events = Random(seed), []
    for run in range(30):
        share, kinds, at = dice.choice([0, 0.05, 0.15, 0.3, 0.6]), dice.choice([1, 2, 5, 15]), 0
        tools = dice.choice([[["shell"]], [[], ["shell"], ["wait"], ["edit", "ask_user"]]])
        for number in range(dice.randrange(1, 60)):
            work = dice.randrange(kinds) if dice.random() < share else 100 + number
            at += dice.choice([0.1, 1, 1, 90])
            event = {"event": "iteration", "run_id": str(run), "elapsed": at}
            event |= {"tools": tools[work % len(tools)], "fingerprint": f"{work:012x}"}
            events.append(event | {"score": dice.choice([None] * 9 + [dice.random()])})
    options = {"patience": dice.choice([0.5, 1, 2]), "window": dice.choice([3, 20, 100])}
    quick, whole = (Replayer([d(**options)], defaults=False) for d in (LoopDetector, _AlwaysPlayed))
    passed_over = 0
    for run in read_runs(write_lines(tmp_path / "log", *events)):
        recorded = Recording(run, Pricing({}))
        ours, theirs = quick.replay(recorded), whole.replay(recorded)
        assert (ours.policy[1:], ours.nudges) == (theirs.policy[1:], theirs.nudges)
        passed_over += quick.conditions[0]._idle_reason(recorded, []) is not None
    assert passed_over
