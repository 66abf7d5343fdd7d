"""Steps that add nothing draw a question or a nudge, and never a halt by themselves."""

import random

import pytest

from governor import Classification, Step
from tests.detection.support import FAILING, LISTING, play, read, rounds, shell, step


class Answers:
    def __init__(self, looping):
        self.looping, self.asked = looping, 0

    async def classify(self, transcript):
        self.asked += 1
        same = self.looping
        return Classification(progressing=1 - same, stuck=0, looping=same, repeating=same)


def counting(sentence):
    return rounds(60, lambda n: step("look", sentence.format(n * 7), place=f"shelf {n}"))


STALE = {
    "English": counting(
        "Looked through {} boxes; unfortunately the parcel you wanted was among none of them"
    ),
    "Japanese": counting("{}個の箱を調べました。ご希望の荷物はどの箱にも入っていませんでした。"),
    "Russian": counting("Проверено ящиков: {}, нужной посылки среди них не оказалось"),
}


@pytest.mark.parametrize("steps", STALE.values(), ids=STALE)
def test_without_a_classifier_it_is_a_rare_nudge(steps):
    played = play(steps)
    assert (played.halted, played.refused) == (None, [])
    assert played.nudged <= 10
    assert len(played.nudges) <= 3
    assert "gave nothing new beyond numbers and ids" in played.nudges[played.nudged].reason


@pytest.mark.parametrize("steps", STALE.values(), ids=STALE)
def test_a_classifier_is_asked_sooner_and_may_halt(steps):
    assert play(steps, escalation=Answers(looping=1)).halted <= 6


def test_each_cleared_suspicion_doubles_the_wait_for_the_next():
    classifier = Answers(looping=0)
    played = play(STALE["English"], escalation=classifier)
    assert (played.nudged, classifier.asked) == (None, 4)


def test_new_words_are_never_asked_about():
    classifier = Answers(looping=1)
    steps = rounds(60, lambda n: shell("next", f"entry {chr(0x4E00 + n)}"))
    assert (play(steps, escalation=classifier).halted, classifier.asked) == (None, 0)


def test_a_field_of_random_letters_does_not_hide_a_repeat():
    def answer(number):
        ticket = "".join(random.Random(number).choices("GHJKLMNPQRSTUVWXYZ", k=20))
        return step("query", {"ticket": ticket, "north": "sold out", "south": "in stock"})

    assert play(rounds(20, answer), escalation=Answers(looping=1)).halted <= 6


def test_a_shifted_window_on_a_long_text_adds_nothing():
    lines = [f"{chr(0x4E00 + n)} is one more line in a rather long file" for n in range(300)]
    steps = rounds(20, lambda n: step("read", "\n".join(lines[n : n + 250]), path="a", offset=n))
    assert play(steps, escalation=Answers(looping=1)).halted <= 8


def test_a_reply_that_repeats_one_line_is_nudged_at_once():
    played = play([read(0), Step(text="Let me check the file again.\n" * 400)])
    assert played.nudges[2].evidence["signal"] == "runaway_reply"


def then_a_message(made):
    return Step(calls=made.calls, user="Please go on.")


def test_a_message_clears_the_evidence():
    assert play([then_a_message(LISTING)] * 20).nudged is None
    assert play([FAILING, FAILING, then_a_message(FAILING), read(0), FAILING]).nudged is None


@pytest.mark.parametrize(
    "turn",
    [[then_a_message(FAILING)], [FAILING, Step(text="That did not work.", user="Try again.")]],
    ids=["after the call", "after a reply"],
)
def test_a_message_does_not_clear_a_failing_call_that_follows_it(turn):
    played = play(turn * 20)
    assert played.nudged < played.halted <= 6 * len(turn)


def test_nor_does_it_clear_one_whose_failure_counts_the_attempts():
    steps = rounds(20, lambda n: then_a_message(shell("up", f"Versuch {n}: Zugriff fehlt", True)))
    assert play(steps).halted <= 8
