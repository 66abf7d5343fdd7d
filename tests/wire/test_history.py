"""The pairing of calls with results and the placing of nudges, on histories of any shape."""

import json
import os
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from governor import ToolCall
from governor._conversation.history import History
from governor._conversation.nudges import Nudges
from governor._wire.chat import CHAT
from governor._wire.values import Prompt, Reply, Result


@settings(derandomize=True, deadline=None)
@given(st.permutations(range(5)))
def test_results_find_their_calls_in_any_order(order):
    calls = [ToolCall(name="tool", id=f"call_{n}") for n in range(5)]
    results = [Prompt(results=[Result(f"call_{n}", n)]) for n in order]
    answered = History([Reply(calls=calls), *results], lambda each: each).answered(calls)
    assert [call.result for call in answered] == list(range(5))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=12), st.booleans())
def test_each_request_begins_with_the_one_before(turns, are_ids_reused):
    nudges, messages = Nudges(), [{"role": "user", "content": "task"}]
    expected = list(messages)
    for turn, (width, is_nudged) in enumerate(turns):
        ids = [f"call_{0 if are_ids_reused else turn}_{n}" for n in range(width)]
        calls = [{"id": id, "function": {"name": "tool", "arguments": "{}"}} for id in ids]
        new = [{"role": "assistant", "tool_calls": calls}]
        new += [{"role": "tool", "tool_call_id": id, "content": "failed"} for id in ids]
        messages += new
        expected += new + [{"role": "user", "content": "Stop that."}] * is_nudged
        history = History(messages, CHAT.message)
        nudge = "Stop that." if is_nudged else None
        assert nudges.insert(history, nudge, CHAT.add_nudge) == expected


def test_a_long_history_is_read_no_more_than_a_short_one():
    def read(message):
        readings[-1] += 1
        return CHAT.message(message)

    nudges, messages, readings = Nudges(), [{"role": "user", "content": "task"}], []
    for turn in range(300):
        call = ToolCall(name="tool", id=f"call_{turn}")
        messages.append({"role": "assistant", "tool_calls": [{"id": call.id}]})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": f"result {turn}"})
        readings.append(0)
        history = History(messages, read)
        assert history.answered([call])[0].result == f"result {turn}"
        nudged = nudges.insert(history, "Stop that." if turn == 3 else None, CHAT.add_nudge)
    assert nudged[9] == {"role": "user", "content": "Stop that."}
    assert readings[-1] == readings[10]


def test_nudges_and_people_are_plain_data_that_another_process_can_use():
    code = """
import json, sys
from pydantic import TypeAdapter
from governor._conversation.conversation import Memory
from governor._conversation.history import History
from governor._wire.chat import CHAT
saved = TypeAdapter(Memory)
memory = saved.validate_json(sys.argv[1])
history = History([{"role": "user", "content": "continue"}], CHAT.message)
nudged = memory.nudges.insert(history, sys.argv[2], CHAT.add_nudge)
person = memory.people.from_person(history.latest)
print(json.dumps([saved.dump_json(memory).decode(), nudged, person]))
"""

    def request(seed, *arguments):
        command, environment = [sys.executable, "-c", code, *arguments], {"PYTHONHASHSEED": seed}
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    saved, nudged, person = request("1", "{}", "Stop that.")
    assert (len(nudged), person) == (2, "continue")
    assert request("2", saved, "") == [saved, nudged, None]
