"""Refusals, the fixed rules and the other options."""

import copy

import pytest

from governor import Governor, LoopDetector, Step
from tests.detection.support import FAILING, LISTING, call, edit, play, read, rounds, step
from tests.support import ScriptedClassifier

WRAPPINGS = [
    lambda refusal: {"result": refusal, "error": False},
    lambda refusal: {"result": f"Error: {refusal}", "error": True},
    lambda refusal: {"result": None, "error": refusal},
    lambda refusal: {"result": [{"type": "text", "text": refusal}]},
]
TODO = rounds(12, lambda n: step("todo", f"{n} items", items=n))


@pytest.mark.parametrize("obey", WRAPPINGS)
def test_a_refusal_is_read_once_and_then_counts_as_a_repeat(obey):
    played = play([LISTING] * 12, obey=obey)
    assert (played.refused, played.halted) == ([5, 6], 6)


def test_a_refusal_ends_once_something_new_is_tried():
    played = play([*[FAILING] * 6, edit(1), FAILING], patience=2)
    assert (played.nudged, played.refused) == (5, [])
    assert play([FAILING] * 7, patience=2).refused == [7]


def test_asking_changes_nothing_and_spares_other_calls():
    detector = LoopDetector()
    with Governor(detector, log=False).start_sync() as run:
        for _ in range(4):
            run.record(LISTING)
        before = copy.deepcopy(run.state(detector))
        assert "bash" in run.check_call("bash", '{"command": "ls"}')
        assert run.check_call("bash", {"command": "ls -l"}) is None
        assert run.state(detector) == before


def test_a_classifier_can_halt_sooner_with_one_call():
    classifier = ScriptedClassifier("looping")
    assert play([LISTING] * 12, escalation=classifier).halted == 3
    assert len(classifier.transcripts) == 1


def test_a_classifier_that_clears_a_loop_cannot_keep_it_alive():
    classifier = ScriptedClassifier("progressing")
    played = play([LISTING] * 12, escalation=classifier)
    assert (list(played.nudges), played.halted, len(classifier.transcripts)) == ([4], 5, 1)


def test_block_after_refuses_the_third_identical_call_whatever_its_results():
    advancing = rounds(3, lambda n: step("status", f"{n} rows"))
    assert play(advancing, block_after=3).refused == [3]
    assert play([LISTING, LISTING, read(1), LISTING, LISTING], block_after=3).refused == []


def test_block_after_ends_a_run_that_ignores_it():
    played = play([LISTING] * 12, block_after=3, obey=WRAPPINGS[0])
    assert (played.refused, played.halted) == ([3, 4, 5], 5)


def test_a_high_block_after_gets_its_turn_before_the_halt():
    played = play([LISTING] * 12, block_after=8)
    assert (played.refused[0], played.halted) == (8, 9)


def test_cycle_after_nudges_and_then_halts_without_the_classifier():
    classifier = ScriptedClassifier("progressing")
    played = play(rounds(9, read), cycle_after=3, escalation=classifier)
    assert (list(played.nudges), played.halted, classifier.transcripts) == ([3], 4, [])
    assert played.outcome.evidence["unchanged"] == ["tools"]


def test_cycle_after_starts_again_when_the_nudge_is_heeded():
    played = play([*rounds(3, read), edit(1), read(7), read(8), read(9)], cycle_after=3)
    assert (list(played.nudges), played.halted) == ([3, 7], None)


def test_idle_turns_draw_nudges_and_in_the_end_a_halt():
    played = play(TODO, idle_tools=["todo", "status"])
    assert (list(played.nudges), played.halted) == ([3, 6], 9)


def test_a_turn_with_real_work_is_not_idle():
    mixed = rounds(9, lambda n: Step(calls=TODO[n].calls + read(n).calls * (n % 3 == 2)))
    assert play(mixed, idle_tools=["todo"]).nudged is None


def test_the_window_bounds_the_evidence():
    cycle = rounds(6, read) * 8
    assert play(cycle, window=5).nudged is None
    assert play(cycle, window=6).halted == 19


def test_an_exempt_tool_is_never_evidence_and_never_refused():
    pressing = [Step(text="Again.", calls=[call("press", "ok", key="down")])] * 20
    played = play(pressing, exempt_tools=["press"], block_after=2, cycle_after=2)
    assert (played.nudged, played.refused) == (None, [])


def test_one_name_is_not_taken_as_letters():
    assert play([LISTING] * 9, exempt_tools="bash").nudged is None


def test_an_ignored_argument_makes_no_difference_at_any_depth():
    steps = rounds(9, lambda n: step("send", "ok", stamp=n, body={"to": "ops", "stamp": n}))
    assert play(steps).nudged is None
    assert play(steps, ignore_arguments=["stamp"]).halted == 5


def test_reset_forgets_the_evidence():
    detector = LoopDetector(block_after=3)
    with Governor(detector, log=False).start_sync() as run:
        for _ in range(10):
            assert run.check_call("bash", {"command": "ls"}) is None
            assert [run.record(LISTING).action for _ in range(2)] == ["continue"] * 2
            detector.reset(run)


@pytest.mark.parametrize(
    ("options", "error", "says"),
    [
        ({"patience": 0}, ValueError, "patience must be a finite number above zero"),
        ({"patience": float("nan")}, ValueError, "patience must be"),
        ({"patience": "high"}, TypeError, "patience must be a number"),
        ({"window": 2.5}, ValueError, "window must be a whole number"),
        ({"block_after": 1}, ValueError, "block_after must be 2 or more"),
        ({"cycle_after": True}, TypeError, "cycle_after must be a number"),
        ({"idle_tools": [len]}, TypeError, "idle_tools takes names"),
        ({"ignore_arguments": 3}, TypeError, "ignore_arguments takes names"),
        ({"idle_tools": ["a"], "exempt_tools": ["a"]}, ValueError, "keep it in one"),
    ],
)
def test_a_wrong_setting_fails_when_built(options, error, says):
    with pytest.raises(error, match=says):
        LoopDetector(**options)
