"""What holds for each adapter that sees the model, with the real library and a scripted model."""

import asyncio
import threading
import time
from itertools import pairwise

import pytest

from governor import Budget, Governor, MaxIterations
from tests.adapters.agents import CLIENTS, FRAMEWORKS, each_of
from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK, Refuses, Watched, budget, busy, greedy, reads

in_every_form = each_of(CLIENTS | FRAMEWORKS)
in_some_forms = each_of(
    CLIENTS | FRAMEWORKS,
    only="(chat-sync|ai|langchain-sync|agents-responses)-plain|messages-async-streamed",
)


@in_every_form
async def test_a_repeated_failing_call_is_nudged_and_stopped_and_can_be_resumed(provider, build):
    provider.says(STUCK)
    watched = Watched()
    halted = await build(provider, watched.governor)("task")

    assert halted.outcome.status == "halted"
    assert halted.outcome.iterations == len(provider.requests) <= 12
    assert "no such file" not in watched.steps[-1].calls[0].result  # it was refused by then
    task, *nudges = provider.requests[-1].said
    assert task == "task"
    assert len(nudges) == halted.outcome.nudges > 0
    assert "read_file" in nudges[0]
    for earlier, later in pairwise(provider.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages

    provider.says(DONE)
    assert await halted.resume("go on") == "done"
    assert provider.requests[-1].results == halted.outcome.iterations


@in_some_forms
async def test_a_model_that_heeds_the_nudge_completes(provider, build):
    def script(request):
        if len(request.said) == 1:
            return STUCK
        return reads("notes.txt") if request.events[-1][0] == "user" else DONE

    provider.script, watched = script, Watched()
    assert await build(provider, watched.governor)("task") == "done"
    assert (watched.ending["status"], watched.ending["nudges"]) == ("complete", 1)
    nudged, last = provider.requests[-2:]
    assert last.messages[: len(nudged.messages)] == nudged.messages


@in_every_form
async def test_a_healthy_run_is_unchanged_and_parallel_calls_are_one_step(provider, build):
    def without_usage(request):
        return {k: v for k, v in request.body.items() if k != "stream_options"}

    watched, sent = Watched(budget(1)), []
    for governor in (None, watched.governor):
        provider.restart()
        provider.says(reads("a", "b"), reads("c"), DONE)
        assert await build(provider, governor)("task") == "done"
        sent.append([(without_usage(r), r.headers["User-Agent"]) for r in provider.requests])

    assert sent[0] == sent[1]
    steps = [(s.text, [(c.arguments["path"], c.result) for c in s.calls]) for s in watched.steps]
    assert steps == [
        ("", [("a", "text of a"), ("b", "text of b")]),
        ("", [("c", "text of c")]),
        ("done", []),
    ]
    assert (watched.ending["status"], watched.ending["spent"]) == ("complete", 0.3)


@in_every_form
async def test_three_replies_of_ten_cents_fit_thirty_five(provider, build):
    provider.script = busy()
    halted = await build(provider, Watched(budget(0.35)).governor)("task")
    assert (halted.outcome.status, halted.outcome.spent) == ("exhausted", 0.30)
    assert len(provider.requests) == 3


@each_of(CLIENTS | FRAMEWORKS, only="(sync|ai|responses)-plain|(ai|agents-chat)-streamed")
async def test_a_hard_cap_holds_against_the_longest_replies(provider, build):
    provider.script = greedy()
    halted = await build(provider, Watched(budget(0.29, hard=True)).governor)("task")
    assert halted.outcome.status == "exhausted"
    assert 0.26 < halted.outcome.spent <= 0.29
    first, *_, last = [request.output_limit for request in provider.requests]
    assert first == (2000 if "/messages" in provider.requests[0].path else 8192)
    assert 256 <= last < first


@in_some_forms
async def test_a_first_step_reserves_what_it_can_cost_and_not_the_balance(provider, build, name):
    governor, reserved = Watched(budget(100, key=name)).governor, []
    provider.script = lambda _: reserved.extend(governor.balances_sync(key=name)) or DONE
    await build(provider, governor)("task")
    longest = provider.requests[0].output_limit or 32_000
    assert 0 < reserved[0].reserved - longest * 30e-6 < 0.02


@in_some_forms
async def test_an_approvals_message_is_in_the_request_that_waited(provider, build):
    def approve(event):
        if event["event"] == "paused":
            threading.Thread(
                target=lambda: governor.approve_sync(event["run_id"], steps=5, message="Try b")
            ).start()

    provider.says(reads("a"), reads("b"), reads("c"), DONE)
    governor = Governor(MaxIterations(1), pause=30, log=False, on_event=approve)
    assert await build(provider, governor)("task") == "done"
    assert [request.said for request in provider.requests] == [["task"], *[["task", "Try b"]] * 3]
    for earlier, later in pairwise(provider.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages


@in_some_forms
async def test_a_model_with_no_price_is_not_free(provider, build):
    provider.script = busy()
    halted = await build(provider, Watched(Budget(5)).governor)("task")
    assert "no price for 'scripted'" in halted.outcome.reason
    assert len(provider.requests) == 1


@in_some_forms
async def test_a_refused_call_gets_the_refusal_as_its_result(provider, build):
    provider.says(reads("a", "b"), DONE)
    watched = Watched(Refuses({"path": "b"}))
    assert await build(provider, watched.governor)("task") == "done"
    assert [call.result for call in watched.steps[0].calls] == ["text of a", "Refused."]


@in_some_forms
async def test_the_sdks_retries_are_one_step(provider, build):
    provider.says(Say(status=500), Say(status=429), reads("a"), DONE)
    watched = Watched(budget(1), MaxIterations(2))
    assert await build(provider, watched.governor)("task") == "done"
    assert (watched.ending["iterations"], watched.ending["spent"]) == (2, 0.2)


@in_some_forms
async def test_a_refused_key_blocks_the_run_for_free(provider, build):
    provider.says(reads("a"), Say(status=401))
    watched = Watched(budget(1))
    with pytest.raises(Exception, match="scripted failure"):
        await build(provider, watched.governor)("task")
    assert (watched.ending["status"], watched.ending["spent"]) == ("blocked", 0.1)


@in_some_forms
async def test_concurrent_runs_on_one_agent_do_not_mix(provider, build):
    def script(request):
        time.sleep(0.002)
        if request.said[0] == "stuck":
            return STUCK
        return DONE if request.results == 6 else reads("abcdef"[request.results] * 5)

    provider.script = script
    agent = build(provider, Watched(budget(2)).governor)
    halted, answer = await asyncio.gather(agent("stuck"), agent("healthy"))

    assert (halted.outcome.status, answer) == ("halted", "done")
    healthy = [request for request in provider.requests if request.said[0] == "healthy"]
    assert [request.said for request in healthy] == [["healthy"]] * 7
    assert halted.outcome.spent == pytest.approx(0.1 * (len(provider.requests) - 7))
