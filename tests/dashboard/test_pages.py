import re
from html import unescape

import pytest
from yarl import URL

from governor import Budget, Deadline, MaxIterations, Step, ToolCall, stop_when
from governor._display.links import run_path
from tests.cli.test_pages import Page
from tests.dashboard.conftest import HOSTILE, press, read
from tests.operating.support import pausing
from tests.support import costing, new_step, quiet, same_step, script


async def finish(store, run_id, *conditions, **labels):
    step = script(new_step(cost=0.1, done=True))
    await quiet(*conditions, store=store).run(step, run_id=run_id, labels=labels)


def names_in(page):
    return [unescape(name) for name in re.findall(r'class="name"[^>]*>([^<]*)', page)]


def address(page, text):
    return URL(unescape(re.search(rf'href="([^"]*)">{text}', page)[1]), encoded=True)


async def test_empty_pages_say_what_to_do(person):
    assert "governor demo --serve" in await read(person, "/")
    assert "--budget-key" in await read(person, "/budgets")
    missing = await person.get("/runs/gone")
    assert missing.status == 404
    assert "may be in another store" in await missing.text()


@pytest.mark.parametrize("store", ["redis://:zq7@127.0.0.1:1"])
async def test_a_store_that_is_down_is_said_to_be(program):
    page, data = await program.get("/"), await program.get("/api/runs")
    assert (page.status, data.status) == (503, 503)
    assert "The store is not answering" in await page.text()
    assert "zq7" not in await page.text() + await data.text()
    assert "governor_store_up 0.0" in await read(program, "/metrics")


async def test_a_paused_run_comes_first_and_the_rest_in_pages(person, store, monkeypatch):
    monkeypatch.setattr("governor._dashboard.pages._ROWS", 2)
    async with pausing(store, script(same_step), labels={"plan": "pro"}):
        for name, plan in zip("abc", ("pro", "free", "pro"), strict=True):
            await finish(store, name, plan=plan)
        first = await read(person, "/")
        assert names_in(first) == ["job", "c", "b"]
        assert "spent unknown" in first
        assert names_in(await read(person, address(first, "Older runs"))) == ["a", "job"]
        assert names_in(await read(person, "/?status=&find=plan+%3D+free")) == ["b"]
        assert names_in(await read(person, "/?status=complete&label=plan%3Dpro")) == ["c", "a"]
        assert "No run matches" in await read(person, "/?status=failed")
        assert (await person.get("/?find=job")).url.path == "/runs/job"


@pytest.mark.parametrize(
    ("limit", "button"),
    [
        (Budget(0.40), "Approve $0.20 more"),
        (MaxIterations(4), "Approve 2 steps more"),
        (Deadline(1e-6), "Approve 60 s more"),
        (Budget(0.40, key="team", per="day"), "Raise team to $0.75 per day"),
    ],
)
async def test_one_tap_is_enough_for_any_limit(person, store, limit, button):
    async def step(run):
        return new_step(cost=0.1, done=run.iterations == 5)

    async with pausing(store, step, limit) as job:
        assert (await press(person, await read(person, "/"), button)).status == 200
        assert (await job.outcome).status == "complete"


async def test_a_refused_approval_keeps_what_was_typed_and_a_late_one_is_told(person, store):
    async with pausing(store, costing(0.1), Budget(0.2)) as job:
        page = await read(person, "/runs/job")
        assert "budget $0.20" in page
        refused = await press(person, page, "Message to", usd="0.01", message="one\n<two>")
        assert refused.status == 409
        assert "add at least $0.10" in await refused.text()
        assert ">one\n&lt;two&gt;</textarea>" in await refused.text()
        assert (await press(person, page, "Message to", usd="lots")).status == 400

        await press(person, page, "Message to", message="Go on")
        await job.has_paused(2)
        late = await press(person, page, "Message to")
        assert "paused again" in await late.text()
    assert job.nudges == [None, None, "Go on"]
    assert [event["by"] for event in job.events.named("approved")] == ["dashboard, from 127.0.0.1"]


async def test_a_descendant_of_a_paused_run_leads_to_it(person, program, store):
    def delegate(run_id, step):
        return lambda run: quiet(store=store).run(step, run_id=run_id)

    async with pausing(store, delegate("child", delegate("leaf", costing(0.1))), Budget(0.2)):
        assert "waits for job" in await read(person, "/")
        assert 'It waits for <a href="/runs/job">' in await read(person, "/runs/leaf")
        refused = await (await program.post("/api/runs/leaf/approve")).json()
    assert refused == {"error": "run leaf waits for run job; approve that one"}


async def test_an_ended_run_shows_its_tools_errors_and_leads_to_its_budget(person, store):
    calls = [
        ToolCall(name="test", result="zq7", error=is_error) for is_error in (True, "zq7", False)
    ]
    governor = quiet(Budget(0.1, key="team"), store=store)
    await governor.run(script(Step(calls=calls, cost=0.1)), run_id="job")
    page = await read(person, "/runs/job")
    assert "2 errors" in page
    assert re.search('<rect [^>]*class="error"', page)
    assert "zq7" not in page
    assert names_in(await read(person, address(page, "Change this budget"))) == ["team"]


async def test_a_limit_is_set_and_cleared(person, store, monkeypatch):
    monkeypatch.setattr("governor._dashboard.pages._ROWS", 2)
    for key in "abc":
        await finish(store, key, Budget(1, key=key, per="month"))
    first = await read(person, "/budgets")
    last = await read(person, address(first, "More budgets"))
    assert (names_in(first), names_in(last)) == (["a", "b"], ["c"])
    raised = await (await press(person, last, "New limit", usd="$7")).text()
    assert "<b>$0.10</b> of $7.00" in raised
    assert (await press(person, last, "New limit", usd="-1")).status == 400
    assert "<b>$0.10</b> of $1.00" in await (await press(person, raised, "Use the", clear=1)).text()


@pytest.mark.parametrize("name", [HOSTILE, ".", "..", "~.", "runs", "a b+c/kill"])
async def test_any_text_stays_text_and_any_id_has_a_page(person, store, tmp_path, name):
    step = script(Step(calls=[ToolCall(name=HOSTILE)], cost=0.1))
    conditions = stop_when(lambda run, step: True, reason=HOSTILE), Budget(1, key=name)
    async with pausing(store, step, *conditions, run_id=name, labels={HOSTILE: HOSTILE}) as job:
        pages = [await read(person, path) for path in ("/", "/budgets", "/?status=paused")]
        pages.append(await read(person, URL(run_path(name), encoded=True)))
        pages.append(await read(person, URL(run_path(f"{HOSTILE}gone"), encoded=True)))
        for source in pages:
            (tmp_path / "page.html").write_text(source, encoding="utf-8")
            elements = Page(tmp_path / "page.html").elements
            loaded = [each.get("src") for tag, each in elements if tag in ("script", "img")]
            assert loaded == ["/static/icon.svg", "/static/live.js"]
            assert not re.search("[\u202e\x1b]", source)
        assert "<script>alert(1)</script>" in unescape(pages[3])
        assert "Why it is paused" in pages[3]
        await press(person, pages[1], "New limit", usd="3")
        await press(person, pages[0], "Kill")
        assert (await job.outcome).status == "killed"
    assert [each.usd_limit for each in await quiet(store=store).balances()] == [3]
