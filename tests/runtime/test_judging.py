"""Order, verification, escalation and dry runs."""

import pytest

from governor import (
    Budget,
    Condition,
    Deadline,
    KillSwitch,
    MaxIterations,
    Step,
    Verdict,
    stop_when,
    suspect_when,
)
from tests.escalation.server import LOOPING, DecisionsServer, error
from tests.support import (
    Events,
    ScriptedClassifier,
    hang,
    new_step,
    on_both_loops,
    quiet,
    same_step,
    script,
)


class Says(Condition):
    def __init__(self, answer):
        self.answer, self.calls = answer, 0

    def check(self, run, step):
        self.calls += 1
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


class SaysLater(Says):
    async def check(self, run, step):
        return super().check(run, step)


@on_both_loops
async def test_the_first_halt_wins_and_every_condition_sees_the_step():
    conditions = [Says(Verdict.nudge("n")), SaysLater(Verdict.halt("1")), Says(Verdict.halt("2"))]
    outcome = await quiet(*conditions).run(script(new_step))
    assert (outcome.condition, outcome.reason, outcome.nudges) == ("SaysLater", "1", 0)
    assert [condition.calls for condition in conditions] == [1, 1, 1]


def test_all_nudges_reach_the_model_and_last_one_step():
    first, second = Says(Verdict.nudge("One.")), SaysLater(Verdict.nudge("Two."))
    with quiet(first, second).start_sync() as run:
        assert run.record(new_step()).message == "One.\n\nTwo."
        run.admit()
        assert run.nudge == "One.\n\nTwo."
        first.answer = second.answer = None
        run.record(new_step())
        assert run.nudge is None


@pytest.mark.parametrize("broken", [Says(KeyError()), SaysLater(KeyError()), Says(True)])
async def test_guards_fail_closed_even_on_a_done_step(broken):
    outcome = await quiet(broken).run(script(Step(done=True, cost=0.5)))
    assert (outcome.status, outcome.spent) == ("failed", 0.5)
    assert isinstance(outcome.error, KeyError | TypeError)


@pytest.mark.parametrize(
    "settings",
    [
        lambda: quiet(Deadline(0.05), verify=hang),
        lambda: quiet(Deadline(0.05), stop_when(lambda run, step: hang())),
    ],
)
async def test_the_deadline_ends_a_hung_check_even_under_start(settings):
    async with settings().start() as run:
        assert (await run.record(Step(done=True))).action == "halt"
    assert run.outcome.status == "exhausted"


async def refuted(run):
    return False


async def broken(run):
    raise OSError


@pytest.mark.parametrize(
    ("verify", "check"),
    [(refuted, "failed"), (broken, "not_run"), (lambda run: "3 tests failed", "not_run")],
)
async def test_an_unverified_done_is_never_complete(verify, check):
    events = Events()
    governor = quiet(MaxIterations(3), verify=verify, on_event=events)
    outcome = await governor.run(script(Step(done=True)))
    assert (outcome.status, outcome.nudges) == ("exhausted", 3)
    assert {(e["check"], e["action"]) for e in events.named("iteration")} == {(check, "nudge")}


@on_both_loops
async def test_a_repeated_call_is_nudged_then_halted():
    outcome = await quiet().run(script(same_step))
    assert (outcome.status, outcome.condition) == ("halted", "LoopDetector")
    assert outcome.iterations <= 10
    assert outcome.nudges >= 1


@on_both_loops
async def test_a_classifier_that_says_looping_halts_sooner_with_one_call():
    alone, events = await quiet().run(script(same_step)), Events()
    with DecisionsServer(LOOPING) as server:
        governor = quiet(escalation=server.classifier(), on_event=events)
        outcome = await governor.run(script(same_step), task="Fix the billing test")
    assert (outcome.status, outcome.condition) == ("halted", "classifier")
    assert outcome.iterations < alone.iterations
    assert len(server.requests) == outcome.escalations == 1
    assert "Fix the billing test" in server.requests[0].transcript
    [event] = events.named("escalation")
    assert (event["action"], event["usage"]["input_tokens"]) == ("halt", 15682)
    assert outcome.spent == event["cost"] == 0.00062728


@pytest.mark.parametrize("answer", ["progressing", "stuck", "down", "nonsense"])
async def test_a_wrong_or_broken_classifier_cannot_keep_a_loop_alive(answer):
    classifier, events = ScriptedClassifier(answer), Events()
    outcome = await quiet(escalation=classifier, on_event=events).run(
        script(same_step), task="SECRET"
    )
    assert (outcome.status, outcome.condition) == ("halted", "LoopDetector")
    assert outcome.iterations <= 12
    assert outcome.nudges >= 1
    assert 1 <= len(classifier.transcripts) <= 3
    assert "SECRET" not in repr(events)


async def test_a_healthy_run_makes_no_call():
    classifier = ScriptedClassifier("looping")
    outcome = await quiet(MaxIterations(60), escalation=classifier).run(script(new_step))
    assert (outcome.iterations, classifier.transcripts) == (60, [])


def suspicious(*conditions, **settings):
    always = suspect_when(lambda run, step: True)
    return quiet(always, MaxIterations(10), *conditions, defaults=False, **settings)


async def test_cleared_evidence_is_not_sent_again():
    outcome = await suspicious(escalation=ScriptedClassifier("progressing")).run(script(same_step))
    assert (outcome.escalations, outcome.nudges) == (1, 0)


async def test_calls_are_bounded_and_then_suspicions_are_nudges():
    governor = suspicious(escalation=ScriptedClassifier("progressing"), max_escalations=4)
    outcome = await governor.run(script(new_step))
    assert (outcome.escalations, outcome.nudges) == (4, 6)


async def test_a_call_has_to_fit_the_budget():
    governor = suspicious(Budget(1), escalation=ScriptedClassifier("progressing", cost=0.3))
    outcome = await governor.run(script(lambda: new_step(cost=0.1)))
    assert (outcome.escalations, outcome.spent) == (2, 1.0)


async def test_a_hung_classifier_is_ended_by_the_deadline_or_given_up(monkeypatch):
    hung = ScriptedClassifier("hang")
    assert (
        await suspicious(Deadline(0.05), escalation=hung).run(script(new_step))
    ).condition == "Deadline"
    monkeypatch.setattr("governor._runtime.escalation._TIMEOUT_SECONDS", 0.01)
    assert (await suspicious(escalation=hung).run(script(new_step))).nudges == 10


async def test_a_revoked_key_is_logged_once_as_an_error():
    events = Events()
    with DecisionsServer(error(401)) as server:
        await suspicious(escalation=server.classifier(), on_event=events).run(script(new_step))
    assert [event["level"] for event in events.named("escalation")] == ["error"]


def test_a_dry_run_logs_and_never_intervenes():
    switch, events = KillSwitch(), Events()
    governor = quiet(Budget(0.5), MaxIterations(15), switch, dry_run=True, on_event=events)
    with governor.start_sync() as run:
        for number in range(20):
            if number == 18:
                switch.trip()
            run.admit()
            assert run.check_call("run_tests", {"path": "tests"}) is None
            assert run.record(same_step(cost=0.04)).action == "continue"
            assert run.nudge is None
    assert (run.outcome.status, run.spent) == ("complete", 0.8)
    would = {(e["action"], e["condition"]) for e in events.named("iteration") if e["dry_run"]}
    assert would >= {
        ("nudge", "LoopDetector"),
        *(("halt", c) for c in ("LoopDetector", "Budget", "MaxIterations", "KillSwitch")),
    }
