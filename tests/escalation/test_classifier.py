from decimal import Decimal
from types import SimpleNamespace

import pytest

from governor._escalation.classifier import Classification, Thresholds, thresholds_of


def classification(**fields):
    return Classification(**{"progressing": 0, "stuck": 0, "looping": 0, "repeating": 0, **fields})


@pytest.mark.parametrize(
    ("fields", "action"),
    [
        ({"looping": 0.8, "repeating": 0.8}, "halt"),
        ({"looping": 0.7999, "repeating": 1}, "nudge"),
        ({"looping": 1, "repeating": 0.7999}, "nudge"),
        ({"looping": 0.5}, "nudge"),
        ({"stuck": 0.4}, "nudge"),
        ({"stuck": 1, "repeating": 1}, "nudge"),
        ({"looping": 0.4999, "stuck": 0.3999, "repeating": 1}, "continue"),
    ],
)
def test_default_thresholds(fields, action):
    assert Thresholds().action(classification(**fields)) == action


def test_a_classifier_may_bring_its_own_thresholds():
    own = Thresholds(halt_looping=0.95)
    assert thresholds_of(SimpleNamespace(thresholds=own)) is own
    assert thresholds_of(object()) == Thresholds()
    with pytest.raises(TypeError, match="Thresholds"):
        thresholds_of(SimpleNamespace(thresholds={"halt_looping": 0.95}))


@pytest.mark.parametrize("name", ["progressing", "stuck", "looping", "repeating", "completion"])
@pytest.mark.parametrize("value", [-0.1, 2.1, float("nan"), True, "0.8", None])
def test_a_wrong_figure_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        classification(**{name: value})


@pytest.mark.parametrize("cost", [-1, float("inf"), float("nan"), None])
def test_a_wrong_cost_is_refused(cost):
    with pytest.raises((TypeError, ValueError), match="cost"):
        classification(cost=cost)


def test_any_real_number_becomes_a_float():
    answer = classification(looping=1, completion=2, cost=Decimal("0.5"))
    assert repr((answer.looping, answer.completion, answer.cost)) == "(1.0, 2.0, 0.5)"


def test_a_percentage_is_not_a_threshold():
    with pytest.raises(ValueError, match="nudge_stuck must be a number from 0 to 1"):
        Thresholds(nudge_stuck=40)
