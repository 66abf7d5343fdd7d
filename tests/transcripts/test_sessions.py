"""Whose tokens they are, in the files that agent programs keep."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from governor import read_runs
from tests.analysis.runs import figures
from tests.transcripts import samples
from tests.transcripts.samples import claude, claude_result, rollout, rollout_tokens, stamp


def reply(id, tokens, second=0, model="m", **fields):
    line = claude("assistant", f"Part {id}", second, id, {"input_tokens": tokens}, **fields)
    line["message"]["model"] = model
    return line


def saved_cost(usd, **fields):
    return {"type": "cost-state", "totalCostUSD": usd} | fields


def inputs(run):
    return [step.usage and step.usage.input_tokens for step in run.steps]


@pytest.mark.parametrize("mark", [{"isSidechain": True}, {"parent_tool_use_id": "c"}])
def test_a_subagents_calls_are_paid_once_by_the_turn_under_way(read_one, mark):
    theirs = reply("x", 100, model="small", **mark)
    run = read_one([reply("1", 1), theirs, reply("2", 2), theirs, reply("y", 200, **mark)])
    assert inputs(run) == [101, 202]
    assert [part.model for part in run.steps[0].usage.parts] == ["small", "m"]


def test_subagents_files_are_found_beside_the_session(save, tmp_path):
    (tmp_path / "s/subagents").mkdir(parents=True)
    save([reply("x", 100, 2), reply("x", 100, 3), reply("y", 200, 9)], "s/subagents/agent-a.jsonl")
    (run,) = read_runs(save([reply("1", 1, 1), reply("2", 2, 5)], "s.jsonl"))
    assert inputs(run) == [101, 202]


@pytest.mark.parametrize(
    ("model", "fields", "costs"),
    [
        ("unlisted", {}, [1, 3, 2]),
        ("unlisted", {"hasUnknownModelCost": True}, [None] * 3),
        ("claude-haiku-4-5", {}, [None] * 3),
    ],
)
def test_the_saved_cost_is_used_where_tokens_have_no_price(read_one, model, fields, costs):
    first, second, third = (reply(id, n, model=model) for id, n in [("1", 9), ("2", 29), ("3", 5)])
    lines = [first, second, saved_cost(4, **fields), third, saved_cost(6, **fields)]
    assert [step.cost for step in read_one(lines).steps] == costs


def test_a_claude_fork_leaves_its_parents_turns_and_cost_out(read_one):
    opening = [{"type": "queue-operation", "timestamp": stamp(30)}, reply("1", 30, 1)]
    (step,) = read_one([*opening, reply("2", 9, 31), saved_cost(4)]).steps
    assert (step.text, step.cost) == ("Part 2", 1)
    assert not read_one(opening).steps


def test_results_that_wait_for_a_background_task_cover_the_earlier_turns(read_one):
    init = samples.CONVERSATIONS["claude-code"][0]
    results = [
        claude_result(total_cost_usd=4, model_usage_since_last_result=new)
        for new in ({"m": {"inputTokens": 38, "costUSD": 4}}, {})
    ]
    run = read_one([init, reply("1", 9), init, reply("2", 29), *results])
    assert [step.cost for step in run.steps] == [1, 3]


def call(number, second=0):
    fields = {"call_id": str(number), "name": "bash", "arguments": "{}", "output": "ok"}
    kinds = ("function_call", "function_call_output")
    return [rollout("response_item", second, type=kind, **fields) for kind in kinds]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=30)
@given(st.lists(st.integers(10, 999), min_size=1, max_size=5), st.integers(0, 2), st.booleans())
def test_a_codex_count_finds_its_turn_wherever_it_is_written(read_one, sizes, place, is_repeated):
    lines = [rollout("session_meta", 0, id="t")]
    for number in range(len(sizes)):
        turn, count = call(number), rollout_tokens(0, sum(sizes[: number + 1]))
        turn.insert(place, count)
        lines += turn + [count] * is_repeated
    assert inputs(read_one(lines)) == sizes


def test_a_codex_fork_leaves_out_what_it_copied(read_one):
    copy = [rollout("session_meta", 9, id="fork", forked_from_id="t")]
    copy += [rollout("session_meta", 9, id="t"), *call(1, 9), rollout_tokens(9, 100)]
    run = read_one([*copy, *call(2, 12), rollout_tokens(12, 130)])
    assert (run.id, inputs(run)) == ("fork", [30])
    assert not read_one(copy).steps


def test_gemini_cli_counts_a_rewritten_message_once_with_its_thoughts(read_one):
    head, *lines = samples.CONVERSATIONS["gemini-cli"]
    document = head | {"messages": [lines[1], lines[4], lines[-1]]}
    for content in ([head, *lines, {"$rewindTo": "1"}], json.dumps(document, indent=1)):
        usage = (run := read_one(content)).steps[0].usage
        assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (100, 15, 40)
        assert (run.id, len(run.steps), run.steps[0].user) == ("s", 2, None)


def test_a_loop_in_gemini_clis_shell_is_found_though_each_process_is_new(save):
    def turn(number):
        output = f"Output: no rule\nExit Code: 2\nProcess Group PGID: {4000 + 4 * number}"
        call = samples.GEMINI_CALL | {
            "result": [{"functionResponse": {"id": "c", "response": {"output": output}}}]
        }
        return samples.gemini(str(number), "gemini", "", toolCalls=[call])

    path = save([{"sessionId": "s", "projectHash": "p"}, *map(turn, range(9))])
    (run,) = figures("replay", path)["runs"]
    assert (run["nudged_at"][0], run["stopped_at"]) == (3, 5)
    assert "same failure" in run["reason"]


def test_a_gemini_cli_checkpoint_is_a_list_of_contents(read_one):
    (request,) = samples.CONVERSATIONS["gemini-contents"]
    assert read_one([{"history": request["contents"]}]).steps == read_one([request]).steps


@pytest.mark.parametrize(
    ("blocks", "result", "user"),
    [
        (["[bash for 'make'] Result:\nno rule"], "no rule", None),
        (["[bash for 'a\n[b]'] Result:", "no rule"], "no rule", None),
        (["[ask] Result:", "<answer>\nYes\n</answer>"], *["<answer>\nYes\n</answer>"] * 2),
        (["[note] Results are wrong"], None, "[note] Results are wrong"),
    ],
)
def test_clines_results_are_read_from_the_users_text(read_one, blocks, result, user):
    blocks = [*blocks, "<environment_details>\n10:01 AM\n</environment_details>"]
    said = {"role": "user", "content": [{"type": "text", "text": text} for text in blocks]}
    (step,) = read_one([[{"role": "assistant", "content": [samples.TOOL_USE]}, said]]).steps
    assert (step.calls[0].result, step.user) == (result, user)
