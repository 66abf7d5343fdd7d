"""Decisions and alerts among real processes, on SQLite and on Redis."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from governor import Governor
from tests.operating import agents

AFTER_APPROVAL = [["approved", "ada"], ["step", 4, "Go on"], ["step", 5, None], ["complete", 0.5]]


class Agent(subprocess.Popen):
    def __init__(self, life, url):
        command = [sys.executable, "-m", agents.__name__, life.__name__, url]
        super().__init__(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2])

    def until(self, last=None):
        heard = []
        for line in self.stdout:
            heard.append(json.loads(line))
            if heard[-1][0] == last:
                break
        return heard


@pytest.fixture
def start(durable_url):
    with ExitStack() as stack:

        def start(life):
            agent = stack.enter_context(Agent(life, durable_url))
            stack.callback(agent.kill)
            return agent

        yield start


@pytest.fixture
def paused(start):
    agent = start(agents.need_five_steps)
    assert agent.until("paused")[-2:] == [["step", 3, None], ["paused", None]]
    return agent


@pytest.fixture
def approve(inline, durable_url):
    flags = "--usd", "0.20", "--message", "Go on", "--by", "ada", "--store", durable_url
    return lambda: inline.governor("approve", "job", *flags).returncode


def test_a_run_is_approved_from_another_process(paused, approve):
    assert approve() == 0
    assert paused.until() == AFTER_APPROVAL


def test_a_restart_is_no_approval_and_pays_for_nothing(paused, start, approve, durable_url):
    paused.kill()
    again = start(agents.need_five_steps)
    assert again.until("run_started") == [["run_started", None]]
    [run] = Governor(store=durable_url, log=False).runs_sync()
    assert (run.status, run.iterations, run.spent) == ("paused", 3, 0.30)
    assert approve() == 0
    assert again.until() == AFTER_APPROVAL


def test_an_approval_waits_for_a_process_to_take_the_run(paused, start, approve):
    paused.kill()
    assert approve() == 0
    assert start(agents.need_five_steps).until() == [["run_started", None], *AFTER_APPROVAL]


def test_among_50_processes_each_alert_is_raised_once(start):
    heard = Counter(map(tuple, start(agents.spend_in_50_processes).until()))
    assert heard == {("team", 80): 1, ("team", 100): 1, ("exhausted", None): 50}
