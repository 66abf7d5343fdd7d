import json
import math
import pickle
import time
from email.utils import formatdate

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import MaxIterations, Outcome, Status, Step, Stopped, ToolCall
from governor._values.clip import clip
from governor._values.http_errors import http_status, is_wait, missing, retry_after
from tests.support import HttpError, ScriptedClassifier, quiet, script


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __eq__ = __bool__ = __repr__


def self_referring():
    value = []
    value += [value] * 50
    return value


def deep():
    value = []
    for _ in range(10_000):
        value = [value]
    return value


ODD_VALUES = {
    "bytes": lambda: b"\xff\x00" * 10**6,
    "object": object,
    "hostile": Hostile,
    "self-referring": self_referring,
    "deep": deep,
    "nan": lambda: math.nan,
    "surrogate": lambda: "\ud800",
    "5 MB": lambda: "x" * 5_000_000,
    "wide": lambda: dict.fromkeys(range(10_000), "y" * 100),
    "huge number": lambda: 10**10_000,
    "odd keys": lambda: {(1, 2): {3}, None: 4},
}


@pytest.mark.parametrize("make", ODD_VALUES.values(), ids=ODD_VALUES)
async def test_any_value_is_accepted_and_little_of_it_is_kept(make, tmp_path):
    value = make()
    text = value if isinstance(value, str) else ""
    step = Step(text=text, calls=[ToolCall(name="t", arguments=value, result=value)], value=value)
    governor = quiet(
        MaxIterations(3),
        escalation=ScriptedClassifier("stuck"),
        log=tmp_path / "log",
        store=f"sqlite:///{tmp_path}/g.db",
    )
    outcome = await governor.run(script(step), task=text)
    assert (outcome.status, outcome.value is value) == ("exhausted", True)
    assert len(repr(outcome.steps[0])) < 40_000


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(max_size=10),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True)
@given(json_values)
def test_small_values_are_kept_whole(value):
    assert json.dumps(clip(value)) == json.dumps(value)


@pytest.mark.parametrize("fields", [{"cost": -1}, {"cost": math.nan}, {"costs": 1}, {"at": -1}])
def test_a_wrong_step_is_refused(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Step(**fields)


def test_stopped_is_found_in_groups_and_causes_and_crosses_processes():
    stopped = Stopped(Outcome(status=Status.HALTED, reason="why"))
    wrapper = RuntimeError()
    wrapper.__cause__ = ExceptionGroup("inner", [KeyError(), stopped])
    assert Stopped.find(ExceptionGroup("outer", [wrapper])) is stopped
    assert Stopped.find(KeyError()) is None
    assert pickle.loads(pickle.dumps(stopped)).outcome == stopped.outcome


def test_an_httpx_error_is_read_even_as_a_cause():
    request = httpx.Request("POST", "http://127.0.0.1/")
    response = httpx.Response(429, headers={"Retry-After": "2.5"}, request=request)
    error = RuntimeError()
    error.__cause__ = httpx.HTTPStatusError("slow down", request=request, response=response)
    assert (http_status(error), is_wait(error), retry_after(error)) == (429, True, 2.5)


def test_retry_after_may_be_a_date_or_nonsense():
    soon = formatdate(time.time() + 1000, usegmt=True)
    assert 900 < retry_after(HttpError(503, retry_after=soon)) <= 1000
    assert retry_after(HttpError(503, retry_after="nan")) is None
    assert retry_after(HttpError(503, retry_after="later")) is None


def test_an_empty_account_is_no_wait():
    error = HttpError(429)
    error.code = "insufficient_quota"
    assert (is_wait(error), missing(error)) == (False, "credit or quota")
