import json

import pytest

from governor._transcripts.reader import FORMATS
from governor._values.step import Usage
from tests.transcripts import samples
from tests.transcripts.samples import ANSWER, ARGUMENTS, RESULT, TASK, TEXTS, claude, claude_result


def test_every_format_has_a_sample():
    assert sorted(TEXTS) == sorted(FORMATS)


@pytest.mark.parametrize("name", FORMATS)
def test_the_format_is_told_from_the_content_or_can_be_given(read_one, name):
    told, given = read_one(TEXTS[name]), read_one(TEXTS[name], format=name)
    assert told.format == given.format == name
    assert list(told.steps) == list(given.steps)
    assert len(told.steps) == 2


@pytest.mark.parametrize("name", [*samples.CONVERSATIONS, "bracket"])
def test_the_same_run_reads_alike_in_every_format(read_one, name):
    run = read_one(TEXTS[name])
    first, second = run.steps
    (call,) = first.calls
    assert run.task == TASK
    assert (call.name, call.arguments, call.result, call.error) == ("bash", ARGUMENTS, RESULT, True)
    assert (second.text, second.calls, second.user, second.done) == (ANSWER, [], None, False)


@pytest.mark.parametrize("name", samples.RECORDS)
@pytest.mark.parametrize("indent", [None, 2])
def test_records_may_be_one_json_list(read_one, name, indent):
    run = read_one(json.dumps(samples.RECORDS[name], indent=indent))
    assert list(run.steps) == list(read_one(TEXTS[name]).steps)


@pytest.mark.parametrize("messages", [samples.CHAT, samples.ITEMS])
def test_messages_may_be_bare(read, read_one, messages):
    expected = list(read_one([{"messages": messages}]).steps)
    assert list(read_one(json.dumps(messages, indent=1)).steps) == expected
    assert list(read_one(messages).steps) == expected
    assert [run.id for run in read([messages, messages])] == ["log.txt", "log.txt#2"]


def test_a_pasted_document_may_have_a_fence_and_roles_in_another_case(read_one):
    text = json.dumps(samples.CHAT, indent=1).replace('"assistant"', '"Assistant"')
    assert read_one(f"```json\n{text}\n```\n").steps == read_one([samples.CHAT]).steps


def test_a_known_outcome_is_kept(read, read_one):
    run = read_one(TEXTS["runs"])
    assert (run.id, run.outcome, run.ended) == ("r", "failed", "gave up")
    with pytest.warns(UserWarning, match="outcome 'great' is none of success"):
        assert read_one([{"steps": [], "outcome": "great"}]).outcome is None


def test_parallel_results_find_their_calls_and_reused_ids_their_turn(read_one):
    def reply(*ids):
        calls = [{"id": i, "function": {"name": i, "arguments": "{broken"}} for i in ids]
        return {"role": "assistant", "tool_calls": calls}

    def result(call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    person = {"role": "user", "content": "Again."}
    messages = [reply("a", "b"), result("b", "B"), result("a", "A"), person]
    first, second = read_one([[*messages, reply("a"), result("a", "later")]]).steps
    assert [(call.arguments, call.result) for call in first.calls] == [
        ("{broken", "A"),
        ("{broken", "B"),
    ]
    assert (first.user, second.calls[0].result) == ("Again.", "later")


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("done\n\n(exit_code=0)", False),
        ("no\n\n(exit_code=127)", True),
        ("<returncode>-9</returncode>", True),
        ('{"output":"x","metadata":{"exit_code":1,"duration_seconds":1.0}}', True),
        ("Output: no\nExit Code: 1\nSignal: (none)\nProcess Group PGID: 7\n</untrusted>", True),
        ("Output: ok\nExit Code: 0\nProcess Group PGID: 7", False),
        ("Output: a log\nExit Code: 1\nmore\nof\nit\nProcess Group PGID: 7", False),
        ("the log says Exit code: 1", False),
    ],
)
def test_an_exit_code_is_the_error_flag_where_there_is_none(read_one, result, failed):
    run = read_one([[*samples.CHAT[:3], {"role": "tool", "tool_call_id": "c", "content": result}]])
    assert run.steps[0].calls[0].error is failed


def test_an_image_stays_in_a_result(read_one):
    image = [{"type": "image", "source": {"data": "AAAA"}}]
    result = samples.TOOL_RESULT | {"content": image}
    run = read_one([claude("assistant", [samples.TOOL_USE]), claude("user", [result])])
    assert run.steps[0].calls[0].result == image


def test_claude_code_counts_usage_once_and_shares_the_cost_by_tokens(read_one):
    first, second = read_one(TEXTS["claude-code"]).steps
    assert first.usage == Usage(
        model="m", input_tokens=94, output_tokens=5, cache_read_tokens=80, cache_write_tokens=5
    )
    assert (first.cost, second.cost) == pytest.approx((0.1, 0.3))
    assert (first.at, second.at) == (4, 9)


def test_claude_code_results_alone_are_steps(read_one):
    failure = claude_result(total_cost_usd=0.5, is_error=True, result="API Error: 529")
    steps = read_one([claude_result(total_cost_usd=0.25), failure]).steps
    assert [(step.cost, step.error) for step in steps] == [(0.25, None), (0.5, "API Error: 529")]


def test_claude_code_costs_are_running_totals_within_a_process(read_one):
    def prompt(number, total):
        return [claude("assistant", "Hi", 0, number), claude_result(total_cost_usd=total)]

    init = samples.CONVERSATIONS["claude-code"][0]
    steps = read_one([*prompt("1", 1), *prompt("2", 3), init, *prompt("3", 4)]).steps
    assert [step.cost for step in steps] == [1, 2, 4]


def test_a_side_chain_counts_only_in_its_own_file(read_one):
    main, side = claude("assistant", "main", 0, "1"), claude("assistant", "side", isSidechain=True)
    assert [step.text for step in read_one([main, side]).steps] == ["main"]
    assert [step.text for step in read_one([side]).steps] == ["side"]


def test_a_rollout_gives_each_turn_its_own_tokens(read_one):
    run = read_one(TEXTS["codex-rollout"])
    assert [(s.usage.model, s.usage.input_tokens, s.at) for s in run.steps] == [
        ("m", 100, 3),
        ("m", 200, 8),
    ]
    assert run.id == "thread"


def test_codex_exec_has_a_step_for_each_finished_call(read_one):
    mcp = samples.codex_item(
        id="m",
        type="mcp_tool_call",
        server="db",
        tool="ask",
        status="failed",
        error={"message": "x"},
    )
    steps = read_one([mcp, *samples.CODEX_EXEC]).steps
    assert [[(c.name, c.result, c.error) for c in step.calls] for step in steps] == [
        [("db.ask", "x", True)],
        [("command_execution", "no rule", True)],
        [],
    ]
    assert steps[-1].usage == Usage(input_tokens=100, cache_read_tokens=60)


@pytest.mark.parametrize("name", ["atif", "mini-swe-agent"])
def test_a_recorded_cost_is_kept(read_one, name):
    first, second = read_one(TEXTS[name]).steps
    assert (first.cost, first.usage.input_tokens, second.cost) == (0.25, 7, None)


def test_a_result_with_no_call_joins_the_text(read_one):
    step = {"source": "agent", "message": "ls", "observation": {"results": [{"content": "a.txt"}]}}
    (read,) = read_one([{"schema_version": "ATIF-v1.7", "steps": [step]}]).steps
    assert (read.text, read.calls) == ("ls\na.txt", [])


def test_two_bash_blocks_are_no_call(read_one):
    reply = {"role": "assistant", "content": "```bash\nls\n```\n```bash\npwd\n```"}
    assert read_one([[samples.USER, reply]], format="mini-swe-agent").steps[0].calls == []


def test_bracket_results_answer_calls_in_order_and_may_hold_json(read_one):
    logged = json.dumps(samples.iteration())
    text = (
        "[User]\nGo.\n[assistant]\nBoth.\n[tool_call a] {}\n[tool_call b] not json\n"
        f"[tool_result]\n{logged}\n[tool_result]\nsecond\n\n[user]\nStop that.\n"
    )
    (step,) = read_one(text).steps
    assert [(call.arguments, call.result) for call in step.calls] == [
        ({}, logged),
        ("not json", "second"),
    ]
    assert (step.text, step.user) == ("Both.", "Stop that.")
