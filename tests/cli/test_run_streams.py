"""What `governor run` reads from an agent's output."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor._cli.shell.agent_output import AgentOutput
from governor._cli.shell.capture import Capture
from governor._transcripts.agent_stream import AgentStream

pytestmark = pytest.mark.usefixtures("inline")


def claude(answer="Still failing.", file="print(1)", **result):
    call = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"file_path": "a.py"}}
    reply = {"type": "tool_result", "tool_use_id": "t1", "content": file}
    events = [
        {"type": "system", "subtype": "init"},
        {"type": "assistant", "message": {"id": "m1", "role": "assistant", "content": [call]}},
        {"type": "user", "message": {"role": "user", "content": [reply]}},
        {"type": "result", "subtype": "success", "result": answer, "total_cost_usd": 0.4} | result,
    ]
    return "".join(json.dumps(event | {"session_id": "s"}) + "\n" for event in events)


def codex():
    item = {"id": "i", "type": "command_execution", "command": "ls", "aggregated_output": "a"}
    events = [
        {"type": "thread.started", "thread_id": "THREAD"},
        {"type": "item.completed", "item": item | {"exit_code": 0, "status": "completed"}},
        {"type": "turn.completed", "usage": {"input_tokens": 100_000, "output_tokens": 10_000}},
    ]
    return "".join(json.dumps(event) + "\n" for event in events)


def run_agent(here, stream, *flags, after="true"):
    (here.path / "stream").write_text(stream)
    script = f"sed s/THREAD/$$/ stream; {after}"
    result = here.run("--json", "--log", "log.jsonl", *flags, script=script)
    return json.loads(result.stdout)


def test_claudes_calls_and_cost_count_against_the_budget(here):
    outcome = run_agent(here, claude(), "--budget", "1")
    assert (outcome["status"], outcome["iterations"], outcome["spent"]) == ("exhausted", 2, 0.8)
    assert [(step["tools"], step["cost"]) for step in here.steps()] == [(["Read"], 0.4)] * 2


def test_codex_tokens_are_priced_by_the_model_named(here):
    (here.path / "policy.toml").write_text("budget = 1\n[prices]\nm = {input = 2, output = 10}")
    outcome = run_agent(here, codex(), "--policy", "policy.toml", "--model", "m")
    assert (outcome["iterations"], outcome["spent"]) == (3, 0.9)
    assert here.steps()[0]["tokens"] == 110_000


def test_the_same_calls_again_and_again_halt(here):
    assert run_agent(here, codex(), "--max-iterations", "30")["status"] == "halted"


def test_refused_credentials_end_the_run_as_blocked(here):
    stream = claude("Invalid API key", is_error=True, api_error_status=401, total_cost_usd=0)
    outcome = run_agent(here, stream, after="exit 1")
    assert (outcome["status"], outcome["iterations"]) == ("blocked", 1)


def test_the_cost_is_counted_when_the_check_is_cut_short(here):
    check = "if test -e ran; then touch STOP; sleep 60; fi; false"
    outcome = run_agent(here, claude(), "--until", check, "--kill-file", "STOP", after="touch ran")
    assert (outcome["status"], outcome["spent"]) == ("killed", 0.4)


def attempt(stdout, stderr="", marker="DONE"):
    output = AgentOutput(AgentStream(), marker)
    output.stdout.add(stdout.encode())
    output.stderr.add(stderr.encode())
    return output.attempt(0, None)


def test_only_the_agents_own_answer_makes_a_claim():
    read = attempt(claude(file="Say DONE, or\nBLOCKED: why"), stderr="prompt: say DONE\nBLOCKED")
    assert (read.has_marker, read.step.blocked) == (False, None)
    assert attempt(claude("All\nDONE")).has_marker
    assert attempt("\x1b[32mDONE\x1b[0m").has_marker
    assert attempt('{"status": "DONE"}').has_marker
    assert attempt(claude("Sorry.\nBLOCKED: no key")).step.blocked == "no key"


@pytest.mark.parametrize(
    ("said", "is_blocked"),
    [
        ("BLOCKED", True),
        ("I tried.\n**BLOCKED**: no key", True),
        ("<promise>BLOCKED</promise>", True),
        ("Status: BLOCKED", True),
        ("I am BLOCKED on a password", True),
        ("I cannot go on. BLOCKED: no key", True),
        ("test_deploy ... BLOCKED", False),
        ("I am not BLOCKED", False),
        ("UNBLOCKED", False),
        ("BLOCKED_HOSTS = []", False),
        ("blocked", False),
        ("test_request_is_BLOCKED passed", False),
    ],
)
def test_blocked_has_to_be_declared(said, is_blocked):
    assert bool(attempt(said).step.blocked) is is_blocked


@settings(derandomize=True, deadline=None)
@given(st.text("aé漢 \n", max_size=40), st.integers(1, 7))
def test_output_reads_the_same_however_it_arrives(text, size):
    capture, content = Capture(), text.encode()
    for start in range(0, len(content), size):
        capture.add(content[start : start + size])
    assert capture.finish() == text


def test_a_long_output_is_cut_but_its_middle_still_counts():
    filler = "line\n" * 100_000
    one, other = (attempt(f"{filler}{middle}\n{filler}") for middle in ("DONE", "busy"))
    assert len(one.step.text) < 110_000
    assert one.step.text != other.step.text
    assert (one.has_marker, other.has_marker) == (True, False)


def test_a_step_past_its_deadline_is_charged_what_its_stream_had_shown(here):
    message = {"id": "1", "model": "claude-haiku-4-5", "usage": {"input_tokens": 100_000}}
    stream = json.dumps({"type": "assistant", "message": message | {"content": []}}) + "\n"
    limits = ["--step-deadline", "0.5", "--max-iterations", "2", "--budget", "5"]
    outcome = run_agent(here, stream, *limits, after="sleep 60")
    assert (outcome["iterations"], outcome["spent"]) == (2, 0.2)
