import json

import pytest

from tests.programs.model import Say, Shell

LOOK_AROUND = """
import json, os, socket
print(json.dumps([[name for _, name in socket.if_nameindex()], dict(os.environ)]))
"""


def test_a_program_has_only_loopback_and_none_of_our_environment(sandbox, monkeypatch):
    monkeypatch.setenv("OUTSIDE", "1")
    interfaces, environment = json.loads(sandbox.run("python", "-c", LOOK_AROUND).stdout)
    assert interfaces == ["lo"]
    assert environment == sandbox.environment


@pytest.mark.parametrize(
    "command", [["claude", "-p", "Go", "--allowedTools", "Bash"], ["codex", "exec", "Go"]], ids=str
)
def test_a_program_does_what_the_script_says(sandbox, command):
    sandbox.model.script = lambda asked: Say("Made.") if asked.results else Shell("echo hi > made")
    done = sandbox.run(*command)
    assert (done.returncode, done.stdout.strip()) == (0, "Made."), done.stderr
    assert (sandbox.work / "made").read_text() == "hi\n"
    assert sandbox.model.billed == 2
