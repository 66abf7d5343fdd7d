"""The processes and pipes of `governor run`."""

import json
import signal
import subprocess
import sys

import pytest

from tests.cli.live import STORE, eventually, is_alive

FAMILY = "sh -c 'sleep 300 & echo $! > grandchild; wait' & wait"


@pytest.fixture
def bystander():
    """A process in the same group as `governor` itself."""
    with subprocess.Popen(["sleep", "300"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("how", "exit_code"),
    [("deadline", 4), ("file", 7), ("store", 7), ("SIGINT", 130), ("SIGTERM", 130)],
)
def test_a_stop_ends_the_whole_group_and_nothing_else(here, bystander, how, exit_code):
    deadline = "2s" if how == "deadline" else "1m"
    flags = "--deadline", deadline, "--kill-file", "STOP", "--store", STORE, "--run-id", "r"
    process = here.start("run", *flags, "--log", "log.jsonl", "--", "sh", "-c", FAMILY)
    grandchild = here.pid_in("grandchild")
    if how == "file":
        (here.path / "STOP").touch()
    elif how == "store":
        assert here.governor("kill", "r", "--store", STORE).returncode == 0
    elif how != "deadline":
        process.send_signal(signal.Signals[how])

    assert process.wait(30) == exit_code
    assert b"Traceback" not in process.stderr.read()
    assert not is_alive(grandchild)
    assert bystander.poll() is None
    assert json.loads(here.read("log.jsonl").splitlines()[-1])["event"] == "run_ended"


def test_a_group_that_ignores_sigterm_is_killed_despite_a_second_ctrl_c(here):
    process = here.start("run", "--", "sh", "-c", f"trap '' TERM; {FAMILY}")
    grandchild = here.pid_in("grandchild")
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert eventually(lambda: not is_alive(grandchild))


def test_a_child_that_outlives_the_command_has_time_to_clear_up(here):
    child = "trap 'sleep 0.2; touch tidy; exit' TERM; touch ready; sleep 300 & wait"
    script = f"({child}) > /dev/null 2>&1 & until test -e ready; do sleep 0.02; done"
    assert here.run("--max-iterations", "1", script=script).returncode == 4
    assert (here.path / "tidy").exists()


def test_a_stop_ends_the_first_try_of_the_check(here):
    process = here.start("run", "--kill-file", "STOP", "--until", FAMILY, "--", "touch", "ran")
    grandchild = here.pid_in("grandchild")
    (here.path / "STOP").touch()
    assert process.wait(30) == 7
    assert not is_alive(grandchild)
    assert not (here.path / "ran").exists()


def test_a_kill_file_that_is_there_already_starts_nothing(here):
    (here.path / "STOP").touch()
    assert here.run("--kill-file", "STOP", "--until", "touch a", script="touch b").returncode == 7
    assert [file.name for file in here.path.iterdir()] == ["STOP"]


def test_a_step_that_overruns_is_ended_and_fails(here):
    result = here.run("--step-deadline", "300ms", "--max-failures", "2", script="exec sleep 300")
    assert result.returncode == 5
    assert "longer than 0.3 s" in result.stderr


def test_a_background_child_holds_up_nothing_and_lives_until_the_check_has_run(here):
    result = here.run("--until", "kill -0 $(cat server)", script="sleep 300 & echo $! > server")
    assert result.returncode == 0
    assert not is_alive(here.pid_in("server"))


def test_after_a_crash_the_agent_is_ended_and_the_run_resumes(here):
    flags = "--store", STORE, "--run-id", "r", "--max-iterations", "5"
    script = (
        f"echo $GOVERNOR_ITERATION >> count; if test $GOVERNOR_ITERATION = 3; then {FAMILY}; fi"
    )
    process = here.start("run", *flags, "--", "sh", "-c", script)
    grandchild = here.pid_in("grandchild")
    process.kill()
    assert eventually(lambda: not is_alive(grandchild))

    result = here.run(*flags, script="echo $GOVERNOR_ITERATION >> count")
    assert result.returncode == 4
    assert "resumed" in result.stderr
    assert here.read("count").split() == ["1", "2", "3", "4", "5"]


def test_output_is_live_even_without_a_newline_and_an_idle_input_holds_up_nothing(here):
    script = "printf early; until test -e go; do sleep 0.02; done; echo ' DONE'"
    process = here.start("run", "--marker", "DONE", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.read(5) == b"early"
    (here.path / "go").touch()
    assert process.wait(30) == 0


def test_huge_and_binary_output_passes_through_unchanged(here):
    agent = "import sys; sys.stdout.buffer.write(bytes(range(256)) * 40_000 + b'\\nDONE')"
    process = here.start("run", "--marker", "DONE", "--", sys.executable, "-c", agent)
    assert process.communicate()[0] == bytes(range(256)) * 40_000 + b"\nDONE"
    assert process.returncode == 0


def test_a_reader_that_stops_reading_does_not_hold_up_the_deadline(here):
    assert here.start("run", "--deadline", "500ms", "--", "yes").wait(30) == 4


def test_a_closed_output_ends_the_run(here):
    process = here.start("run", "--", "yes")
    process.stdout.close()
    assert process.wait(30) == 5
    assert b"Traceback" not in process.stderr.read()


def test_every_iteration_gets_the_whole_prompt_whether_or_not_it_reads_it(here):
    script = "if test $GOVERNOR_ITERATION != 2; then wc -c >> sizes; fi"
    result = here.run("--max-iterations", "3", script=script, stdin=b"\xff" * 1_000_000)
    assert (result.returncode, here.read("sizes").split()) == (4, ["1000000"] * 2)


def test_an_endless_prompt_is_refused(here):
    with open("/dev/zero", "rb") as endless:
        process = here.start("run", "--", "wc", "-c", stdin=endless)
    assert process.wait(30) == 5
    assert b"longer than 16,000,000 bytes" in process.stderr.read()
