"""Each kind of loop is nudged, and then halted by a given step."""

import json
import random
import uuid

import pytest

from governor import Step, ToolCall
from tests.detection.support import (
    FAILING,
    LISTING,
    call,
    edit,
    play,
    read,
    rounds,
    shell,
    spaced,
    step,
)


def an_id(number):
    return uuid.UUID(int=random.Random(number).getrandbits(128))


def noisy(number):
    return (
        f"2031-04-0{number % 9 + 1}T09:1{number % 10}:07.{number}Z worker pid={4000 + number} "
        f"request_id=req_{number}abc [{an_id(number)}]\n"
        f"scratch /tmp/tmpq{number}w8e7r/out.csv\nno rows exported, {97 + number}ms"
    )


def patch(number):
    return step(
        "apply_patch",
        f"revision {number}",
        patch=f"--- a/app.py\t10:0{number}\n+++ b/app.py\n@@ -{number},2 +{number},2 @@\n"
        f" def total():{' ' * number}\n-    return 41\n+    return 42\n",
    )


def shuffled(number, size, taken):
    calls = [call("read", f"the text of {n}", path=f"{n}.md") for n in range(size)]
    return Step(calls=random.Random(number).sample(calls, taken))


def undoing(number):
    old, new = ("tabs", "spaces") if number % 2 else ("spaces", "tabs")
    return step("edit", f"saved revision {number}", path="style.cfg", old=old, new=new)


def long_log(number):
    lines = [f"compiled module {n}" for n in range(500)]
    lines[250] = f"linked in {number * 7}.5s"
    return shell("make", "\n".join(lines))


def script_with_one_error(number):
    output = f"loaded {number} rows\nTraceback (most recent call last):\nKeyError: 'user name'"
    return shell(f"python - <<END\nattempt({number})\nEND", output, error=True)


LOOPS = {
    "identical calls": ([LISTING] * 9, 5),
    "identical failures": ([FAILING] * 9, 5),
    "calls without a result": ([Step(calls=[ToolCall(name="refresh")])] * 9, 5),
    "noise in the result": (rounds(9, lambda n: shell("export", noisy(n))), 5),
    "noise in a structured result": (
        rounds(9, lambda n: step("sync", {"rows": 0, "duration_ms": n, "timestamp": 1e9 + n})),
        5,
    ),
    "a short-named timestamp": (rounds(9, lambda n: step("sync", {"ts": 1790000000 + n})), 5),
    "a failure with a seed, an attempt and a syslog's process id": (
        rounds(9, lambda n: shell("go", f"app[7{n}1]: attempt {n} failed, seed={n}9", error=True)),
        5,
    ),
    "noise in the middle of a long result": (rounds(9, long_log), 6),
    "noise at the ends of a huge result": (
        rounds(9, lambda n: shell("make", f"{10**n}ms\n" + "a line\n" * 50_000 + f"{10**n}ms")),
        6,
    ),
    "a new caption each time": (
        rounds(9, lambda n: step("bash", "a b", command="ls" + " " * n, description=f"look {n}")),
        5,
    ),
    "a new comment each time": (rounds(9, lambda n: shell(f"# try {n}\nls", "a b")), 5),
    "arguments as JSON in any order": (
        rounds(
            9,
            lambda n: Step(
                calls=[
                    ToolCall(
                        name="find",
                        arguments=json.dumps({"b": 1, "a": 2}, sort_keys=n % 2, indent=n),
                        result="two rows",
                    )
                ]
            ),
        ),
        5,
    ),
    "two calls in turn": ([LISTING, FAILING] * 9, 7),
    "a cycle of seven": (rounds(7, read) * 6, 22),
    "a cycle of sixty": (rounds(60, read) * 5, 181),
    "a loop with detours": (rounds(9, lambda n: [LISTING, LISTING, LISTING, read(n)]), 10),
    "a cycle with a new remark in each round": (
        rounds(9, lambda n: [read(1), read(2), Step(text=f"Summary number {n}")]),
        11,
    ),
    "a new thought before each repeat": (
        rounds(9, lambda n: [step("think", thought=f"idea {n}"), LISTING]),
        12,
    ),
    "one failure under longer and longer timeouts": (
        rounds(9, lambda n: step("bash", "timed out", error=True, command="make", timeout=n)),
        7,
    ),
    "a loop after long healthy work": (rounds(200, read) + [LISTING] * 9, 205),
    "a reshuffled batch": (rounds(9, lambda n: shuffled(n, 4, 4)), 5),
    "a huge reshuffled batch": (rounds(9, lambda n: shuffled(n, 200, 200)), 5),
    "batches drawn from the same few calls": (rounds(12, lambda n: shuffled(n, 5, 3)), 9),
    "edits that undo each other": (rounds(12, undoing), 7),
    "equivalent patches": (rounds(9, patch), 5),
    "one failure under different calls": (
        rounds(12, lambda n: shell(f"install --mode {n}", "no space left on device", error=True)),
        7,
    ),
    "one failure without an error flag": (
        rounds(12, lambda n: step("sql", "Error: no table users", query=f"select {n} from users")),
        7,
    ),
    "one failure for every path": (
        rounds(20, lambda n: step("fetch", "proxy is down", error=True, url=f"https://h/{n}")),
        17,
    ),
    "one error amid changing output": (rounds(12, script_with_one_error), 8),
    "one failure after every edit": (rounds(20, lambda n: [edit(n), FAILING]), 30),
    "an edit and its failing check in one batch": (
        rounds(20, lambda n: Step(calls=edit(n).calls + FAILING.calls)),
        15,
    ),
    "one result under different calls": (
        rounds(12, lambda n: shell(f"./solve --seed {n}", "best score 17 of 40")),
        9,
    ),
    "reworded searches": (
        rounds(40, lambda n: step("search", f"No results for 'red {n}'", keywords=f"red {n}")),
        33,
    ),
    "one reply": ([Step(text="I will now fix the bug.")] * 9, 5),
    "two replies in turn": ([Step(text="Looks good."), Step(text="Thank you.")] * 9, 8),
    "a slow model's repeats": (spaced([FAILING] * 9, 60), 5),
    "a test run that shows a percentage": (
        spaced([shell("pytest", "Running 3 tests .F. [100%]\n1 failed", error=True)] * 9, 30),
        5,
    ),
    "an edit that mentions a sleep": (
        [step("write", "ok", path="a.py", content="sleep(60)")] * 9,
        5,
    ),
    "a poll that leaves no time": ([step("status", "pending")] * 12, 8),
    "a rate limit that is never waited out": (
        [step("get", "429 Too Many Requests", error=True)] * 12,
        8,
    ),
    "a wait that never ends": (spaced([step("status", "queued")] * 60, 300), 51),
    "sleeping for ever": ([step("sleep", seconds=30)] * 60, 51),
}


@pytest.mark.parametrize(("steps", "by"), LOOPS.values(), ids=LOOPS)
def test_a_loop_is_nudged_and_then_halted(steps, by):
    played = play(steps)
    assert played.halted is not None
    assert played.nudged < played.halted <= by
    assert played.outcome.status == "halted"


@pytest.mark.parametrize("repeated", [LISTING, FAILING])
def test_the_ladder_for_one_call(repeated):
    played = play([repeated] * 9)
    assert (list(played.nudges), played.refused, played.halted) == ([3, 4], [5], 5)


@pytest.mark.parametrize(("patience", "halted"), [(0.5, 4), (2, 8), (10, 32)])
def test_patience_moves_the_halt(patience, halted):
    assert play([LISTING] * 40, patience=patience).halted == halted


def test_a_long_wait_is_nudged_well_before_it_is_halted():
    played = play(spaced([step("status", "queued")] * 60, 300))
    assert (played.nudged, played.refused) == (26, [])


def test_a_poll_that_leaves_no_time_is_told_to_sleep_and_is_not_refused():
    played = play([step("status", "pending")] * 12)
    assert "Sleep for" in played.nudges[6].message
    assert played.refused == []


def test_a_verdict_carries_its_evidence():
    outcome = play([read(0), *[FAILING] * 9]).outcome
    assert outcome.reason == "bash returned the same failure 5 times in steps 2-6"
    assert outcome.evidence == {
        "signature": outcome.evidence["signature"],
        "signal": "repeat",
        "tools": ["bash"],
        "count": 5,
        "steps": [2, 3, 4, 5, 6],
        "unchanged": ["arguments", "failure"],
        "changed": [],
        "levels": {"repeat": 5.2},
    }


def test_a_verdict_on_different_calls_does_not_claim_the_same_arguments():
    evidence = play(LOOPS["one failure under different calls"][0]).outcome.evidence
    assert (evidence["unchanged"], evidence["changed"]) == (["failure"], ["call"])


def test_a_nudge_names_the_tool_and_a_next_move():
    message = play([FAILING] * 3).nudges[3].message
    assert "bash returned the same failure 3 times" in message
    assert "change something first, or stop and say what is missing" in message
