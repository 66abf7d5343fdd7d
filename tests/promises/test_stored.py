"""What an earlier release stored opens whole."""

import pytest

from governor import Step, load_policy, read_runs
from governor._stores.redis import RedisStore
from governor._stores.sqlite import SqliteStore
from tests.promises.stored import (
    NOTHING_EXPIRES,
    RELEASED,
    REPEAT,
    pausing,
    policy,
    restore_redis,
    restore_sqlite,
)

RELEASES = sorted(RELEASED.iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(params=["sqlite", "redis"])
def url(request, release, tmp_path, monkeypatch):
    if request.param == "sqlite":
        path = tmp_path / "store.db"
        restore_sqlite(release, path)
        url, store = f"sqlite:///{path}", SqliteStore(str(path), NOTHING_EXPIRES)
    else:
        server = request.getfixturevalue("start_redis")()
        restore_redis(release, server.client)
        url, store = server.url, RedisStore(server.url, NOTHING_EXPIRES)
    monkeypatch.setattr("governor._money.store_client._clients", {})
    monkeypatch.setattr("governor._money.store_client.open_store", lambda _: store)
    return url


def test_a_store(url):
    governor = policy(url)
    with governor.start_sync(run_id="left-open", keep_open=True) as run:
        run.record(Step(cost=0.02))
    unlabelled = [run for run in governor.runs_sync() if not run.labels]
    runs = {run.id: (run.status, run.iterations, run.spent) for run in unlabelled}
    assert runs == {
        "finished": ("complete", 1, 0.05),
        "looping": ("complete", 3, 0.16),
        "killed": ("killed", 1, 0.05),
        "left-open": ("open", 1, 0.02),
    }
    balances = [(b.spent, b.estimated, b.reserved, b.tokens) for b in governor.balances_sync()]
    assert balances == [(0.28, 0.05, 0, 70)] * 2
    assert governor.run_sync(lambda _: REPEAT, run_id="killed").status == "killed"

    resumed = governor.run_sync(lambda _: REPEAT, run_id="looping")
    afresh = governor.run_sync(lambda _: REPEAT)
    assert (resumed.status, resumed.escalations) == ("halted", 1)
    assert resumed.iterations == afresh.iterations  # so its loop evidence was kept


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_pauses_approvals_and_limits(url):
    governor = pausing(url)
    assert {run.id for run in governor.runs_sync(labels={"plan": "pro"})} == {"paused", "approved"}
    assert "paused" in {run.id for run in governor.runs_sync(status="paused")}
    assert [b.usd_limit for b in governor.balances_sync() if b.limit_is_stored] == [20]

    def step(run):
        return Step(value=run.nudge or run.steps_left, done=True)

    assert governor.run_sync(step, run_id="approved").value == "It is in the vault"
    governor.approve_sync("paused", steps=3)
    assert governor.run_sync(step, run_id="paused").value == 3


def test_a_log(release):
    runs = read_runs(release / "log.jsonl")
    assert [(run.id, run.ended, [step.cost for step in run.steps]) for run in runs] == [
        ("finished", "complete", [0.05]),
        ("looping", "complete", [0.05] * 3),
        ("killed", "killed", [0.05]),
        ("left-open", None, []),
    ]


def test_a_policy_file(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    governor = load_policy(release / "policy.toml")
    assert {type(condition).__name__ for condition in governor.conditions} == {
        *("Budget", "Deadline", "KillSwitch", "LoopDetector", "MaxIterations"),
        *("RepeatedFailure", "Stall", "WrapUp"),
    }
    step = Step(usage={"model": "my-model", "input_tokens": 100_000})
    outcome = governor.run_sync(lambda _: step)
    assert (outcome.status, outcome.iterations, outcome.spent) == ("exhausted", 4, 1.2)
    assert {"governor.db", "governor.jsonl"} <= {path.name for path in tmp_path.iterdir()}
