"""The pairing of calls with results and the placing of nudges, on histories of any shape."""

from hypothesis import given, settings
from hypothesis import strategies as st

from governor import ToolCall
from governor_adapters._formats.chat import Chat
from governor_adapters._history import History, Prompt, Reply, Result
from governor_adapters._nudges import Nudges

CHAT = Chat()


@settings(derandomize=True, deadline=None)
@given(st.permutations(range(5)))
def test_results_find_their_calls_in_any_order(order):
    calls = [ToolCall(name="tool", id=f"call_{n}") for n in range(5)]
    results = [Prompt(results=[Result(f"call_{n}", n)]) for n in order]
    answered = History([Reply(calls=calls), *results]).answered(calls)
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
        history = History(map(CHAT.message, messages))
        nudge = "Stop that." if is_nudged else None
        assert nudges.insert(messages, history, nudge, CHAT.add_nudge) == expected
