"""Noise that no rule names is learned from the run, and progress in numbers is not taken for it."""

import json
import random

import pytest

from tests.detection.support import edit, play, rounds, shell, spaced, step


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


MANUAL = """Open each hive on a mild, still afternoon and lift the frames slowly.
Look for eggs, sealed brood and stores of pollen before you search for the queen.
Replace dark comb every third spring, and narrow the entrance when wasps arrive."""

HIDDEN_LOOPS = {
    "an id and a duration in a mapping": lambda n: step("exec", chunked(n), cmd="ls"),
    "an id and a duration in JSON": lambda n: step("exec", json.dumps(chunked(n)), cmd="ls"),
    "a progress meter": with_a_meter,
    "an id and a duration in another language": in_finnish,
    "a count of attempts in a failure": lambda n: shell("up", f"Versuch {n}: Zugriff fehlt", True),
    "references that are renumbered": renumbered,
    "known lines in a new order": reordered,
    "a process number that creeps": lambda n: shell("up", f"Dienst {4100 + 13 * n} beendet", True),
    "a page number that is ignored": lambda n: step("list", MANUAL, shelf="bees", page=n),
    "a number that defeats a cache": lambda n: step("get", MANUAL, url=f"https://h/a?_={977 * n}"),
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


def resumed_training(number):
    return shell(
        "train --resume",
        "Loading the latest checkpoint from the output folder\nKeeping all optimiser settings\n"
        f"validation loss {2 - 0.03 * number + drawn(number).random() / 8:.4f}",
    )


def reading(number):
    degrees, bar = drawn(number).gauss(70, 1), drawn(-number).gauss(2, 0.1)
    text = f"Reactor vessel is at {degrees:.1f} degrees and {bar:.2f} bar, pump operating normally"
    return step("read_sensor", text)


def imported(number):
    rows = drawn(number).randint(80, 99)
    return step("import", f"Batch {number}: {rows} rows. Each one was written to the main database")


def invoices(number):
    plan = "standard monthly subscription, paid in full by direct debit"
    rows = [{"invoice_number": 10 * number + at, "plan": plan} for at in range(10)]
    return step("list", json.dumps(rows), page=number)


PROGRESS_IN_NUMBERS = {
    "a loss that falls unevenly": resumed_training,
    "a reading in a sentence": reading,
    "a count of batches": imported,
    "rows that differ only in their ids": invoices,
    "one command on numbered hosts": lambda n: shell(f"ssh web{n} nginx -v", "nginx version 1.24"),
    "a training run": training,
    "a measurement after each edit": tuning,
    "a terse reading": lambda n: step("measure", f"reward: {drawn(n).random():.3f}"),
    "a count amid an id and a duration": lambda n: step("exec", chunked(n, f"{7 * n} rows")),
    "a table of figures": lambda n: step("sample", str(drawn(n).choices(range(99), k=40))),
    "a search by halves": lambda n: step("guess", "higher" if n % 3 else "lower", number=n * n),
}


@pytest.mark.parametrize("make", PROGRESS_IN_NUMBERS.values(), ids=PROGRESS_IN_NUMBERS)
def test_progress_in_numbers_is_neither_halted_nor_refused(make):
    played = play(rounds(40, make))
    assert (played.halted, played.refused) == (None, [])


def test_figures_that_are_read_at_intervals_are_a_wait():
    assert play(spaced(rounds(20, with_a_meter), 60)).nudged is None


@pytest.mark.parametrize("receipt", ["Nachricht zugestellt", "Заметка сохранена", "已成功保存"])
def test_a_receipt_in_any_language_is_no_evidence(receipt):
    steps = rounds(30, lambda n: step("send", receipt, text=f"Remember item {chr(0x4E00 + n)}"))
    assert play(steps).nudged is None


def test_the_verdict_says_what_changed_and_what_did_not():
    outcome = play(rounds(12, with_a_meter)).outcome
    assert "only numbers, ids or the order change" in outcome.reason
    assert outcome.evidence["changed"] == ["numbers, ids or order"]
