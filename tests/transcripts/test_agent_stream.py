import json

import pytest

from governor._transcripts.agent_stream import AgentStream
from governor._values.step import Usage
from tests.transcripts.samples import (
    ANSWER,
    CODEX_EXEC,
    CONVERSATIONS,
    RESULT,
    TOOL_RESULT,
    TOOL_USE,
    claude,
    claude_result,
    codex_item,
)


def follow(events, stream=None):
    stream = stream or AgentStream()
    for event in events:
        assert not stream.feed("warning: something else\n")
        assert stream.feed(json.dumps(event) + "\n")
    return stream.finish()


def test_a_claude_stream_is_one_step():
    report = follow([*CONVERSATIONS["claude-code"], {"type": "rate_limit_event"}])
    step = report.step
    assert [(call.name, call.result, call.error) for call in step.calls] == [("bash", RESULT, True)]
    assert (step.text, step.cost, step.error, report.http_status) == (ANSWER, 0.4, None, None)
    assert step.usage == Usage(model="m", input_tokens=393, output_tokens=70)


def test_a_claude_result_alone_is_enough():
    step = follow([claude_result(total_cost_usd=0.2, usage={"input_tokens": 5})]).step
    assert (step.text, step.cost, step.usage.input_tokens) == (ANSWER, 0.2, 5)


def test_a_claude_killed_before_its_result_has_tokens_and_no_cost():
    step = follow(CONVERSATIONS["claude-code"][:-1]).step
    assert (step.text, step.cost, step.usage.input_tokens) == (ANSWER, None, 393)


@pytest.mark.parametrize(
    ("event", "error", "status"),
    [
        (claude_result(is_error=True, result="Busy", api_error_status=529), "Busy", 529),
        (claude_result(is_error=True, result="API Error: 401", total_cost_usd=0), "401", 401),
        (claude_result(is_error=True, result=None, subtype="error_max_turns"), "max_turns", None),
        ({"type": "turn.failed", "error": {"message": "last status: 429 Too Many"}}, "429", 429),
    ],
)
def test_a_failure_gives_its_error_and_status(event, error, status):
    report = follow([event])
    assert error in report.step.error
    assert (report.http_status, report.step.cost) == (status, None)


def test_a_resumed_codex_thread_is_charged_only_its_new_tokens():
    stream = AgentStream()
    first = follow(CODEX_EXEC, stream).step
    assert (first.text, first.calls[0].error, first.usage.input_tokens) == (ANSWER, True, 100)
    more = {"type": "turn.completed", "usage": {"input_tokens": 130}}
    assert follow([CODEX_EXEC[0], more], stream).step.usage.input_tokens == 30
    other = {"type": "thread.started", "thread_id": "other"}
    assert follow([other, more], stream).step.usage.input_tokens == 130


def test_only_the_last_codex_message_is_the_answer():
    messages = [codex_item(type="agent_message", text=text) for text in ("Looking.", "Found.")]
    assert follow(messages).step.text == "Found."


def test_other_output_gives_no_report():
    stream = AgentStream()
    assert not any(map(stream.feed, ["hello", '{"type": "cat"}', '{"type": "assi', "[" * 100_000]))
    assert stream.finish() is None


def test_a_long_stream_keeps_only_its_latest_calls_and_cuts_them():
    result = TOOL_RESULT | {"content": "x" * 30_000}
    events = []
    for number in range(600):
        events += [claude("assistant", [TOOL_USE | {"input": number}]), claude("user", [result])]
    calls = follow(events).step.calls
    assert [call.arguments for call in calls] == list(range(100, 600))
    assert len(calls[-1].result) < 21_000


def used(tokens, usd=0):
    return {"m": {"inputTokens": tokens, "costUSD": usd}}


def test_claude_is_charged_what_it_says_is_new():
    result = claude_result(total_cost_usd=9, model_usage_since_last_result=used(30, 0.25))
    step = follow([claude("assistant", "Hi", 0, "1", {"input_tokens": 10}), result]).step
    assert (step.cost, step.usage) == (0.25, Usage(model="m", input_tokens=30))


@pytest.mark.parametrize(
    ("session", "total", "tokens", "cost"),
    [("s", 3, 30, 2), ("s", 2, 20, 2), ("cleared", 3, 30, 3)],
    ids=["resumed", "restarted by an older version", "another session"],
)
def test_without_that_the_tokens_tell_whether_the_total_ran_on(session, total, tokens, cost):
    stream = AgentStream()
    follow([claude_result(total_cost_usd=1, modelUsage=used(10))], stream)
    totals = {"total_cost_usd": total, "modelUsage": used(tokens), "session_id": session}
    assert follow([claude_result(usage={"input_tokens": 20}, **totals)], stream).step.cost == cost


def test_calls_after_the_last_result_are_added_at_their_list_price():
    late = claude("assistant", "Hi", 0, "2", {"input_tokens": 100_000}, parent_tool_use_id="c")
    late["message"]["model"] = "claude-haiku-4-5"
    assert follow([claude_result(total_cost_usd=1), late, late]).step.cost == pytest.approx(1.1)


def test_without_its_session_file_codexs_total_is_not_one_long_request():
    total = {"type": "turn.completed", "usage": {"input_tokens": 500_001, "output_tokens": 7}}
    with pytest.warns(UserWarning, match="sub-agents are not counted"):
        usage = follow([CODEX_EXEC[0], codex_item(type="collab_tool_call"), total]).step.usage
    assert (usage.input_tokens, usage.output_tokens) == (500_001, 7)
    assert max(part.input_tokens for part in usage.parts) <= 100_000


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Quota exceeded. Check your plan and billing details.", 402),
        ("You\u2019ve hit your usage limit. Try again later.", 402),
        ("Selected model is at capacity. Please try a different model.", 503),
    ],
)
def test_codexs_own_words_stand_for_a_status(message, status):
    assert follow([{"type": "turn.failed", "error": {"message": message}}]).http_status == status
