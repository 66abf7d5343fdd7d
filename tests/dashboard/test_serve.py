"""The dashboard inside a real `governor serve`."""

import re

import httpx

from governor import Step
from tests.dashboard.conftest import BEARER, TOKEN
from tests.support import quiet


def test_serve_shows_a_librarys_run_and_its_own_and_links_an_alert_to_it(here, store, receiver):
    quiet(store=store).run_sync(lambda run: Step(text="a", done=True), run_id="nightly")
    quiet(store=store).set_limit_sync("team", 0)
    here.environment["GOVERNOR_ADMIN_TOKEN"] = TOKEN
    flags = "--store", store, "--budget", "1", "--budget-key", "team"
    places = "--upstream", f"openai={receiver.url}", "--notify", f"json://{receiver.address}"
    server = here.start("serve", "--port", "0", *flags, *places)
    line = next(line for line in server.stderr if b"dashboard" in line).decode()
    link, address = re.search(r"((http://[^/]+)\S+)", line).groups()
    assert TOKEN not in line
    assert httpx.get(f"{address}/api/runs").status_code == 401
    assert 'href="/runs/nightly"' in httpx.get(link, follow_redirects=True).text

    question = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
    httpx.post(f"{address}/run/job/openai/v1/chat/completions", json=question)
    at_80, at_100, stop = (receiver.next().json["message"].splitlines()[1] for _ in range(3))
    assert at_80 == at_100 == f"{address}/budgets?key=team"
    assert stop == f"{address}/runs/job"
    assert "Why it stopped" in httpx.get(stop, headers=BEARER).text
    metrics = httpx.get(f"{address}/metrics", headers=BEARER).text
    assert 'governor_runs_ended_total{status="exhausted"} 1.0' in metrics
