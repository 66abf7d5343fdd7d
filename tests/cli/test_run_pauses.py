"""`governor run --pause`, decided from another process."""

import signal

import pytest

from tests.cli.live import eventually

AGENT = 'echo "step $GOVERNOR_ITERATION $GOVERNOR_NUDGE" | tee -a steps; sleep "${NAP:-0}"'


def paused(here, *limits):
    flags = "--run-id", "r", "--pause", "1m", "--marker", "Finish", *limits
    process = here.start("run", *flags, "--", "sh", "-c", AGENT)
    assert eventually(lambda: '"paused"' in here.governor("status", "--json").stdout)
    return process


def test_an_approval_adds_steps_and_its_message_reaches_the_command(inline):
    process = paused(inline, "--max-iterations", "1")
    assert inline.governor("approve", "r", "--steps", "5", "--message", "Finish").returncode == 0
    assert process.wait(30) == 0
    assert inline.read("steps") == "step 1 \nstep 2 Finish\n"
    assert b"`governor approve r`" in process.stderr.read()


def test_a_deadline_ends_the_command_and_an_approval_starts_it_again(inline):
    inline.environment["NAP"] = "1"
    process = paused(inline, "--deadline", "500ms")
    assert inline.governor("approve", "r", "--seconds", "1m", "--message", "Finish").returncode == 0
    assert process.wait(30) == 0
    assert inline.read("steps").endswith("step 2 Finish\n")


def test_a_kill_ends_the_pause(inline):
    process = paused(inline, "--max-iterations", "1")
    inline.governor("kill", "r")
    assert process.wait(30) == 7


@pytest.mark.parametrize("is_approved_meanwhile", [False, True])
def test_a_restart_is_no_approval(inline, is_approved_meanwhile):
    process = paused(inline, "--max-iterations", "1")
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    approval = "approve", "r", "--steps", "1", "--message", "Finish"
    if is_approved_meanwhile:
        assert inline.governor(*approval).returncode == 0
    process = inline.start(*process.args[1:])
    if not is_approved_meanwhile:
        assert any(b"paused" in line for line in process.stderr)
        assert inline.read("steps") == "step 1 \n"
        assert inline.governor(*approval).returncode == 0
    assert process.wait(30) == 0
    assert inline.read("steps") == "step 1 \nstep 2 Finish\n"
