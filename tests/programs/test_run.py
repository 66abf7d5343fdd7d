"""`governor run` around the real programs, and `governor replay` of the files that they leave."""

import json
import threading

import pytest

from tests.programs.model import Delegate, Refuse, Say, Shell

CLAUDE = ["claude", "-p", "--model", "claude-sonnet-4-5", "--allowedTools", "Bash,Agent"]
CLAUDE += ["--output-format", "stream-json", "--verbose"]
CODEX = ["codex", "exec", "--json", "--model", "gpt-5.5"]
# One reply of 10,000 tokens in and 1,000 out.
CLAUDE_USD, CLAUDE_INPUT_USD, CODEX_USD = 0.045, 0.03, 0.08


def govern(sandbox, command, *limits):
    flags = ["--json", "--budget", "50", "--backoff", "0", *limits]
    done = sandbox.run(
        "governor", "run", *flags, "--", *command, input="Go", CLAUDE_CODE_MAX_RETRIES="0"
    )
    return json.loads(done.stdout)


def replayed_usd(sandbox, pattern):
    done = sandbox.run("governor", "replay", "--json", *sandbox.home.glob(pattern))
    return json.loads(done.stdout)["summary"]["usd"]


def test_claude_is_charged_once_for_a_resumed_session_and_its_subagent(sandbox):
    sandbox.model.script = lambda asked: (
        Delegate("Help") if asked.number in (1, 4) else Say(f"Part {asked.number}")
    )
    sandbox.run(*CLAUDE, input="Before the run")
    outcome = govern(sandbox, [*CLAUDE, "--continue"], "--max-iterations", "2")
    assert (sandbox.model.billed, outcome["spent"]) == (7, pytest.approx(4 * CLAUDE_USD))
    sandbox.run(*CLAUDE, "--continue", "--fork-session", input="After it")
    assert replayed_usd(sandbox, ".claude/projects/**/*.jsonl") == pytest.approx(8 * CLAUDE_USD)


def test_codex_is_charged_by_the_request_with_its_subagent(sandbox):
    helped = threading.Event()

    def script(asked):
        if asked.from_subagent:
            helped.set()
        elif asked.number == 1:
            return Delegate("Help")
        elif asked.results == 1:
            helped.wait(30)
            return Shell("sleep 1")  # for the sub-agent to write its file
        return Say("Done.")

    sandbox.model.script, sandbox.model.input_tokens = script, 100_000
    outcome = govern(sandbox, [*CODEX, "--enable", "multi_agent_v2"], "--max-iterations", "1")
    assert outcome["spent"] == pytest.approx(sandbox.model.billed * 0.53)
    assert helped.is_set()
    assert replayed_usd(sandbox, ".codex/sessions/**/*.jsonl") == pytest.approx(outcome["spent"])


def test_codex_is_charged_for_a_failed_turn_and_not_for_earlier_ones(sandbox):
    sandbox.run(*CODEX, "Before the run")
    sandbox.model.script = lambda asked: Shell("ls") if asked.number < 4 else Refuse(400)
    outcome = govern(sandbox, [*CODEX, "resume", "--last", "-"], "--max-iterations", "1")
    assert outcome["spent"] == pytest.approx(2 * CODEX_USD)


@pytest.mark.parametrize(("command", "usd"), [(CLAUDE, CLAUDE_INPUT_USD), (CODEX, CODEX_USD)])
def test_a_step_that_is_cut_short_is_charged_what_it_had_used(sandbox, command, usd):
    def script(asked):
        if asked.number == 3:
            (sandbox.work / "STOP").touch()
            sandbox.model.closing.wait()
        return Shell(f"echo {asked.number}")

    sandbox.model.script = script
    outcome = govern(sandbox, command, "--kill-file", "STOP")
    assert (outcome["status"], outcome["spent"]) == ("killed", pytest.approx(2 * usd, abs=1e-4))


@pytest.mark.parametrize(
    ("command", "usd", "no_money"),
    [
        (CLAUDE, CLAUDE_USD, Refuse(402, "billing_error")),
        (CODEX, CODEX_USD, Refuse(429, "insufficient_quota")),
    ],
)
def test_a_rate_limit_is_waited_out_and_a_spent_quota_blocks(sandbox, command, usd, no_money):
    replies = [Refuse(429, "rate_limit_error"), Say("Part one"), no_money]
    sandbox.model.script = lambda asked: replies[asked.number - 1]
    outcome = govern(sandbox, command, "--max-failures", "1")
    assert (outcome["status"], outcome["iterations"], outcome["spent"]) == ("blocked", 3, usd)
