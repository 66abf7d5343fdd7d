"""Budgets, runs and kills shared through SQLite and Redis, by the public API."""

import asyncio
import signal
import time
from datetime import UTC, datetime

import pytest

from governor import Budget, Governor, LoopDetector, Step, ToolCall
from tests.stores import workers
from tests.stores.workers import one_step, spend, team


async def test_50_tasks_share_a_dollar(durable_url):
    assert await spend(team(durable_url), 50) == (20, ["exhausted"])


async def test_4_processes_of_12_tasks_share_a_dollar(durable_url, start_worker):
    *four, latecomer = (start_worker(workers.spend_in_12_tasks, durable_url) for _ in range(5))
    reports = [worker.hear() for worker in [worker.go() for worker in four]]
    assert sum(steps for steps, _ in reports) == 20
    assert [endings for _, endings in reports] == [["exhausted"]] * 4
    assert latecomer.go().hear() == [0, ["exhausted"]]
    (balance,) = await team(durable_url).balances()
    assert (balance.spent, balance.estimated, balance.reserved) == (1.00, 0, 0)


@pytest.mark.parametrize("reserve", [None, 0.50])
async def test_a_child_runs_inside_its_parents_hold_and_counts_once(durable_url, reserve):
    async def delegate(run):
        children = await asyncio.gather(*(team(durable_url).run(one_step) for _ in range(3)))
        assert [child.status for child in children] == ["complete"] * 3
        return Step(cost=0.10, done=True)

    governor = team(durable_url, reserve=reserve)
    outcome = await asyncio.wait_for(governor.run(delegate, run_id="parent"), 10)
    assert (outcome.status, outcome.spent) == ("complete", 0.25)
    assert [balance.spent for balance in await governor.balances()] == [0.25]
    listed = [(run.parent_id, run.spent) for run in await governor.runs()]
    assert listed == [(None, 0.25)] + [("parent", 0.05)] * 3


async def test_a_kill_ends_a_hung_step_of_another_process_for_good(durable_url, start_worker):
    worker = start_worker(workers.hang_in_second_step, durable_url).go()
    assert worker.hear() == "hanging"
    governor = team(durable_url)
    assert await governor.kill("job")
    assert worker.hear() == "killed"
    again = await governor.run(one_step, run_id="job")
    assert (again.status, again.value) == ("killed", None)


async def test_a_worker_killed_in_mid_step_is_charged_and_others_go_on(durable_url, start_worker):
    worker = start_worker(workers.hang_in_second_step, durable_url).go()
    assert worker.hear() == "hanging"
    worker.kill()
    governor = team(durable_url)
    assert await spend(governor, 5) == (18, ["exhausted"])
    (balance,) = await governor.balances()
    assert (balance.spent, balance.estimated, balance.reserved) == (1.00, 0.05, 0)
    (job,) = (run for run in await governor.runs() if run.id == "job")
    assert (job.status, job.iterations, job.spent) == ("abandoned", 2, 0.10)
    resumed = await Governor(store=durable_url, log=False).run(one_step, run_id="job")
    assert (resumed.status, resumed.iterations, resumed.spent) == ("complete", 3, 0.15)


async def test_a_worker_that_has_lost_its_run_stops_at_its_next_step(durable_url, start_worker):
    worker = start_worker(workers.wait_in_each_step, durable_url).go()
    assert worker.hear() == "stepping"
    worker.send_signal(signal.SIGSTOP)
    async with team(durable_url, reserve=0.05).start(run_id="job") as run:
        worker.send_signal(signal.SIGCONT)
        status, reason = worker.go().hear()
        await run.record(Step(cost=0.05, done=True))
    assert status == "failed"
    assert "another process" in reason
    (job,) = await team(durable_url).runs()
    assert (job.status, job.iterations, job.spent) == ("complete", 2, 0.10)


async def test_hooks_in_separate_processes_share_one_admission(durable_url, start_worker):
    governor = team(durable_url)
    start_worker(workers.hook, durable_url, "before").go().hear()
    assert [(it.spent, it.reserved) for it in await governor.balances()] == [(0, 0.10)]
    assert start_worker(workers.hook, durable_url, "after").go().hear() == 1
    assert [(it.spent, it.reserved) for it in await governor.balances()] == [(0.05, 0)]
    assert [(run.status, run.iterations) for run in await governor.runs()] == [("open", 1)]


async def test_loop_evidence_is_resumed_though_no_text_is_stored(durable_url, tmp_path, request):
    governor = Governor(LoopDetector(), store=durable_url, log=False)
    call = ToolCall(name="shell", arguments={"command": "SECRET argument"}, result="SECRET result")
    actions = []
    while "halt" not in actions and len(actions) < 30:
        async with governor.start(task="SECRET task", run_id="job", keep_open=True) as run:
            actions.append((await run.record(Step(text="SECRET text", calls=[call]))).action)
    assert "nudge" in actions
    assert actions[-1] == "halt"
    if durable_url.startswith("redis"):
        stored = str(request.getfixturevalue("redis_server").client.hgetall("governor:run:job"))
    else:
        stored = "".join(path.read_text("latin-1") for path in tmp_path.iterdir())
    assert "halted" in stored
    assert "SECRET" not in stored


async def test_a_step_that_crosses_midnight_is_charged_where_it_was_held(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/store.db"
    midnight = datetime(2999, 1, 1, tzinfo=UTC).timestamp()
    now = midnight - 1
    monkeypatch.setattr(time, "time", lambda: now)

    async def step(run):
        nonlocal now
        now = midnight + 1
        return Step(cost=0.50)

    governor = Governor(Budget(1.00, key="team", per="day"), store=url, log=False)
    outcome = await governor.run(step)
    assert (outcome.status, outcome.iterations) == ("exhausted", 3)
    assert [(it.period, it.spent, it.reserved) for it in await governor.balances()] == [
        ("2998-12-31", 0.50, 0),
        ("2999-01-01", 1.00, 0),
    ]


async def test_periods_follow_the_clock_of_redis_and_not_the_workers(redis_server, monkeypatch):
    def this_month():
        return datetime.fromtimestamp(redis_server.client.time()[0], UTC).strftime("%Y-%m")

    before = this_month()
    monkeypatch.setattr(time, "time", datetime(2999, 1, 1, tzinfo=UTC).timestamp)
    governor = Governor(Budget(1.00, key="team", per="month"), store=redis_server.url, log=False)
    await governor.run(lambda _: Step(cost=0.50, done=True))
    (balance,) = await governor.balances()
    assert balance.period in (before, this_month())
