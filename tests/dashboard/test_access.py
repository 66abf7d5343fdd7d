import re

import pytest

from governor import Budget, MaxIterations
from governor._dashboard.access import Access
from tests.dashboard.conftest import TOKEN, press, read
from tests.operating.support import pausing
from tests.support import costing, quiet


@pytest.fixture
async def untouched(store):
    """A paused run and its budget, which must be as they were when the test ends."""
    async with pausing(store, costing(0.1), MaxIterations(1), Budget(5, key="zq8"), run_id="zq9"):
        yield
        [run], [balance] = await quiet(store=store).runs(), await quiet(store=store).balances()
        assert (run.status, run.iterations, balance.usd_limit) == ("paused", 1, 5)


def guarded_routes(client):
    for route in client.app.router.routes():
        path = route.resource.canonical.replace("{id}", "zq9")
        if not path.startswith("/static/"):
            yield route.method, path


@pytest.mark.usefixtures("untouched")
@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"])
async def test_without_the_token_no_route_reads_or_changes_anything(stranger, header):
    routes, sent = list(guarded_routes(stranger)), {"key": "zq8", "usd": 9, "steps": 9}
    assert len(routes) > 15
    for method, path in routes:
        body = {"json" if "api" in path else "data": sent} if method == "POST" else {}
        reply = await stranger.request(
            method, f"{path}?token=wrong", headers={"authorization": header}, **body
        )
        assert reply.status == 401, path
        assert not re.search("zq8|paused|form_key", await reply.text())


@pytest.mark.usefixtures("untouched")
async def test_a_cookie_alone_changes_nothing(person):
    key = re.search(r'name="form_key" value="(\w+)"', await read(person, "/"))[1]
    sent = {"key": "zq8", "usd": 9, "steps": 9}
    for path in ("/runs/zq9/approve", "/runs/zq9/kill", "/budgets"):
        assert (await person.post(path, data=sent)).status == 403
        elsewhere = {"sec-fetch-site": "same-site"}
        keyed = await person.post(path, data=sent | {"form_key": key}, headers=elsewhere)
        assert keyed.status == 403
        assert (await person.post(f"/api{path}", json={})).status == 401


async def test_the_link_signs_in_and_holds_no_token_that_was_set(stranger, dashboard):
    link = dashboard.link("")
    reply = await stranger.get(link)
    assert (reply.status, reply.url.path_qs) == (200, "/")
    cookie = reply.history[0].headers["set-cookie"]
    assert TOKEN not in link + cookie
    assert "HttpOnly" in cookie
    assert (await press(stranger, await reply.text(), "Sign out")).status == 401


async def test_a_session_ends_and_cannot_be_extended(person, monkeypatch):
    [cookie] = person.session.cookie_jar
    person.session.cookie_jar.clear()
    longer = {"cookie": f"{cookie.key}=9{cookie.value}"}
    assert (await person.get("/", headers=longer)).status == 401
    monkeypatch.setattr("governor._dashboard.access._SESSION_SECONDS", -1)
    reply = await person.post("/login", data={"token": TOKEN}, allow_redirects=False)
    ended = {"cookie": reply.headers["set-cookie"].partition(";")[0]}
    assert (await person.get("/", headers=ended)).status == 401


@pytest.mark.parametrize(
    ("back", "expected"),
    [("/runs/a%2Fb", "/runs/a%2Fb"), ("//localhost:1", "/"), ("/\\localhost:1", "/"), ("", "/")],
)
async def test_signing_in_leads_back_only_to_a_page_of_ours(stranger, back, expected):
    form = {"token": TOKEN, "back": back}
    reply = await stranger.post("/login", data=form, allow_redirects=False)
    assert reply.headers["location"] == expected


def test_with_no_token_set_each_server_makes_up_its_own():
    first, second = Access(""), Access(None)
    assert first.accepts(first.link_key)
    assert not first.accepts(second.link_key)
    assert not first.accepts("")
