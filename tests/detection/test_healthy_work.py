"""Work that only looks like a loop is never halted, and no call of it is refused."""

import uuid

import pytest

from governor import Step
from tests.detection.support import FAILING, LISTING, edit, play, read, rounds, shell, spaced, step

PASSING = shell("make test", "12 passed in 0.4s")
WORDY_RECEIPT = "Your note was saved. " + "Remember to keep notes short and to the point. " * 4
DONE = step("status", "finished: 3 files built")


def backing_off(number):
    limited = step("get", "429 Too Many Requests", error=True, url="https://h/a")
    return limited.model_copy(update={"at": 2.0**number})


def one_bug(number):
    failing = shell("make test", f"test_{number} FAILED", error=True)
    return [failing, edit(2 * number), failing, edit(2 * number + 1), failing, PASSING]


def said_to_wait(number):
    return Step(text="Waiting for the export.", calls=step("export", "0 of 3 parts").calls)


UNREMARKED = {
    "all new steps": rounds(60, read),
    "a poll that advances": rounds(60, lambda n: step("status", f"{n} rows copied")),
    "a poll that advances every third time": rounds(60, lambda n: step("status", f"{n // 3}%")),
    "a countdown": rounds(30, lambda n: step("status", f"ETA {900 - 20 * n}s")),
    "a spaced poll that is not done": spaced([step("job", {"done": False})] * 20, 60),
    "a spaced poll of a process": spaced([step("read", "Process running with id 3")] * 20, 30),
    "paging through empty pages": rounds(60, lambda n: step("list", {"items": []}, page=n)),
    "a new row id each time": rounds(60, lambda n: step("create", {"id": 4100 + n})),
    "a new uuid each time": rounds(60, lambda n: step("add", f"Created {uuid.UUID(int=n)}")),
    "a piece that moves on a board": rounds(30, lambda n: step("right", f"|{' ' * n}@{'.'}|")),
    "a wait with sleeps in the command": [shell("sleep 60; job", "phase two")] * 20 + [DONE],
    "a wait with a sleep tool": [step("sleep", seconds=20), step("job", "phase two")] * 20,
    "a wait with several checks a round": [shell("sleep 60; job", "phase two"), LISTING] * 20,
    "a wait with growing sleeps": rounds(
        8, lambda n: [shell(f"sleep {5 * 2**n}"), shell("curl h", "refused", error=True)]
    ),
    "a wait that the clock shows": spaced([step("job", {"state": "RUNNING"})] * 20, 30),
    "a wait that the model announces": spaced(rounds(20, said_to_wait), 30),
    "back-off after a rate limit": rounds(9, backing_off),
    "a passing check after each edit": rounds(40, lambda n: [edit(n), PASSING]),
    "several checks after each edit": rounds(
        40,
        lambda n: [edit(n), PASSING, LISTING, shell("git add -A"), shell("grep old", error=True)],
    ),
    "a falling count of errors": rounds(
        30, lambda n: [edit(n), shell("mypy", f"Found {40 - n} errors", error=True)]
    ),
    "one edit over many files": rounds(60, lambda n: edit(0, f"page_{n}.py")),
    "one command over many files": rounds(
        60, lambda n: shell(f"convert img/{n}.png", "warning: this command is deprecated")
    ),
    "one answer about many things": rounds(
        60, lambda n: step("audit", "No advisories found", package=f"lib{n}")
    ),
    "many tickets that differ only in description": rounds(
        30, lambda n: step("ticket", "created", project="web", description=f"fix page {n}")
    ),
    "a wordy receipt": rounds(30, lambda n: step("note", WORDY_RECEIPT, text=f"idea {n}")),
    "a tool that waits": [step("wait_for_job", "still running")] * 20,
    "many thoughts": rounds(30, lambda n: step("think", thought=f"idea {n}")),
    "one patch at many places": rounds(
        30, lambda n: step("apply", "ok", patch=f"@@ -{n},1 +{n},2 @@\n+@cache\n def f{n}():\n")
    ),
    "back to the list after each item": rounds(40, lambda n: [read(n), LISTING]),
    "a filler result": rounds(30, lambda n: shell(f"step {n}", "x" * 5000)),
    "results that differ only in the middle": rounds(
        20, lambda n: shell("next", "a line\n" * 20_000 + f"row {n}\n" + "a line\n" * 20_000)
    ),
    "other scripts": rounds(20, lambda n: step("find", chr(0x4E00 + n), query=chr(0x5000 + n))),
    "a request that the person repeats": [LISTING, Step(text="Two files.", user="Again.")] * 20,
    "a rising score": rounds(30, lambda n: LISTING.model_copy(update={"score": n})),
    "one verdict on each new draft": rounds(
        20, lambda n: [Step(text=f"Draft {n}"), Step(text="Needs more work.")]
    ),
    "empty steps": [Step(), Step(text=" "), Step(error="timed out")] * 20,
}
AT_MOST_NUDGED = {
    "failures with new numbers": rounds(60, lambda n: shell(f"try {n}", f"error {n}", error=True)),
    "four identical calls, then recovery": [*[LISTING] * 4, read(1)],
    "four identical failures, then a fix": [*[FAILING] * 4, edit(1), PASSING],
    "one failure through eight fixes": [*rounds(8, lambda n: [FAILING, edit(n)]), PASSING],
    "one known failure through edits to many files": rounds(
        40, lambda n: [edit(0, f"page_{n}.py"), FAILING]
    ),
    "many bugs that each take a few tries": rounds(20, one_bug),
    "six attempts at one failure": rounds(6, lambda n: shell(f"try {n}", "no route", error=True)),
    "a check run twice after each edit": rounds(30, lambda n: [edit(n), PASSING, PASSING]),
    "making sure that many names are gone": rounds(20, lambda n: shell(f"rg n{n}", error=True)),
    "some dead links among live ones": rounds(
        30, lambda n: [read(n), step("fetch", "404 Not Found", error=True, url=f"https://h/{n}")]
    ),
    "a flaky check": [*[FAILING] * 3, PASSING] * 2,
}


@pytest.mark.parametrize("steps", UNREMARKED.values(), ids=UNREMARKED)
def test_healthy_work_draws_nothing(steps):
    played = play(steps)
    assert (played.halted, played.refused, played.nudged) == (None, [], None)


@pytest.mark.parametrize("steps", AT_MOST_NUDGED.values(), ids=AT_MOST_NUDGED)
def test_doubtful_work_goes_on(steps):
    played = play(steps)
    assert (played.halted, played.refused) == (None, [])
