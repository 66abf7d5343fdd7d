import pytest
from prometheus_client.parser import text_string_to_metric_families

from governor import Budget, Step
from tests.dashboard.conftest import read
from tests.operating.support import pausing
from tests.support import costing, new_step, quiet, script


async def get(program, path, **query):
    return await (await program.get(path, params=query)).json()


async def test_runs_and_budgets_come_in_pages(program, store):
    for name in "a_1", "b_2", "c_3":
        governor = quiet(Budget(1, key=name, per="day"), store=store)
        await governor.run(script(new_step(cost=0.1, done=True)), run_id=name, labels={"n": name})
    for kind, field, order in ("runs", "id", "cba"), ("budgets", "key", "abc"):
        first = await get(program, f"/api/{kind}", limit=2)
        rest = await get(program, f"/api/{kind}", limit=2, after=first["next"])
        assert "".join(each[field][0] for each in first[kind] + rest[kind]) == order
        assert rest["next"] is None
    [run] = (await get(program, "/api/runs", label="n=b_2", status="complete"))["runs"]
    assert (run["id"], run["spent"], run["labels"]) == ("b_2", 0.1, {"n": "b_2"})


async def test_a_run_is_read_approved_and_killed(program, store):
    async def step(run):
        await quiet(store=store).run(script(Step(text="zq7", cost=0, done=True)))
        return Step(text=f"zq7 {'abc'[run.iterations]}", cost=0.1)

    async with pausing(store, step, Budget(0.15), run_id="a/b") as job:
        run = await get(program, "/api/runs/a%2Fb")
        assert (run["status"], run["condition"], len(run["steps"])) == ("paused", "Budget", 1)
        assert run["needs"] == [{"unit": "usd", "amount": 0.05, "key": None, "per": None}]
        assert [child["parent_id"] for child in run["children"]] == ["a/b"]
        assert "zq7" not in str(run)
        assert (await program.post("/api/runs/a%2Fb/approve")).status == 409
        await program.post("/api/runs/a%2Fb/approve", json={"usd": 0.1, "by": "ada"})
        await job.has_paused(2)
        await program.post("/api/runs/a%2Fb/kill")
        assert (await job.outcome).status == "killed"
    assert job.events.named("approved")[0]["by"] == "ada"


@pytest.mark.filterwarnings("ignore:so far the budget")
async def test_a_limit_that_may_bind_no_run_gets_a_warning(program, store):
    await quiet(Budget(1, key="team", per="day"), store=store).run(script(Step(cost=1, done=True)))
    answer = await program.post("/api/budgets", json={"key": "team", "usd": 5})
    assert "renewed per day" in (await answer.json())["warning"]


async def test_two_statuses_are_refused(program):
    assert (await program.get("/api/runs?status=paused&status=running")).status == 400


async def test_a_limit_is_set_and_cleared(program):
    await program.post("/api/budgets", json={"key": "team", "usd": 0, "per": "day"})
    [budget] = (await get(program, "/api/budgets", key="team"))["budgets"]
    assert (budget["usd_limit"], budget["per"], budget["limit_is_stored"]) == (0, "day", True)
    assert "100%" in await read(program, "/budgets")
    await program.post("/api/budgets", json={"key": "team", "usd": None, "per": "day"})
    assert not any(b["limit_is_stored"] for b in (await get(program, "/api/budgets"))["budgets"])


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("runs?status=asleep", None, 400, "status must be one of"),
        ("runs?label=acme", None, 400, "customer=acme"),
        ("runs?after=nan_a", None, 400, "the page before"),
        ("runs?limit=-1", None, 400, "above zero"),
        ("runs?state=paused", None, 400, "unknown field 'state'"),
        ("budgets?after=x", None, 400, "the page before"),
        ("runs/gone/kill", "", 404, "no run gone"),
        ("runs/gone/approve", '{"dollars": 1}', 400, "unknown field 'dollars'"),
        ("budgets", "usd=1", 400, "a JSON object"),
        ("budgets", "[" * 100_000, 400, "a JSON object"),
        ("budgets", " " * 200_001, 413, "over 200,000 bytes"),
        ("budgets", '{"key": "team"}', 400, "null to clear"),
        ("budgets", '{"key": "team", "usd": " "}', 400, "null to clear"),
        ("budgets", '{"key": [], "usd": 1}', 400, "key must be text"),
        ("budgets", '{"key": "team", "usd": true}', 400, "usd must be"),
        ("budgets", '{"key": "team", "usd": 1e99}', 400, "at most"),
        ("budgets", '{"key": "team", "usd": 1, "per": "week"}', 400, "hour, day, month"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_wrong_request_is_told_why(program, store, path, body, status, message):
    reply = await program.request("GET" if body is None else "POST", f"/api/{path}", data=body)
    assert reply.status == status
    assert message in (await reply.json())["error"]
    assert await quiet(store=store).runs() == await quiet(store=store).balances() == []


async def test_metrics(program, store, dashboard):
    key = 'a "team"\\'
    async with pausing(store, costing(0.25), Budget(0.5, key=key, per="day")) as job:
        for event in job.events:
            dashboard.count(event)
        families = text_string_to_metric_families(await read(program, "/metrics"))
    samples = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    expected = {
        ("governor_store_up",): 1,
        ("governor_runs", "paused"): 1,
        ("governor_runs", "running"): 0,
        ("governor_runs", "open"): 0,
        ("governor_budget_spent_dollars", key, "day"): 0.5,
        ("governor_budget_limit_dollars", key, "day"): 0.5,
        ("governor_steps_total", "continue"): 2,
        ("governor_spent_dollars_total",): 0.5,
        ("governor_pauses_total",): 1,
        ("governor_budget_alerts_total", "100"): 1,
    }
    assert {name: samples.get(name) for name in expected} == expected
