"""`governor approve`, `limit`, `status` and `usage`, on runs that really pause."""

import json

import pytest

from governor import Budget, MaxIterations, Step
from tests.analysis.runs import figures, governor
from tests.operating.support import pausing
from tests.support import costing, new_step, quiet, same_step, script


@pytest.fixture
def store(inline):
    url = inline.environment["GOVERNOR_STORE"] = f"sqlite:///{inline.path}/store.db"
    return url


async def test_an_approval_that_is_too_small_says_what_to_add(inline, store):
    async with pausing(store, costing(0.10), Budget(0.20)) as job:
        refused = inline.governor("approve", "job", "--usd", "0.05")
        assert refused.returncode == 1
        assert "add at least $0.10" in refused.stderr
        assert inline.governor("approve", "job", "--usd", "$0.10").stdout == "Approved job.\n"
        await job.has_paused(2)
    assert (await job_in(store)).spent == 0.30


async def test_an_approval_says_when_no_process_has_the_run(inline, store):
    async with pausing(store, script(same_step)):
        pass
    assert "when it is started again" in inline.governor("approve", "job").stdout


async def job_in(store):
    [run] = await quiet(store=store).runs()
    return run


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["approve", "done"], 1, "run done is not paused: its status is complete"),
        (["approve", "a\x1b[2J"], 1, "the store has no run a\\x1b[2J"),
        (["approve", "done", "--store", "sqlite:///typo.db"], 1, "there is no store at"),
        (["approve", "done", "--usd", "1e30"], 2, "at most"),
        (["approve", "done", "--steps", "1.5"], 2, "a whole number"),
        (["limit", "team"], 2, "either USD or --clear"),
        (["limit", "team", "5", "--clear"], 2, "either USD or --clear"),
        (["limit", "team", "lots"], 2, "zero or more"),
        (["limit", "team", "5"], 0, "renewed per day"),
        (["limit", "taem", "5", "--per", "day"], 0, "no run has used the budget taem"),
        (["demo", "--port", "1"], 2, "without --serve"),
    ],
)
def test_a_slip_is_named(inline, store, arguments, exit_code, message):
    team = quiet(Budget(1, key="team", per="day"), store=store)
    team.run_sync(lambda run: new_step(cost=0.1, done=True), run_id="done")
    result = inline.governor(*arguments)
    assert result.returncode == exit_code
    assert message in result.stderr
    assert not (inline.path / "typo.db").exists()


async def test_a_raised_limit_frees_a_paused_run_and_can_be_cleared(inline, store):
    async with pausing(store, costing(0.10), Budget(0.20, key="team", per="day")) as job:
        said = inline.governor("limit", "team", "0.40", "--per", "day").stdout
        assert said == "The limit of team is now $0.40 per day.\n"
        await job.has_paused(2)
        assert len(job.events.named("budget_low")) == 1
        assert "$0.40 of $0.40 (stored limit)" in inline.governor("status").stdout
    inline.governor("limit", "team", "--clear", "--per", "day")
    assert "$0.40 of $0.20" in inline.governor("status").stdout


async def test_status_lists_a_paused_run_however_old_and_admits_an_unknown_cost(inline, store):
    async with pausing(store, script(new_step), MaxIterations(2), run_id="night job"):
        for _ in range(3):
            await quiet(store=store).run(script(new_step(cost=0.1, done=True)))
        _, first, second, hint = inline.governor("status", "--limit", "1").stdout.splitlines()
        document = json.loads(inline.governor("status", "--json").stdout)
    assert first.split()[:5] == ["night", "job", "paused", "2", "unknown"]
    assert "reached the limit of 2 steps" in first
    assert "$0.10" in second
    assert "governor approve 'night job'" in hint
    assert (len(document["runs"]), document["runs"][0]["cost_unknown"]) == (4, True)


async def test_usage_counts_only_approved_loop_halts_as_false_alarms(store, tmp_path):
    log, operator = tmp_path / "log.jsonl", quiet(store=store)
    for customer, step, limit in ("acme", same_step, 50), ("globex", new_step, 1):
        settings = {"log": log, "run_id": customer, "labels": {"customer": customer}}
        async with pausing(store, script(step), MaxIterations(limit), **settings) as job:
            await operator.approve(customer, steps=1)
            await job.has_paused(2)
    result = figures("usage", log, "--by", "customer")
    assert (result["pauses"], result["approvals"], result["false_alarms"]) == (4, 2, 1)
    groups = [(each["value"], each["usd"], each["false_alarms"]) for each in result["groups"]]
    assert groups == [("acme", None, 1), ("globex", None, 0)]
    assert "4, 2 approved, 1 false alarm" in governor("usage", log).stdout


def test_usage_by_label_counts_a_child_with_its_parent_and_adds_up(tmp_path):
    logged = quiet(log=(log := tmp_path / "log.jsonl"))

    def delegate(run):
        logged.run_sync(lambda run: Step(text="a", cost=0.25, done=True))
        return Step(text="b", cost=0.5, done=True)

    logged.run_sync(delegate, labels={"customer": 7})
    logged.run_sync(lambda run: Step(text="c", cost=1, done=True))
    result = figures("usage", log, "--by", "customer")
    groups = [(each["value"], each["runs"], each["usd"]) for each in result["groups"]]
    assert (groups, result["usd"]) == ([(None, 1, 1), ("7", 2, 0.75)], 1.75)
    assert "No run in the log has the label team" in governor("usage", log, "--by", "team").stdout
