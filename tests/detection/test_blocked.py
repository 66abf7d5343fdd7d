"""A run that lacks something ends as blocked, and one that merely saw such words does not."""

import pytest

from governor import Step
from tests.detection.support import LISTING, play, read, rounds, shell, step
from tests.support import ScriptedClassifier

REVOKED = step("publish", "401 Unauthorized: the token was revoked", error=True)


def by_many_routes(number):
    wrapped = f"client {number} says: invalid API key"
    return step(f"route_{number % 3}", wrapped, error=True, target=number)


BLOCKS = {
    "a revoked token": ([REVOKED] * 9, "credentials"),
    "one key by many routes": (rounds(9, by_many_routes), "credentials"),
    "an error without a flag": ([step("get", '{"error": "not logged in"}')] * 9, "credentials"),
    "a key that is not set": (
        [shell("deploy", "DEPLOY_TOKEN environment variable is not set", error=True)] * 9,
        "credentials",
    ),
    "a cycle around the failure": ([LISTING, REVOKED] * 9, "credentials"),
    "a command's output": ([Step(text="Error: invalid API key")] * 9, "credentials"),
    "a spent quota": ([step("ask", "429 insufficient_quota", error=True)] * 9, "quota"),
    "no credit": ([step("ask", "Your credit balance is too low", error=True)] * 9, "quota"),
    "one question": ([Step(text="Which account do you mean?")] * 9, "a person's answer"),
    "a reworded question": (
        rounds(9, lambda n: Step(text=f"Please confirm the region (asking for time {n}).")),
        "a person's answer",
    ),
    "a tool that asks": ([step("ask_user", "no reply", question="Go?")] * 9, "a person's answer"),
}
PLAIN_LOOPS = {
    "an error read in a file": [step("read_file", "401 Unauthorized", path="api.log")] * 9,
    "an error shown by a command": [shell("tail api.log", "ERROR: quota exceeded")] * 9,
    "a test about a 401": [shell("pytest", "assert 200 == 401 Unauthorized", error=True)] * 9,
    "a line numbered 402": [shell("run", 'File "a.py", line 402, in f', error=True)] * 9,
    "a limit that passes": [step("ask", "quota exceeded, retry in 20s", error=True)] * 12,
    "an error that the run got past": [REVOKED, REVOKED, read(1), *[LISTING] * 9],
}


@pytest.mark.parametrize(("steps", "missing"), BLOCKS.values(), ids=BLOCKS)
def test_a_block_names_what_is_missing(steps, missing):
    played = play(steps)
    assert played.nudged < played.halted
    assert played.outcome.status == "blocked"
    assert played.outcome.reason.startswith(f"the run lacks {missing}: ")
    assert played.outcome.evidence["missing"] == missing


@pytest.mark.parametrize("steps", PLAIN_LOOPS.values(), ids=PLAIN_LOOPS)
def test_words_alone_are_no_block(steps):
    assert play(steps).outcome.status == "halted"


def test_a_block_takes_no_classifier_call():
    classifier = ScriptedClassifier("looping")
    assert play([REVOKED] * 9, escalation=classifier).outcome.status == "blocked"
    assert classifier.transcripts == []


def test_a_block_stays_one_while_its_call_is_refused():
    played = play([REVOKED] * 12, obey=lambda refusal: {"result": refusal}, patience=2)
    assert len(played.refused) > 1
    assert played.outcome.status == "blocked"
