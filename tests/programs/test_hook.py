"""`governor hook`, with the settings that it prints, under the real programs."""

import json

import pytest

from tests.programs.deciding import decide
from tests.programs.model import Call, Say, Shell


def claude(sandbox, *limits):
    settings = sandbox.run("governor", "hook", "--print-settings", *limits).stdout
    allowed = ["--permission-mode", "default", "--allowedTools", "Bash(cat:*)"]
    return sandbox.run("claude", "-p", "Go", "--settings", settings, *allowed)


def runs(sandbox):
    found = json.loads(sandbox.run("governor", "status", "--json").stdout)["runs"]
    return {run["id"].partition("/")[2]: run["status"] for run in found}


def test_a_loop_is_nudged_and_stopped_and_the_reason_is_shown(sandbox):
    sandbox.model.script = lambda asked: Shell("cat nope") if asked.number < 20 else Say("Oh.")
    done = claude(sandbox)
    assert sandbox.model.billed < 10
    assert "in a loop" in sandbox.model.requests[-1].text
    assert "governor stopped this run: Bash" in done.stderr
    assert "governor wrap" in done.stderr
    assert runs(sandbox) == {"": "complete", "1": "halted"}


def test_each_call_counts_once_whether_or_not_it_ran(sandbox):
    calls = [Shell("cat .git/HEAD"), Call("Bash", {"cmd": "ls"}), Shell("touch ../forbidden")]
    calls += [Call("Unknown", {"number": number}) for number in range(10)]
    sandbox.model.script = lambda asked: [*calls, Say("Oh.")][asked.results]
    done = claude(sandbox, "--max-iterations", "4")
    assert sandbox.model.billed == 5
    assert "4 steps" in done.stderr


def test_a_background_tasks_notice_is_no_new_prompt(sandbox):
    task = Call("Bash", {"command": "cat nope", "run_in_background": True})
    sandbox.model.script = lambda asked: task if asked.number < 10 else Say("Oh.")
    claude(sandbox, "--max-iterations", "2")
    assert "<task-notification>" in sandbox.model.requests[-1].text
    assert sandbox.model.billed == 3


def test_healthy_work_ends_quietly(sandbox):
    sandbox.model.script = lambda asked: Say("Read.") if asked.results else Shell("cat .git/HEAD")
    done = claude(sandbox, "--max-iterations", "1")
    assert (done.stdout, done.stderr) == ("Read.\n", "")
    assert runs(sandbox) == {"": "complete", "1": "complete"}


def test_codex_runs_no_call_after_a_stop_and_is_told_to_end(sandbox):
    settings = sandbox.run("governor", "hook", "--print-settings", "--max-iterations", "2").stdout
    (sandbox.home / ".codex/hooks.json").write_text(settings)
    sandbox.model.script = lambda asked: (
        Shell(f"echo {asked.number} >> ran") if asked.number < 5 else Say("Oh.")
    )
    sandbox.run("codex", "exec", "--dangerously-bypass-hook-trust", "Go")  # else a person is asked
    assert (sandbox.work / "ran").read_text() == "1\n2\n"
    told = ["further tool call will be denied" in each.text for each in sandbox.model.requests]
    assert told == [False, False, False, True, True]
    assert runs(sandbox) == {"": "complete", "1": "exhausted"}


def loop_until_told(asked):
    return Say("Understood.") if "Use staging" in asked.text else Shell("cat nope")


@pytest.mark.parametrize("program", ["claude", "codex"])
def test_a_paused_loop_goes_on_with_the_message_of_an_approval(sandbox, program):
    settings = sandbox.run("governor", "hook", "--print-settings", "--pause", "2m").stdout
    (sandbox.home / ".codex/hooks.json").write_text(settings)
    sandbox.model.script = loop_until_told
    flags = {
        "claude": ["-p", "Go", "--settings", settings, "--allowedTools", "Bash"],
        "codex": ["exec", "--dangerously-bypass-hook-trust", "Go"],
    }
    agent = sandbox.start("sh", "-c", '"$@" < /dev/null', "-", program, *flags[program])
    decide(sandbox, "approve", "--message", "Use staging")
    assert agent.communicate(timeout=60)[0] == "Understood.\n"
    assert sandbox.model.billed < 10
