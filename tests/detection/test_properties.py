"""Rules that hold for any run."""

import json
import os
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Step
from governor._detection import judge
from governor._detection.settings import Settings
from tests.detection.support import call, play, step

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)

RESULTS = ["ok", "SECRET rows\nand more", "no results", "pending", "401 Unauthorized SECRET", ""]
calls = st.builds(
    call,
    st.sampled_from(["bash", "todo"]),
    st.sampled_from(RESULTS),
    st.booleans(),
    command=st.sampled_from(["SECRET a", "SECRET b", "SECRET c", "sleep 9"]),
)
steps = st.builds(
    Step,
    text=st.sampled_from(["", "SECRET plan", "Please confirm the SECRET."]),
    calls=st.lists(calls, max_size=2),
)
# Drawing a run from a few steps makes loops common.
runs = st.lists(steps, min_size=1, max_size=6).flatmap(
    lambda few: st.lists(st.sampled_from(few), min_size=8, max_size=40)
)
patiences = st.sampled_from([0.01, 0.5, 0.75, 1, 1.5, 3])
rules = st.fixed_dictionaries(
    {
        "block_after": st.sampled_from([None, None, 3]),
        "cycle_after": st.sampled_from([None, None, 3]),
        "idle_tools": st.sampled_from([(), ("todo",)]),
        "window": st.sampled_from([1, 4, 100]),
    }
)


def verdicts(run, between_steps=lambda state: state):
    options = Settings(
        patience=1,
        window=100,
        block_after=4,
        cycle_after=6,
        idle_tools=frozenset({"todo"}),
        exempt_tools=frozenset(),
        ignore_arguments=frozenset(),
    )
    state, given_so_far = {}, []
    for number, each in enumerate(run, 1):
        verdict = judge.judge(state, options, each, number)
        if verdict and verdict.action != "halt":
            judge.note_nudge(state, options)
        given_so_far.append(verdict)
        state = between_steps(state)
    return given_so_far


@seeded
@given(runs, patiences, rules)
def test_a_halt_always_follows_a_nudge(run, patience, options):
    played = play(run, patience=patience, **options)
    assert played.halted is None or played.nudged < played.halted


@seeded
@given(st.lists(st.tuples(st.text(max_size=20), st.booleans()), min_size=1, max_size=40), patiences)
def test_all_new_steps_are_never_halted(drawn, patience):
    run = [
        step("bash", f"item {n} {text}", error, command=f"do {n} {text}")
        for n, (text, error) in enumerate(drawn)
    ]
    assert play(run, patience=patience).halted is None


@seeded
@given(runs, patiences, patiences)
def test_more_patience_never_halts_sooner(run, one, other):
    hasty, patient = (play(run, patience=p).halted or len(run) + 1 for p in sorted([one, other]))
    assert hasty <= patient


@seeded
@given(runs)
def test_saving_and_loading_the_state_changes_no_verdict(run):
    assert verdicts(run) == verdicts(
        run, lambda state: json.loads(json.dumps(state, sort_keys=True))
    )


@seeded
@given(runs)
def test_no_verdict_holds_the_runs_text(run):
    assert "secret" not in repr(verdicts(run)).lower()


def test_every_process_gives_the_same_verdicts():
    program = """
from tests.detection.test_any_value import SHAPES, with_value
from tests.detection.test_loops import LOOPS
from tests.detection.test_properties import verdicts
for steps, _ in LOOPS.values():
    print(verdicts(steps[:12]))
for make in SHAPES.values():
    print(verdicts([with_value(make(0), make(0))] * 3))
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=os.path.dirname(__file__) + "/../..",
        )
        for seed in "12"
    }
    (output,) = outputs
    assert b"signature" in output
