import asyncio
import json
import runpy
from pathlib import Path

import httpx
import pytest

from tests.analysis.runs import figures
from tests.test_examples import EXAMPLES

pytest.importorskip("fastapi")


@pytest.fixture
async def service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transport = httpx.ASGITransport(runpy.run_path(EXAMPLES / "customer_service.py")["app"])
    async with httpx.AsyncClient(transport=transport, base_url="http://test/customers") as client:
        yield client


def ask(service, customer, job):
    return service.post(f"/{customer}/jobs/{job}", params={"question": "why"})


async def test_a_customer_is_held_to_its_plan_until_its_limit_is_raised(service):
    replies = await asyncio.gather(*(ask(service, "acme", job) for job in range(3)))
    assert sum(reply.text.count("of the answer") for reply in replies) == 10
    refused = await ask(service, "acme", 3)
    assert refused.status_code == 402
    assert "$0.50 of the budget of $0.50 per day" in refused.json()["detail"]
    assert "The final text" in (await ask(service, "globex", 1)).text

    await service.put("/acme/limit", params={"usd": 1})
    assert "The final text" in (await ask(service, "acme", 3)).text
    account = (await service.get("/acme")).json()
    assert [(day["spent"], day["usd_limit"]) for day in account["days"]] == [(0.70, 1)]
    assert sorted(job["id"] for job in account["jobs"]) == [f"acme/{job}" for job in range(4)]
    groups = figures("usage", "customers.jsonl", "--by", "customer")["groups"]
    assert [(each["value"], each["usd"]) for each in groups] == [("acme", 0.7), ("globex", 0.2)]
    events = map(json.loads, Path("customers.jsonl").read_text().splitlines())
    warned = {event["run_id"] for event in events if event["event"] == "budget_low"}
    assert warned
    assert warned <= {job["id"] for job in account["jobs"]}  # asking is no run


async def test_a_job_is_killed_in_flight(service):
    job = asyncio.ensure_future(ask(service, "globex", 7))
    while not (await service.get("/globex")).json()["jobs"]:
        await asyncio.sleep(0.001)
    assert (await service.delete("/globex/jobs/7")).json() == {"known": True}
    assert (await job).text.endswith("Stopped: the run was killed\n")
