import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from governor._cli.main import main
from tests.cli.live import GOVERNOR, eventually


def event(name, command="make", **fields):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "t"}
    return json.dumps({"hook_event_name": name, "session_id": "s", **call, **fields}).encode()


class Claude:
    """Sends events as Claude Code does. `send` turns flags and an event into the hook's output."""

    def __init__(self, send):
        self.send, self.flags = send, []

    def fire(self, name, *arguments, **fields):
        return json.loads(self.send(self.flags, event(name, *arguments, **fields)))

    def call(self, command="make", *, fails=False, **fields):
        """What the hook did about one tool call."""
        answer = self.fire("PreToolUse", command, **fields)
        if not answer and fails:
            answer = self.fire("PostToolUseFailure", command, error="Exit code 2", **fields)
        elif not answer:
            result = {"stdout": f"ran {command}", "stderr": ""}
            answer = self.fire("PostToolUse", command, tool_response=result, **fields)
        return self._meaning(answer)

    def batch(self, *ids):
        """What the hook did about a batch of calls that have a wrong argument."""
        call = {"tool_name": "Bash", "tool_input": {"cmd": "ls"}, "tool_response": "no command"}
        calls = [call | {"tool_use_id": id} for id in ids]
        return self._meaning(self.fire("PostToolBatch", tool_calls=calls))

    def _meaning(self, answer):
        specific = answer.get("hookSpecificOutput", {})
        assert answer.get("systemMessage") == answer.get("stopReason")
        if answer.get("continue") is False:
            assert answer["stopReason"]
            return "stop"
        return specific.get("permissionDecision") or ("nudge" if specific else "pass")

    def repeat(self, **how):
        done = []
        while len(done) < 12 and "stop" not in done:
            done.append(self.call(**how))
        return done


@pytest.fixture
def claude(inline, monkeypatch):
    """In this process, which is quicker. The state still goes through the SQLite file."""
    monkeypatch.setenv("XDG_STATE_HOME", inline.environment["XDG_STATE_HOME"])
    monkeypatch.delenv("GOVERNOR_STORE", raising=False)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)

    def send(flags, content):
        result = CliRunner().invoke(main, ["hook", *flags], input=content)
        assert result.exit_code == 0
        return result.stdout

    return Claude(send)


def test_separate_processes_nudge_deny_and_stop_a_loop(here):
    claude = Claude(lambda flags, content: here.governor("hook", stdin=content).stdout)
    done = claude.repeat(fails=True)
    assert list(dict.fromkeys(done)) == ["pass", "nudge", "deny", "stop"]
    assert (here.path / "state/governor/governor.db").exists()


def test_a_loop_of_calls_that_succeed_is_stopped_too(claude):
    assert claude.repeat()[-1] == "stop"


def test_a_reworded_description_is_the_same_call(claude):
    words = ["build", "try", "compile", "check", "retry", "see", "run", "go", "do", "test", "redo"]
    inputs = [{"command": "make", "description": word} for word in [*words, "last"]]
    assert "stop" in [claude.call(fails=True, tool_input=each) for each in inputs]


def test_varied_work_is_left_alone(claude):
    assert {claude.call(f"cat {letter * 3}.py") for letter in "abcdefghijklmnopqrst"} == {"pass"}


def test_a_stop_lasts_until_the_next_prompt_and_only_in_its_session(claude):
    first = claude.repeat(fails=True)
    answer = claude.fire("PreToolUse", "ls")
    assert answer["continue"] is False
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert claude.call(session_id="other") == "pass"
    assert claude.fire("UserPromptSubmit", prompt="Try again") == {}
    assert claude.repeat(fails=True) == first


def test_each_prompt_has_its_own_count_and_ends_the_last_ones_run(claude, here):
    claude.flags = ["--max-iterations", "2"]
    assert [claude.call(command) for command in "abc"] == ["pass", "pass", "stop"]
    for command in "de":
        claude.fire("UserPromptSubmit")
        assert claude.call(command) == "pass"
    runs = json.loads(here.governor("status", "--json").stdout)["runs"]
    assert {run["id"]: (run["status"], run["iterations"]) for run in runs} == {
        "s": ("open", 0),
        "s/1": ("exhausted", 2),
        "s/2": ("complete", 1),
        "s/3": ("open", 1),
    }


def test_a_loop_of_calls_that_never_run_is_nudged_and_stopped(claude):
    done = [claude.batch(str(number)) for number in range(12)]
    assert list(dict.fromkeys(done))[:2] == ["pass", "nudge"]
    assert done[-1] == "stop"


def test_a_batch_counts_only_the_calls_that_had_no_event(claude, here):
    claude.flags = ["--max-iterations", "3", "--log", "log.jsonl"]
    assert [claude.call(id, tool_use_id=id) for id in "ab"] == ["pass", "pass"]
    assert claude.batch("a", "b", "c") == "pass"
    assert claude.batch("d") == "stop"
    assert len(here.steps()) == 3


def test_a_tasks_notice_neither_resets_the_count_nor_lifts_a_stop(claude):
    claude.flags = ["--max-iterations", "1"]
    notice = {"prompt": "<task-notification>\n<task-id>1</task-id>"}
    assert claude.call("a") == "pass"
    assert claude.fire("UserPromptSubmit", **notice) == {}
    assert claude.call("b") == "stop"
    assert claude.fire("UserPromptSubmit", **notice)["continue"] is False


def test_the_end_of_a_session_ends_its_runs_and_it_can_be_resumed(claude, here):
    for _ in range(2):
        assert [claude.call(), claude.call(agent_id="x")] == ["pass", "pass"]
        assert claude.send([], event("SessionEnd")) == ""
    runs = json.loads(here.governor("status", "--json").stdout)["runs"]
    assert {run["id"]: run["status"] for run in runs} == dict.fromkeys(
        ["s", "s/1", "s/1/x", "s/2", "s/2/x"], "complete"
    )


def test_status_gives_no_dollars_for_a_session_or_its_prompt(claude, here):
    claude.call()
    claude.send([], event("SessionEnd"))
    listing = here.governor("status").stdout
    assert (listing.count("unknown"), listing.count("$")) == (2, 0)


def test_codex_is_denied_without_the_field_that_would_let_the_call_through(claude):
    claude.flags = ["--max-iterations", "1"]
    assert claude.call(turn_id="1") == "pass"
    answer = claude.fire("PreToolUse", "ls", turn_id="1")
    assert set(answer) == {"hookSpecificOutput", "systemMessage"}
    assert "end your turn" in answer["hookSpecificOutput"]["permissionDecisionReason"]
    assert "governor wrap" in answer["systemMessage"]


def test_subagents_that_make_the_same_call_are_no_loop(claude):
    assert {claude.call(agent_id=f"agent-{n}") for n in range(12)} == {"pass"}


def test_calls_that_a_person_interrupts_are_no_loop(claude):
    assert set(claude.repeat(fails=True, is_interrupt=True)) == {"pass"}


def test_a_dry_run_only_logs(claude, here):
    claude.flags = ["--dry-run", "--log", "log.jsonl"]
    assert claude.repeat(fails=True) == ["pass"] * 12
    assert "nudge" in [step["action"] for step in here.steps()]


def test_killing_the_session_stops_it(claude, here):
    assert claude.call() == "pass"
    assert here.governor("kill", "s").returncode == 0
    assert claude.call("ls") == "stop"


def test_paths_are_relative_to_the_project(claude, here, monkeypatch):
    (here.path / "project").mkdir()
    (here.path / "project/STOP").touch()
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(here.path / "project"))
    claude.flags = ["--kill-file", "STOP"]
    assert claude.call() == "stop"


def test_limits_that_a_hook_cannot_enforce_are_named(claude, here):
    (here.path / "policy.toml").write_text("budget = 2\nmax_iterations = 1")
    claude.flags = ["--policy", "policy.toml"]
    assert "cannot enforce the policy's budget" in claude.fire("UserPromptSubmit")["systemMessage"]
    assert [claude.call("a"), claude.call("b")] == ["pass", "stop"]


def test_other_events_get_an_empty_answer(claude):
    assert claude.fire("Stop") == {}


@pytest.mark.parametrize(
    ("flags", "content", "cause"),
    [
        ([], b"", "not JSON"),
        ([], b"\xff\x00secret", "not JSON"),
        ([], b"[1]", "not a JSON object"),
        ([], b"[" * 200_000, "nested too deeply"),
        ([], b" " * 32_000_001, "longer than 32,000,000 bytes"),
        ([], event("PreToolUse", session_id=None), "no session_id"),
        (["--max-iteration", "3"], event("PreToolUse"), "--max-iteration"),
        (["--policy", "missing.toml"], event("PreToolUse"), "missing.toml"),
        (["--store", "nonsense"], event("PreToolUse"), "not a URL"),
        (["--store", "memory://"], event("PreToolUse"), "not shared"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_reported_and_blocks_nothing(claude, flags, content, cause):
    answer = json.loads(claude.send(flags, content))
    assert list(answer) == ["systemMessage"]
    assert cause in answer["systemMessage"]
    assert "secret" not in answer["systemMessage"]


def test_an_unusable_store_is_reported_and_blocks_nothing(here):
    (here.path / "broken.db").write_text("not a database" * 100)
    here.environment["GOVERNOR_STORE"] = "sqlite:///broken.db"
    result = here.governor("hook", stdin=event("PreToolUse"))
    assert (result.returncode, list(json.loads(result.stdout))) == (0, ["systemMessage"])
    assert "broken.db" in result.stdout
    assert "not being guarded" in result.stderr


def test_parallel_hooks_lose_no_call(here):
    hooks = [here.start("hook", "--log", "log.jsonl", stdin=subprocess.PIPE) for _ in range(6)]
    for letter, hook in zip("abcdef", hooks, strict=True):
        hook.stdin.write(event("PostToolUse", f"cat {letter}", tool_response=letter))
        hook.stdin.close()
    assert [(hook.stdout.read(), hook.wait()) for hook in hooks] == [(b"{}\n", 0)] * 6
    assert [step["iteration"] for step in here.steps()] == [1, 2, 3, 4, 5, 6]


def test_the_printed_settings_hold_the_command_with_its_flags(here):
    result = here.governor("hook", "--print-settings", "--kill-file", "my stop")
    hooks = json.loads(result.stdout)["hooks"]
    assert list(hooks) == [
        *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch"),
        *("UserPromptSubmit", "SessionEnd"),
    ]
    command = hooks["PreToolUse"][0]["hooks"][0]["command"]
    assert shlex.split(command) == [GOVERNOR, "hook", "--kill-file", "my stop"]
    assert here.governor("hook", "--print-settings", "--patience", "0").returncode == 2


def test_the_hook_imports_nothing_slow(here):
    command = [sys.executable, "-X", "importtime", GOVERNOR, "hook"]
    content = event("PostToolUse", tool_response="ok")
    result = subprocess.run(command, input=content, env=here.environment, capture_output=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "sqlite3" in imported
    assert not imported & {"rich", "httpx", "structlog", "genai_prices", "tenacity", "redis"}


def held(here, name, *flags, **fields):
    """A hook that waits, once its run is paused."""
    hook = here.start("hook", *flags, stdin=subprocess.PIPE)
    hook.stdin.write(event(name, **fields))
    hook.stdin.close()
    assert eventually(lambda: '"paused"' in here.governor("status", "--json").stdout)
    return hook


def test_a_paused_call_waits_and_holds_up_no_other_agent(claude, here):
    claude.flags = ["--max-iterations", "1", "--pause", "1m"]
    assert claude.call("a") == "pass"
    hook = held(here, "PreToolUse", *claude.flags)
    assert claude.call("b", agent_id="x") == "pass"
    assert "--steps" in here.governor("approve", "s/1").stderr
    assert hook.poll() is None
    assert here.governor("approve", "s/1", "--steps", "2", "--message", "Go on").returncode == 0
    assert json.load(hook.stdout) == {
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": "Go on"}
    }
    assert claude.fire("PostToolUse", tool_response="made") == {}
    assert claude.call("c") == "pass"


@pytest.mark.parametrize("how", ["s", "s/1", "STOP"])
def test_a_kill_ends_a_pause_and_denies_the_call(claude, here, how):
    claude.flags = ["--deadline", "10ms", "--pause", "1m", "--kill-file", "STOP"]
    claude.fire("PostToolBatch", tool_calls=[])
    hook = held(here, "PreToolUse", *claude.flags)
    (here.path / how).touch() if how == "STOP" else here.governor("kill", how)
    answer = json.load(hook.stdout)
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert answer["continue"] is False
    assert "deadline" not in answer["stopReason"]


def test_a_loop_is_stopped_if_nobody_decides(claude, here):
    claude.flags = ["--pause", "200ms", "--log", "log.jsonl"]
    assert claude.repeat(fails=True)[-1] == "stop"
    assert here.read("log.jsonl").count('"paused"') == 1
    assert claude.fire("UserPromptSubmit", prompt="Try again") == {}
    assert claude.call() == "pass"
