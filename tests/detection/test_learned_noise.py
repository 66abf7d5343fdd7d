"""Noise that no rule names is learned from the run, and progress in numbers is not taken for it."""

import json
import random

import pytest

from tests.detection.support import edit, play, rounds, shell, step


def drawn(number):
    return random.Random(number)


def chunked(number, output="README.md\napp.py"):
    chunk, seconds = f"{drawn(number).getrandbits(24):06x}", drawn(-number).random()
    return {"chunk_id": chunk, "wall_time_seconds": seconds, "exit_code": 0, "output": output}


def with_a_meter(number):
    speed = drawn(number).randint(200, 990)
    return shell(
        "curl https://h/archive | head -1",
        "  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current\n"
        f"100  5120  100  5120    0     0  {speed}k      0 --:--:-- --:--:-- --:--:--  {speed}k\n"
        "<html><title>This page has moved</title>",
    )


def in_finnish(number):
    receipt, millis = f"{drawn(number).getrandbits(40):010x}", drawn(-number).randint(20, 900)
    text = f"Kuitti {receipt}, kesto {millis}. Varastossa ei ole yhtään pyydettyä tuotetta jäljellä"
    return step("hae", f"{text} tällä hetkellä", tuote="lamppu")


def renumbered(number):
    labels = ["Home page", "Search the catalogue", "Your basket", "Sign in", "Help and contact"]
    rows = [f'- link "{label}" [ref=e{20 * number + at}]' for at, label in enumerate(labels)]
    return step("click", "\n".join(rows), ref=f"e{20 * number - 18}")


def reordered(number):
    titles = ["Keeping bees in winter", "Choosing a hive", "Harvesting honey", "Common diseases"]
    return step("search", "\n".join(drawn(number).sample(titles, 4)), query="swarm season")


HIDDEN_LOOPS = {
    "an id and a duration in a mapping": lambda n: step("exec", chunked(n), cmd="ls"),
    "an id and a duration in JSON": lambda n: step("exec", json.dumps(chunked(n)), cmd="ls"),
    "a progress meter": with_a_meter,
    "an id and a duration in another language": in_finnish,
    "a count of attempts in a failure": lambda n: shell("up", f"Versuch {n}: Zugriff fehlt", True),
    "references that are renumbered": renumbered,
    "known lines in a new order": reordered,
}


@pytest.mark.parametrize("make", HIDDEN_LOOPS.values(), ids=HIDDEN_LOOPS)
def test_a_hidden_loop_is_nudged_and_then_halted(make):
    played = play(rounds(12, make))
    assert played.halted is not None
    assert played.nudged < played.halted <= 10


def training(number):
    loss = 2 / (number + 1) + drawn(number).random() / 10
    return shell(
        "tail -1 train.log",
        f"epoch {number} finished, loss {loss:.4f}, validation accuracy {1 - loss / 3:.3f},"
        " checkpoint written under the output folder",
    )


def tuning(number):
    return [edit(number), shell("./bench", f"throughput {drawn(number).randint(800, 999)} per sec")]


PROGRESS_IN_NUMBERS = {
    "a training run": training,
    "a measurement after each edit": tuning,
    "a terse reading": lambda n: step("measure", f"reward: {drawn(n).random():.3f}"),
    "a count amid an id and a duration": lambda n: step("exec", chunked(n, f"{7 * n} rows")),
    "a table of figures": lambda n: step("sample", str(drawn(n).choices(range(99), k=40))),
    "a search by halves": lambda n: step("guess", "higher" if n % 3 else "lower", number=n * n),
}


@pytest.mark.parametrize("make", PROGRESS_IN_NUMBERS.values(), ids=PROGRESS_IN_NUMBERS)
def test_progress_in_numbers_is_neither_halted_nor_refused(make):
    played = play(rounds(12, make))
    assert (played.halted, played.refused) == (None, [])


def test_the_verdict_says_what_changed_and_what_did_not():
    outcome = play(rounds(12, with_a_meter)).outcome
    assert "only numbers, ids or the order change" in outcome.reason
    assert outcome.evidence["changed"] == ["numbers, ids or order"]
