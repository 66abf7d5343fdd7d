"""A stream gives the reply that the same response would have given whole."""

import pytest

from governor._wire.chat import CHAT
from governor._wire.messages import MESSAGES
from governor._wire.responses import RESPONSES


def streamed(api, events):
    stream = api.stream({})
    for event in events:
        stream.add(event)
    return api.reply(stream.response())


@pytest.mark.parametrize(
    ("message", "deltas"),
    [
        (
            {"tool_calls": [{"id": "c", "custom": {"name": "exec", "input": "ls -l"}}]},
            [
                {
                    "tool_calls": [
                        {"index": 0, "id": "c", "custom": {"name": "exec", "input": "ls"}}
                    ]
                },
                {"tool_calls": [{"index": 0, "custom": {"input": " -l"}}]},
            ],
        ),
        (
            {"function_call": {"name": "read", "arguments": '{"path": "a"}'}},
            [
                {"function_call": {"name": "read", "arguments": '{"path"'}},
                {"function_call": {"arguments": ': "a"}'}},
            ],
        ),
        ({"refusal": "I will not."}, [{"refusal": "I will"}, {"refusal": " not."}]),
    ],
    ids=["custom tool", "legacy function", "refusal"],
)
def test_chat(message, deltas):
    whole = CHAT.reply({"choices": [{"message": message}]})
    assert whole.text or (whole.calls[0].name and whole.calls[0].arguments)
    assert streamed(CHAT, [{"choices": [{"delta": delta}]} for delta in deltas]) == whole


def test_messages_with_several_blocks_and_a_tool_that_the_provider_ran():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    blocks = [{"type": "text", "text": "Looking."}, search, {"type": "text", "text": "Found."}]
    events = []
    for index, block in enumerate(blocks):
        start = block | ({"text": ""} if "text" in block else {})
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        delta = {"text": block["text"]} if "text" in block else {"partial_json": '{"query": "q"}'}
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    reply = streamed(MESSAGES, events)
    assert reply == MESSAGES.reply({"content": blocks})
    assert (reply.text, reply.calls, reply.provider_calls) == (
        "Looking.\nFound.",
        [],
        ["web_search"],
    )


def test_responses_whose_last_event_has_no_output():
    output = [
        {"role": "assistant", "content": [{"type": "output_text", "text": "Reading."}]},
        {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
    ]
    events = [{"type": "response.output_text.delta", "delta": "Reading."}]
    events += [{"type": "response.output_item.done", "item": item} for item in output]
    events.append({"type": "response.completed", "response": {"output": []}})
    assert streamed(RESPONSES, events) == RESPONSES.reply({"output": output})
