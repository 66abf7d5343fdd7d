"""The dashboard inside a real `governor serve`."""

import re

import httpx

from governor import Step
from tests.dashboard.conftest import BEARER, TOKEN
from tests.support import quiet


def test_serve_shows_a_librarys_run_and_prints_no_token_that_was_set(here, store):
    quiet(store=store).run_sync(lambda run: Step(text="a", done=True), run_id="nightly")
    here.environment["GOVERNOR_ADMIN_TOKEN"] = TOKEN
    server = here.start("serve", "--port", "0", "--store", store)
    line = next(line for line in server.stderr if b"dashboard" in line).decode()
    link, address = re.search(r"((http://[^/]+)\S+)", line).groups()
    assert TOKEN not in line
    assert httpx.get(f"{address}/api/runs").status_code == 401
    assert httpx.get(f"{address}/api/runs", headers=BEARER).json()["runs"][0]["id"] == "nightly"
    assert 'href="/runs/nightly"' in httpx.get(link, follow_redirects=True).text
