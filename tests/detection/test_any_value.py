"""Arguments and results may be anything, and fingerprints tell noise from progress."""

import json
from dataclasses import dataclass

import pytest

from governor import Step, ToolCall
from governor._detection.fingerprints import failure_signature, step_fingerprint
from governor._detection.noise import without_noise
from tests.detection.support import FAILING, LISTING, play, read, rounds, shell


class Plain:
    def __init__(self, content):
        self.content = content


class Unprintable(Plain):
    def __repr__(self):
        raise RuntimeError("no repr")


class Slotted:
    __slots__ = ("content",)

    def __init__(self, content):
        self.content = content


@dataclass
class Row:
    content: object


def self_referring(content):
    value = [content]
    value.append(value)
    return value


def nested(content, levels, width):
    for _ in range(levels):
        content = [content] * width
    return content


SHAPES = {
    "bytes": lambda n: b"\xff\x00" + bytes([200 + n]),
    "an object whose repr is its address": Plain,
    "an object whose repr raises": Unprintable,
    "an object with slots": Slotted,
    "a dataclass": Row,
    "a self-referring list": self_referring,
    "a very deep list": lambda n: nested(n, 5000, 1),
    "a list shared at every level": lambda n: nested(n, 60, 2),
    "NaN": lambda n: [float("nan"), n],
    "a huge integer": lambda n: [10**5000 + n],
    "keys of mixed types": lambda n: {1: n, "a": 2, None: 3, (1, 2): 4},
    "a set": lambda n: {"a", 1, None, n + 2},
    "a lone surrogate": lambda n: f"\ud800 {n}",
    "broken JSON": lambda n: '{"a": ' + "[" * 5000 + str(n),
    "a function and a module": lambda n: [len, json, n],
    "many rows": lambda n: [{"id": at, "n": n * (at == 500)} for at in range(1000)],
    "many short pages": lambda n: [[[n * (page == 30)] for _ in range(50)] for page in range(60)],
    "long text": lambda n: "word " * 200_000 + str(n) + " word" * 200_000,
}


def with_value(arguments, result, error=False):
    return Step(calls=[ToolCall(name="tool", arguments=arguments, result=result, error=error)])


@pytest.mark.parametrize("make", SHAPES.values(), ids=SHAPES)
def test_equal_values_are_a_loop_and_different_ones_are_not(make):
    assert play(rounds(6, lambda n: with_value(make(0), make(0)))).halted == 5
    assert play(rounds(6, lambda n: with_value(make(n), "ok"))).nudged is None
    assert play(rounds(6, lambda n: with_value(None, make(n)))).nudged is None


def test_results_that_show_nothing_are_not_one_result():
    assert play(rounds(20, lambda n: shell(f"step {n}", object()))).nudged is None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("at 2031-01-02T10:11:12.5Z", "at 2031-01-03T23:59:01.25Z"),
        ("time: 9:05:01 up", "time: 10:15:59 up"),
        ("took 1m 3.5s", "took 950ms"),
        ("pid 12", "pid 3456"),
        ("Process Group PGID: 12", "Process Group PGID: 3456"),
        ("Background PIDs: 7, 8", "Background PIDs: 31"),
        ("killed process 4312", "killed process 977123"),
        ('{"requestId": "a1-b2"}', '{"requestId": "zz-99"}'),
        ("in /tmp/tmpab_cdxyz/a", "in /tmp/tmp91kq0e2x/a"),
        ("in /tmp/build-x81k2p/a", "in /tmp/build-9qz7aa/a"),
        ("<Job at 0x7f3a2c1d0e50>", "<Job at 0x7f99aa00bb10>"),
    ],
)
def test_noise_makes_no_difference(one, other):
    assert without_noise(one) == without_noise(other)
    assert failure_signature(one) == failure_signature(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("page 2", "page 3"),
        ("41%", "42%"),
        ("3 failed", "2 failed"),
        ("line 12", "line 40"),
        ("2031-01-02", "2031-01-03"),
        ("process 1000 rows", "process 2000 rows"),
        ("/tmp/part1.csv", "/tmp/part2.csv"),
        ("value 0x1f", "value 0x20"),
        ("host k8s", "host k9s"),
    ],
)
def test_other_numbers_do(one, other):
    assert failure_signature(one) != failure_signature(other)


def test_a_steps_fingerprint_ignores_its_words_and_the_order_of_its_calls():
    one = Step(text="First try.", calls=LISTING.calls + FAILING.calls)
    other = Step(text="Second try.", calls=FAILING.calls + LISTING.calls)
    assert step_fingerprint(one) == step_fingerprint(other) != step_fingerprint(read(1))
    assert step_fingerprint(Step(text="a")) != step_fingerprint(Step(text="b"))
    assert step_fingerprint(Step(cost=1)) is None
