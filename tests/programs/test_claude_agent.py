"""`GovernorHooks` with the real Claude Agent SDK, and the real Claude Code behind it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.programs.deciding import decide
from tests.programs.model import Delegate, Refuse, Say, Shell

pytest.importorskip("claude_agent_sdk")

AGENT = Path(__file__).with_name("sdk_agent.py")
REPLY_USD = 0.045


def agent(sandbox, *prompts, policy=None, model="claude-sonnet-4-5", **options):
    settings = json.dumps(policy or {"budget": 50}), json.dumps({"model": model, **options})
    done = sandbox.run("python", AGENT, *settings, *prompts, CLAUDE_CODE_MAX_RETRIES="0")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_loop_is_nudged_and_stopped(sandbox):
    sandbox.model.script = lambda asked: Shell("cat nope") if asked.number < 20 else Say("Oh.")
    ending = agent(sandbox, "Go")
    assert "in a loop" in sandbox.model.requests[-1].text
    assert sandbox.model.billed < 10
    assert ending["status"] == "halted"
    assert ending["spent"] == pytest.approx(sandbox.model.billed * REPLY_USD)


def test_each_reply_is_paid_once_through_a_clear_a_resume_and_a_fork(sandbox):
    sandbox.model.script = lambda asked: (
        Delegate("Help") if asked.number in (4, 7) else Say(f"Part {asked.number}")
    )
    first = agent(sandbox, "One", "Two", "/clear", "Three")
    resumed = agent(sandbox, "Four", resume=first["session"])
    forked = agent(sandbox, "Five", resume=first["session"], fork_session=True)
    assert sandbox.model.billed == 9
    assert [each["spent"] for each in (first, resumed, forked)] == [pytest.approx(0.135)] * 3


def test_an_unlisted_model_is_charged_as_reported_until_the_credit_is_gone(sandbox):
    replies = [Refuse(429), Shell("ls"), Say("Listed."), Refuse(402, "billing_error")]
    sandbox.model.script = lambda asked: replies[asked.number - 1]
    ending = agent(sandbox, "One", "Two", "Three", "Four", model="my-model")
    assert (ending["status"], ending["spent"], len(sandbox.model.requests)) == ("blocked", 0.12, 4)


@pytest.mark.parametrize(
    ("decision", "status"),
    [(["approve", "--message", "Use staging"], "complete"), (["kill"], "killed")],
)
def test_a_paused_loop_waits_for_a_person(sandbox, decision, status):
    sandbox.environment["GOVERNOR_STORE"] = "sqlite:///store.db"
    sandbox.model.script = lambda asked: (
        Say("Understood.") if "Use staging" in asked.text else Shell("cat nope")
    )
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(agent, sandbox, "Go", policy={"pause": "2m"})
        decide(sandbox, *decision)
        assert ending.result()["status"] == status
    assert ending.result()["spent"] == pytest.approx(sandbox.model.billed * REPLY_USD)
    assert sandbox.model.billed < 10
