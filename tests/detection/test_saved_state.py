"""Saved state is small, holds only hashes and counts, and resumes from version 0.1.0."""

import json
import re
from pathlib import Path

import pytest

from governor import Governor, LoopDetector, _detection
from tests.detection.support import FAILING, LISTING, edit, read, rounds, shell, spaced, step
from tests.detection.test_learned_noise import HIDDEN_LOOPS, PROGRESS_IN_NUMBERS, chunked
from tests.detection.test_loops import LOOPS, noisy

# What 0.1.0 saved after each of these runs' first steps, and the step at which it went on to halt.
RELEASED = json.loads(Path(__file__).with_name("state-0.1.json").read_text())
RESUMED = {
    "one call": [LISTING] * 9,
    "one failure": [FAILING] * 9,
    "noise in the result": rounds(9, lambda n: shell("export", noisy(n))),
    "a long result": [shell("cat log", "one more line\n" * 500)] * 9,
    "a cycle": rounds(4, read) * 6,
    "one edit": [edit(0)] * 9,
    "a wait": spaced([step("status", "queued")] * 60, 300),
}

RUNS = {
    **{name: steps[:12] for name, (steps, _) in LOOPS.items()},
    **{name: rounds(6, make) for name, make in (HIDDEN_LOOPS | PROGRESS_IN_NUMBERS).items()},
    "an envelope": rounds(6, lambda n: step("exec", chunked(n, "x" * n), cmd=f"ls {n}")),
}
HASH = re.compile(r"(?:0x)?[0-9a-f]{1,12}")
SOURCE = "".join(path.read_text() for path in Path(_detection.__file__).parent.glob("*.py"))
OWN_NAMES = {*re.findall(r'(?<=")\w+(?=")|\w+(?==)', SOURCE)}


def strings_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return {string for item in value for string in strings_in(item)}
    return {value} if isinstance(value, str) else set()


def states(steps, **options):
    detector = LoopDetector(**options)
    with Governor(detector, defaults=False, log=False).start_sync() as run:
        for each in steps:
            if run.outcome is None:
                run.record(each)
                yield json.dumps(run.state(detector))


@pytest.mark.parametrize("steps", RUNS.values(), ids=RUNS)
def test_every_string_is_a_hash_or_one_of_the_detectors_own_names(steps):
    saved = strings_in([json.loads(state) for state in states(steps, block_after=9)])
    names = {string for string in saved if not HASH.fullmatch(string)}
    assert names <= OWN_NAMES


def test_it_stays_small():
    steps = rounds(1000, lambda n: shell(f"secret {n}", f"secret {n}\n" * 9, error=n % 5 == 0))
    saved = list(states(steps, block_after=3, cycle_after=5000))
    assert len(saved) == 1000
    assert "secret" not in saved[-1]
    assert max(map(len, saved)) < 12_000


@pytest.mark.parametrize("name", RESUMED)
def test_a_run_saved_by_the_release_is_halted_at_the_same_step(name):
    released, detector = RELEASED[name], LoopDetector()
    with Governor(detector, defaults=False, log=False).start_sync() as run:
        for number, each in enumerate(RESUMED[name], 1):
            if run.record(each).action == "halt":
                break
            if number == released["after"]:
                run.state(detector).clear()
                run.state(detector).update(released["state"])
    assert number == released["halted"]
