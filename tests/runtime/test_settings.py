import copy
import math

import pytest

from governor import (
    Budget,
    Deadline,
    Governor,
    KillSwitch,
    LoopDetector,
    MaxIterations,
    RepeatedFailure,
    Stall,
    WrapUp,
    stop_when,
)
from tests.support import hang

LIMITS = [
    *(MaxIterations, Budget, Deadline, RepeatedFailure, Stall, WrapUp),
    lambda n: Budget(tokens=n),
    lambda n: Budget(1, reserve=n),
    lambda n: Deadline(1, step=n),
]


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
@pytest.mark.parametrize("limit", LIMITS)
def test_no_number_means_unlimited(limit, value):
    with pytest.raises(ValueError, match="above zero"):
        limit(value)


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: MaxIterations("5"), "number"),
        (lambda: MaxIterations(2.5), "whole"),
        (lambda: Budget(), "Budget(2.00)"),
        (lambda: Budget(1, per="week", key="k"), "'day'"),
        (lambda: Budget(1, per="day"), "key="),
        (lambda: Budget(1, prices={"m": {"in": 1}}), "'input'"),
        (lambda: Budget(1, prices={"m": (1, -1)}), "zero or more"),
        (lambda: KillSwitch(""), "path"),
        (lambda: RepeatedFailure(3, permanent=["KeyError"]), "exception types"),
        (lambda: stop_when(lambda step: True), "run, step"),
        (lambda: Stall(3) & Budget(1), "run.spent"),
        (lambda: KillSwitch() & Stall(3), "before a step"),
        (lambda: Stall(3) | Stall(4), "Governor(a, b)"),
        (lambda: Governor([Stall(3)]), "[<Stall>] is not a condition; pass each"),
        (lambda: Governor(LoopDetector), "LoopDetector(...)"),
        (lambda: Governor(lambda run, step: True), "stop_when"),
        (lambda: Governor(escalation="scaledown"), "ScaleDown()"),
        (lambda: Governor(verify=lambda: True), "takes the run"),
        (lambda: Governor(store="postgres://db"), "sqlite:///"),
        (lambda: Governor(log=True), "path"),
        (lambda: Governor(log="no/such/folder/log.jsonl"), "does not exist"),
        (lambda: Governor(on_event=hang), "plain function"),
        (lambda: Governor(dry_run="false"), "True or False"),
        (lambda: Governor().start().__enter__(), "async with"),
        (lambda: Governor().start(run_id=7), "string"),
    ],
)
def test_a_wrong_setting_says_what_to_pass(build, advice):
    with pytest.raises((TypeError, ValueError)) as caught:
        build()
    assert advice in str(caught.value)


def test_defaults_fill_in_only_what_is_missing():
    mine = MaxIterations(9)
    base = Governor(mine)
    assert [type(c) for c in base.conditions] == [MaxIterations, RepeatedFailure, LoopDetector]
    assert Governor(*base.conditions).conditions == base.conditions
    assert Governor(mine, defaults=False).conditions == (mine,)
    assert len(Governor(LoopDetector() & Stall(3)).conditions) == 3


def test_a_governor_is_immutable():
    governor = Governor()
    with pytest.raises(AttributeError):
        governor.conditions = ()
    assert copy.deepcopy(governor) is governor
