"""A nudge never makes a request invalid: it goes where it is allowed, or waits."""

import pytest

from governor._wire.chat import CHAT
from governor._wire.gemini import GEMINI
from governor._wire.messages import MESSAGES
from governor._wire.responses import RESPONSES

NUDGE = {"type": "text", "text": "Stop."}
USE = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "no"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s"}
SYSTEM = {"role": "system", "content": "Stay read-only."}


def user(content):
    return {"role": "user", "content": content}


def answered(*blocks):
    return [{"role": "assistant", "content": list(blocks)}, user([RESULT])]


def nudged(api, messages, model=""):
    assert api.takes_nudge(messages)
    api.add_nudge(copy := list(messages), "Stop.", model)
    return copy


@pytest.mark.parametrize(
    ("api", "messages"),
    [
        (MESSAGES, [user("Go."), {"role": "assistant", "content": "{"}]),
        (MESSAGES, answered(USE | {"caller": {"type": "code_execution_20250825"}})),
        (MESSAGES, answered(SEARCH, USE)),
        (MESSAGES, [SYSTEM]),
        (CHAT, [{"role": "assistant", "content": "{", "prefix": True}]),
        (CHAT, [{"role": "assistant", "tool_calls": [{"id": "c"}]}]),
        (RESPONSES, [user("Go."), {"type": "compaction_trigger"}]),
        (RESPONSES, [{"type": "function_call", "call_id": "c"}]),
        (GEMINI, [{"role": "model", "parts": [{"text": "{"}]}]),
    ],
)
def test_it_waits(api, messages):
    assert not api.takes_nudge(messages)


def test_it_goes_before_anthropics_system_messages():
    reply, _ = messages = answered(SEARCH, FOUND, USE | {"caller": {"type": "direct"}})
    assert nudged(MESSAGES, [*messages, SYSTEM]) == [reply, user([RESULT, NUDGE]), SYSTEM]


def test_it_leaves_no_empty_block():
    assert nudged(MESSAGES, [user("")]) == [user([NUDGE])]


def test_it_joins_the_last_message_where_roles_must_alternate():
    result = {"role": "tool", "tool_call_id": "c", "content": "no"}
    assert nudged(CHAT, [result], "gpt-5") == [result, user("Stop.")]
    assert nudged(CHAT, [result], "devstral-small") == [result | {"content": "no\n\nStop."}]
    assert nudged(CHAT, [user([NUDGE])], "google/Gemma-3") == [user([NUDGE, NUDGE])]
