import subprocess
import sys
from pathlib import Path

import pytest

from tests.chat_model import calling, chat_model

EXAMPLES = Path(__file__).parent.parent / "examples"
FIXED = "def mean(values):\n    return sum(values) / len(values)\n"


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("decorate_a_loop.py", ["nudge: ", "answer: Within 30 days."]),
        ("custom_policy.py", ["halted after 9 steps", "and over $1 is spent"]),
        ("forced_loop.py", [": nudge", "halted after", "signature"]),
    ],
)
def test_example(name, expected):
    process = run_example(name)
    assert process.returncode == 0, process.stderr
    assert [text for text in expected if text not in process.stdout] == []


def run_agent(*replies):
    with chat_model(*replies) as (url, requests):
        return run_example("tool_agent.py", "--url", url, "--model", "scripted"), requests


def test_the_agent_is_complete_only_once_its_test_passes():
    done = {"content": "Done."}
    process, requests = run_agent(
        calling("read_file", path="../outside"),
        done,
        429,
        calling("write_file", path="stats.py", text=FIXED),
        calling("run_test"),
        done,
    )
    assert (process.returncode, process.stdout[:35]) == (0, "complete after 6 steps and $0.0100:")
    said = [message["content"] or "" for message in requests[-1]["messages"]]
    for text in ("outside the workspace", "its check does not pass", "The test passed."):
        assert any(text in content for content in said)


@pytest.mark.parametrize(("reply", "code"), [(calling("run_test"), 3), (401, 6)])
def test_the_agent_is_stopped(reply, code):
    process, requests = run_agent(reply)
    assert (process.returncode, len(requests) <= 10) == (code, True)
