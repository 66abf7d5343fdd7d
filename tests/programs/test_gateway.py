"""The real Claude Code and Codex, on their default models, behind the gateway."""

import json
import os
import shutil
import time
from base64 import urlsafe_b64encode
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.programs.install import FOLDER
from tests.programs.model import Call, Delegate, Say, Shell
from tests.programs.terminal import Terminal

CLAUDE = ["claude", "-p", "Fix it", "--allowedTools", "Bash", "Agent"]
CODEX = ["codex", "exec", "Fix it"]
FAILING = "cat nosuchfile"
WORDS = ["amber", "birch", "cedar", "dune", "elm", "fern", "grove", "heath", "iris", "juniper"]
NUDGE = "You may be in a loop"
both = pytest.mark.parametrize("agent", [CLAUDE, CODEX], ids=["claude", "codex"])


def wrap(sandbox, agent, *flags):
    return sandbox.run("governor", "wrap", "--log", "../log.jsonl", *flags, "--", *agent)


def events(sandbox, name):
    lines = (sandbox.work.parent / "log.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == name]


def looping(asked):
    return Shell(FAILING) if asked.number < 30 else Say("Gave up.")


def busy(asked):
    word = WORDS[asked.number % len(WORDS)]
    return Shell(f"echo {word} | tee {word}.txt")


def with_a_sub_agent(its_script):
    def script(asked):
        if asked.from_subagent:
            return its_script(asked)
        if asked.results == 0:
            return Delegate("Look into it")
        if asked.results == 1 and "wait_agent" in asked.tools:
            return Call("wait_agent", {"timeout_ms": 60_000})
        return Say("Done.")

    return script


@both
def test_a_loop_is_nudged_and_then_stopped(sandbox, agent):
    sandbox.model.script = looping
    done = wrap(sandbox, agent)
    assert done.returncode == 3, done.stderr
    assert [asked.text.count(NUDGE) for asked in sandbox.model.requests] == [0, 0, 0, 1, 2]
    assert (done.stdout + done.stderr).count("the same failure 5 times") >= 2  # theirs and ours
    assert [event["status"] for event in events(sandbox, "run_ended")] == ["halted"]


@both
def test_healthy_work_completes_untouched(sandbox, agent):
    sandbox.model.script = lambda asked: busy(asked) if asked.results < 6 else Say("All fixed.")
    done = wrap(sandbox, agent, "--budget", "20")
    assert (done.returncode, "All fixed." in done.stdout) == (0, True), done.stderr
    assert len(list(sandbox.work.glob("*.txt"))) == 6
    assert not any(NUDGE in asked.text for asked in sandbox.model.requests)
    assert [(e["status"], e["iterations"]) for e in events(sandbox, "run_ended")] == [
        ("complete", 7)
    ]


@both
@pytest.mark.parametrize("script", [busy, with_a_sub_agent(busy)], ids=["alone", "sub-agent"])
def test_a_budget_holds_inside_one_invocation(sandbox, agent, script):
    sandbox.model.script = script
    done = wrap(sandbox, agent, "--budget", "0.50")
    assert (done.returncode, "$0.50" in done.stderr) == (4, True), done.stderr
    steps = [event["cost"] for event in events(sandbox, "iteration")]
    assert len(steps) == sandbox.model.billed
    assert 0.5 - steps[0] < sum(steps) <= 0.5
    assert events(sandbox, "run_ended")[-1]["spent"] == pytest.approx(sum(steps))


@both
def test_a_limit_of_steps_covers_the_sub_agents(sandbox, agent):
    sandbox.model.script = with_a_sub_agent(busy)
    done = wrap(sandbox, agent, "--max-iterations", "6")
    assert (done.returncode, sandbox.model.billed) == (4, 6), done.stderr
    assert sum(asked.from_subagent for asked in sandbox.model.requests) >= 4


@both
def test_a_sub_agents_loop_stops_only_that_sub_agent(sandbox, agent):
    sandbox.model.script = with_a_sub_agent(looping)
    done = wrap(sandbox, agent)
    assert (done.returncode, "Done." in done.stdout) == (0, True), done.stderr
    assert [event["status"] for event in events(sandbox, "run_ended")] == ["halted", "complete"]
    assert "the same failure 5 times" in sandbox.model.requests[-1].text


@both
def test_under_run_a_loop_fails_one_start_and_the_budget_holds(sandbox, agent):
    sandbox.model.input_tokens = sandbox.model.output_tokens = 1000
    sandbox.model.script = lambda asked: looping(asked) if asked.number <= 5 else busy(asked)
    flags = ["--gateway", "--tokens", "16000", "--until", "false", "--json"]
    done = sandbox.run("governor", "run", *flags, "--", *agent)
    assert (done.returncode, sandbox.model.billed) == (4, 8), done.stderr
    assert "this start of the command was halted" in done.stderr
    assert json.loads(done.stdout)["iterations"] == 2


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_a_person_sees_the_reason_and_goes_on_with_a_new_prompt(sandbox, program):
    def script(asked):
        is_over = "other folder" in asked.text or not asked.tools
        return Say("Found-it-there.") if is_over else looping(asked)

    sandbox.model.script = script
    terminal = Terminal(sandbox, "governor", "wrap", "--", program=program)
    terminal.enter("Fix it")
    terminal.wait_for("the same failure 5 times")
    terminal.enter("Try the other folder")
    terminal.wait_for("Found-it-there.")
    terminal.enter("/exit")
    terminal.wait_for("governor: complete")
    assert terminal.process.wait(20) == 0


@both
@pytest.mark.timeout(120 + float(os.environ.get("HOLD_SECONDS", 0)))
@pytest.mark.parametrize("decision", ["approve", "kill"])
def test_a_request_is_held_past_the_programs_own_time_out(sandbox, agent, decision):
    """Set HOLD_SECONDS to leave the programs' time-outs as they are, and wait that long."""
    seconds, impatient = os.environ.get("HOLD_SECONDS"), {"CLAUDE_CODE_MAX_RETRIES": "0"}
    if seconds is None and agent is CODEX:
        agent = [*CODEX, "-c", "model_providers.scripted.stream_idle_timeout_ms=3000"]
    elif seconds is None:
        impatient |= {"API_TIMEOUT_MS": "3000", "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "3000"}
    sandbox.model.script = lambda asked: (
        Say("Used staging.") if "staging" in asked.text else busy(asked)
    )
    flags = ["--run-id", "night", "--max-iterations", "2", "--pause", "1h"]
    process = sandbox.start("governor", "wrap", *flags, "--", *agent, **impatient)
    process.stdin.close()
    assert any("governor approve night" in line for line in iter(process.stderr.readline, ""))
    time.sleep(float(seconds or 7))
    assert (process.poll(), len(sandbox.model.requests)) == (None, 2)

    more = ["--steps", "5", "--message", "Use the staging database"] * (decision == "approve")
    assert sandbox.run("governor", decision, "night", *more).returncode == 0
    status, said = process.wait(30), process.stdout.read() + process.stderr.read()
    if decision == "approve":
        assert (status, "Used staging." in said, len(sandbox.model.requests)) == (0, True, 3), said
    else:
        assert (status, said.count("the run was killed") >= 2) == (7, True), said


def test_a_base_url_in_claude_codes_settings_becomes_the_upstream(sandbox):
    settings = {"env": {"ANTHROPIC_BASE_URL": f"{sandbox.model.url}/team", "COLOUR": "teal"}}
    (sandbox.home / ".claude").mkdir()
    (sandbox.home / ".claude/settings.json").write_text(json.dumps(settings))
    sandbox.model.script = lambda asked: Shell("printenv COLOUR")
    assert wrap(sandbox, CLAUDE, "--max-iterations", "2").returncode == 4
    assert [asked.path for asked in sandbox.model.requests] == ["/team/v1/messages?beta=true"] * 2
    assert "teal" in sandbox.model.requests[-1].text


def test_codex_with_a_chatgpt_sign_in_goes_to_chatgpts_address(sandbox):
    claims = {"https://api.openai.com/auth": {"chatgpt_account_id": "a"}, "exp": 2**33}
    token = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "x", "account_id": "a"}
    sign_in = {"tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
    (sandbox.home / ".codex/auth.json").write_text(json.dumps(sign_in))
    governor = (
        "from governor._gateway import pointing; from governor._cli.main import main;"
        f"pointing._OPENAI = '{sandbox.model.url}/v1';"
        f"pointing._CHATGPT = '{sandbox.model.url}/chat'; main()"
    )
    sandbox.model.script = looping
    done = sandbox.run(
        "python", "-c", governor, "wrap", "--", *CODEX, "-c", "model_provider=openai"
    )
    assert done.returncode == 3, done.stderr
    assert [asked.path for asked in sandbox.model.requests] == ["/chat/responses"] * 5


def test_a_node_program_is_nudged_and_then_stopped(sandbox):
    if not (FOLDER / "node_modules/openai").exists():
        pytest.skip("the Node client is not installed: python -m tests.programs.install")
    (sandbox.work / "node_modules").symlink_to(FOLDER / "node_modules")
    shutil.copy(Path(__file__).with_name("agent.mjs"), sandbox.work)
    sandbox.model.script = lambda asked: Call("read_file", {"path": "missing.txt"})
    sandbox.environment["OPENAI_BASE_URL"] = f"{sandbox.model.url}/v1"
    done = wrap(sandbox, ["node", "agent.mjs"])
    assert (done.returncode, done.stdout.startswith("400 governor: halted")) == (3, True), done
    assert [asked.text.count(NUDGE) for asked in sandbox.model.requests] == [0, 0, 0, 1, 2]
