"""Loops, limits and which run a request belongs to."""

import asyncio
from itertools import pairwise

import pytest

from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK, busy, reads
from tests.gateway.support import NUDGE, Agent, answer_to, each_format, each_way

TOOLS = {"tools": [{"name": "read_file", "input_schema": {"type": "object"}}]}


def nudges(provider):
    return [sum(NUDGE in text for text in request.said) for request in provider.requests]


@each_format
@each_way
async def test_a_loop_is_nudged_in_place_then_refused_and_logged_once(start, provider, api, stream):
    provider.says(STUCK)
    gateway, agent = await start(), Agent(provider, api, stream)
    refusal = await agent.until_refused(gateway)

    assert nudges(provider) == [0, 0, 0, 1, 2]
    for earlier, later in pairwise(provider.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    for answer in (refusal, await agent.step(gateway), await agent.step(gateway)):
        assert answer.status == (400 if api == "responses" else 402)
        assert answer.headers["x-should-retry"] == "false"
        assert answer.headers["x-governor-status"] == "halted"
        assert "5 times in steps 1-5" in answer.message
    assert [(e["status"], e["spent"]) for e in gateway.named("run_ended")] == [("halted", 0.5)]
    assert (gateway.balance.spent, gateway.balance.reserved) == (0.5, 0)


@pytest.mark.parametrize(
    ("api", "is_named"), [("messages", True), ("chat", False), ("gemini", False)]
)
async def test_replicas_draw_the_same_decisions(start, provider, durable_url, name, api, is_named):
    provider.says(STUCK)
    replicas = [await start(store=durable_url) for _ in range(3)]
    agent = Agent(provider, api, **({"x_governor_run": name} if is_named else {}))
    assert "5 times in steps 1-5" in (await agent.until_refused(*replicas)).message
    assert (await agent.step(replicas[0])).status == 402

    assert nudges(provider) == [0, 0, 0, 1, 2]
    assert provider.requests[4].messages[:7] == provider.requests[3].messages[:7]
    assert sum(len(each.named("run_ended")) for each in replicas) == 1
    (run,) = await replicas[0].governor.runs()
    assert (run.status, run.iterations, run.spent) == ("halted", 5, 0.5)


async def test_overlapping_requests_on_two_replicas_take_turns(start, stalling, durable_url, name):
    one, two = [await start(stalling.url, store=durable_url) for _ in range(2)]
    agent = Agent(None, stream=True, x_governor_run=name)
    answers = [asyncio.create_task(answer_to(agent.send(each))) for each in (one, two, one, two)]
    await stalling.has_begun.wait()
    await asyncio.sleep(0.1)
    stalling.go.set()
    assert [answer.status for answer in await asyncio.gather(*answers)] == [200] * 4
    (run,) = await one.governor.runs()
    assert (run.status, run.iterations, run.spent) == ("open", 4, 0.4)


async def test_the_store_holds_no_prompt_argument_result_or_key(start, provider, tmp_path):
    provider.says(reads("missing-xylophone"))
    gateway = await start(store=f"sqlite:///{tmp_path}/s.db", log=str(tmp_path / "log"))
    await Agent(
        provider, task="Play the xylophone", authorization="Bearer xylophone"
    ).until_refused(gateway)
    assert not any(b"xylophone" in path.read_bytes() for path in tmp_path.iterdir())


@each_format
async def test_conversations_that_open_alike_are_different_runs(start, provider, api):
    provider.says(STUCK)
    gateway, agents = await start(), [Agent(provider, api) for _ in range(4)]
    for _ in range(5):
        assert [(await agent.step(gateway)).status for agent in agents] == [200] * 4
    assert all([(await agent.step(gateway)).status > 200 for agent in agents])
    assert len(gateway.named("run_started")) == 4


async def test_a_conversation_of_text_alone_is_one_run(start, provider):
    provider.script = lambda request: Say(f" Answer to {request.said[-1]}\n")
    gateway, agent = await start(max_iterations=3), Agent(provider)
    for question in ("why", "how", "when"):
        assert (await agent.step(gateway)).status == 200
        agent.history[-1]["content"] = agent.history[-1]["content"].strip()
        agent.say(question)
    assert "limit of 3 steps" in (await agent.step(gateway)).message


@each_way
async def test_a_stored_conversation_is_found_by_its_last_response(
    start, provider, tmp_path, stream
):
    provider.says(STUCK)
    replicas = [await start(store=f"sqlite:///{tmp_path}/s.db") for _ in range(2)]
    agent = Agent(provider, "responses", stream)
    while (answer := await agent.step(replicas[len(provider.requests) % 2])).status == 200:
        agent.history = agent.history[-1:]
        agent.fields = {"previous_response_id": provider.last_reply["id"]}
    assert "5 times in steps 1-5" in answer.message
    assert nudges(provider) == [0, 0, 0, 1, 1]


async def test_the_path_names_a_run_before_our_header_and_that_before_the_clients(
    start, provider, name
):
    gateway, body = await start(), {"model": "scripted", "messages": []}
    ours, theirs = {"x_governor_run": f"{name}-ours"}, {"session_id": f"{name}-theirs"}
    for prefix, headers in [
        (f"/run/{name}%20path", ours | theirs),
        ("", ours | theirs),
        ("", theirs),
    ]:
        await answer_to(gateway.post(f"{prefix}/model/v1/chat/completions", body, **headers))
    started = [event["run_id"] for event in gateway.named("run_started")]
    assert started == [f"{name} path", f"{name}-ours", f"{name}-theirs"]


@pytest.mark.parametrize("store", ["memory", "sqlite"])
async def test_only_a_persons_new_message_lifts_a_loop_halt(start, provider, name, store, tmp_path):
    provider.says(STUCK)
    url = "memory://" if store == "memory" else f"sqlite:///{tmp_path}/s.db"
    gateway = await start(store=url, max_iterations=7)
    agent = Agent(provider, "messages", x_governor_run=name)
    await agent.until_refused(gateway)
    for text in (
        "Fix it",
        "<task-notification>done</task-notification>",
        "This session is being continued from a previous conversation that ran out of context.",
    ):
        agent.say(text)
        assert (await agent.step(gateway)).headers["x-governor-status"] == "halted"

    agent.say("Try the other folder")
    assert "limit of 7 steps" in (await agent.until_refused(gateway)).message
    assert nudges(provider)[5:] == [2, 2]
    agent.say("Please go on")
    assert (await agent.step(gateway)).headers["x-governor-status"] == "exhausted"


@pytest.mark.parametrize("store", ["memory", "sqlite"])
async def test_a_sub_agent_has_its_own_evidence_and_the_sessions_limits(
    start, provider, name, store, tmp_path
):
    provider.says(STUCK)
    url = "memory://" if store == "memory" else f"sqlite:///{tmp_path}/s.db"
    gateway, session = await start(store=url, max_iterations=9), {"x_governor_run": name}
    parent, first, second = [
        Agent(provider, "messages", **session, **({"x_claude_code_agent_id": id} if id else {}))
        for id in ("", "a", "b")
    ]
    await parent.step(gateway)
    assert (await first.until_refused(gateway)).headers["x-governor-status"] == "halted"
    assert (await parent.step(gateway)).status == 200
    for agent in (second, parent):
        assert "limit of 9 steps" in (await agent.until_refused(gateway)).message
    assert len(provider.requests) == 9


async def test_a_sub_agent_goes_on_once_its_parents_halt_is_lifted(start, provider, name):
    provider.says(STUCK)
    gateway, parent = await start(), Agent(provider, x_governor_run=name)
    child = Agent(provider, x_governor_run=name, x_claude_code_agent_id="a")
    await parent.until_refused(gateway)
    assert (await child.step(gateway)).status == 402
    parent.say("Try the other folder")
    assert [(await agent.step(gateway)).status for agent in (parent, child)] == [200, 200]


async def test_side_requests_are_charged_and_are_no_evidence(start, provider, name):
    provider.script = lambda request: STUCK if "tools" in request.body else Say("A title")
    gateway, agent = await start(), Agent(provider, x_governor_run=name)
    agent.fields = TOOLS
    for word in ("red", "green", "blue", "black", "white", "pink"):
        answer = await agent.step(gateway)
        side = await Agent(provider, task=f"Name this {word}", x_governor_run=name).step(gateway)
    assert (answer.status, side.status) == (402, 402)
    assert nudges(provider)[::2] == [0, 0, 0, 1, 2]
    assert gateway.balance.spent == 1.0


async def test_labels_choose_a_budget_and_a_missing_one_is_named(start, provider, name):
    provider.script = busy()
    gateway = await start(budgets=[{"usd": 0.25, "key": f"{name} {{customer}}"}])
    unlabelled = await Agent(provider, x_governor_labels="plan=pro").step(gateway)
    assert (unlabelled.status, "'customer'" in unlabelled.message) == (400, True)

    for customer in ("acme", "Bolt%2C Inc."):
        agent = Agent(provider, x_governor_labels=f"customer={customer}, plan=pro")
        assert (await agent.until_refused(gateway)).headers["x-governor-status"] == "exhausted"
    assert len(provider.requests) == 4
    assert [each.spent for each in await gateway.governor.balances(key=f"{name} Bolt, Inc.")] == [
        0.2
    ]
    assert not any("governor" in header.lower() for header in provider.requests[0].headers)


@pytest.mark.parametrize("settings", [{"nudges": False}, {"dry_run": True}], ids=str)
async def test_conversations_can_be_left_untouched(start, provider, settings):
    provider.says(STUCK)
    gateway, agent = await start(**settings), Agent(provider)
    statuses = [(await agent.step(gateway)).status for _ in range(6)]
    assert statuses[-1] == (200 if "dry_run" in settings else 402)
    assert not any(nudges(provider))


@pytest.mark.parametrize("store", ["memory", "sqlite"])
async def test_an_idle_run_is_closed_and_its_id_resumes_it(start, provider, name, store, tmp_path):
    provider.says(STUCK, STUCK, STUCK, STUCK, DONE)
    gateway = await start(store="memory://" if store == "memory" else f"sqlite:///{tmp_path}/s.db")
    agent = Agent(provider, x_governor_run=name)
    for _ in range(4):
        await agent.step(gateway)
    with gateway.governor.start_sync(run_id=f"{name}-other", keep_open=True):
        pass
    await gateway.sessions.close_idle(60)
    assert not gateway.named("run_ended")
    await gateway.sessions.close_idle(0)
    endings = [(e["run_id"], e["status"], e["iterations"]) for e in gateway.named("run_ended")]
    assert endings == [(name, "complete", 4)]

    assert (await agent.step(gateway)).status == 200
    assert nudges(provider)[-1] == 1
    assert gateway.named("iteration")[-1]["spent"] == 0.5


@pytest.mark.parametrize(("status", "key"), [(401, "Bearer renewed"), (402, "Bearer another")])
async def test_a_refused_key_blocks_the_run_until_it_has_another(
    start, provider, name, status, key
):
    provider.says(Say(status=status), DONE)
    gateway, agent = await start(), Agent(provider, x_governor_run=name, authorization="Bearer old")
    assert (await agent.step(gateway)).message == "scripted failure"
    assert (await agent.step(gateway)).headers["x-governor-status"] == "blocked"
    agent.headers["authorization"] = key
    assert (await agent.step(gateway)).status == 200


async def test_a_run_with_no_credit_asks_the_provider_again_later(
    start, provider, name, monkeypatch
):
    provider.says(Say(status=402), DONE)
    gateway, agent = await start(), Agent(provider, x_governor_run=name)
    assert [(await agent.step(gateway)).status for _ in range(2)] == [402, 402]
    monkeypatch.setattr("governor._gateway.session.BLOCKED_SECONDS", 0)
    assert ((await agent.step(gateway)).status, len(provider.requests)) == (200, 2)


@pytest.mark.parametrize("calls", [[], reads("a").calls])
async def test_one_shot_requests_cannot_spend_a_shared_budget_unseen(start, provider, calls):
    async def ask(model):
        agent = Agent(provider)
        agent.fields = {"model": model}
        provider.says(Say("done", calls, more={"model": model}))
        return await agent.step(gateway)

    gateway = await start()
    first, second, other = [await ask(model) for model in ("unheard-of", "unheard-of", "scripted")]
    assert (first.status, second.status, other.status) == (200, 402, 200)
    assert "no price for 'unheard-of'" in second.message


async def test_overlapping_requests_are_billed_by_their_own_labels(start, provider, name):
    provider.says(DONE)
    gateway = await start(budgets=[{"usd": 5, "key": name + " {customer}"}])
    agents = [Agent(provider, x_governor_run=name, x_governor_labels=f"customer={c}") for c in "ab"]
    await asyncio.gather(*(answer_to(agent.send(gateway)) for agent in agents))
    assert [gateway.governor.balances_sync(key=f"{name} {c}")[0].spent for c in "ab"] == [0.1, 0.1]


@pytest.mark.parametrize(
    ("api", "field"),
    [("responses", "instructions"), ("messages", "system"), ("gemini", "systemInstruction")],
)
async def test_one_input_under_new_instructions_is_no_loop(start, provider, name, api, field):
    provider.says(DONE)
    gateway = await start()
    for number in range(8):
        agent = Agent(provider, api, x_governor_run=name)
        agent.fields = {field: f"Check rule {number}"}
        assert (await agent.step(gateway)).status == 200
    assert {event["action"] for event in gateway.named("iteration")} == {"continue"}
