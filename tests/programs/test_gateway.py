"""The real Claude Code and Codex, on their default models, behind the gateway."""

import json

import pytest

from tests.programs.model import Say, Shell

CLAUDE = ["claude", "-p", "Fix it", "--allowedTools", "Bash", "Agent"]
CODEX = ["codex", "exec", "Fix it"]
FAILING = "cat nosuchfile"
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
    return Shell(
        f"echo {'abcdefghijklmnopqrstuvwxyz'[asked.number % 26] * 9} | tee f{asked.number}"
    )


@both
def test_a_loop_is_nudged_and_then_stopped(sandbox, agent):
    sandbox.model.script = looping
    done = wrap(sandbox, agent)
    assert done.returncode == 3, done.stderr
    assert [asked.text.count(NUDGE) for asked in sandbox.model.requests] == [0, 0, 0, 1, 2]
    assert (done.stdout + done.stderr).count("the same failure 5 times") >= 2  # theirs and ours
    assert [event["status"] for event in events(sandbox, "run_ended")] == ["halted"]
