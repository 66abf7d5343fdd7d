"""Lowering a request's output limit."""

import pytest

from governor import Usage
from governor._wire.chat import CHAT


@pytest.mark.parametrize(
    ("setting", "name"), [("reasoning", "max_tokens"), ("thinking", "budget_tokens")]
)
def test_a_chat_requests_thinking_budget_stays_below_its_limit(setting, name):
    body = {"max_tokens": 20_000, setting: {name: 16_000, "exclude": True}}
    assert CHAT.limited(body, Usage(), 18_000) == {"max_tokens": 18_000}
    lowered = {"max_tokens": 4000, setting: {name: 3000, "exclude": True}}
    assert CHAT.limited(body, Usage(), 4000) == lowered
