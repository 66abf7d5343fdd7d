"""What the two provider SDKs' adapters do alike, each time in all three formats."""

import asyncio
import gc
import time
import weakref

import pytest

from governor import Budget, Deadline, Governor, Step, Stopped, Verdict
from tests.adapters.agents import CLIENTS, each_of, governed
from tests.adapters.provider import MODEL, Say
from tests.adapters.support import DONE, STUCK, Watched, budget, busy, client_of, reads

STORY = Say("once upon a time")


class Api:
    """One endpoint of a governed client."""

    def __init__(self, name, provider):
        self.name, self._provider = name, provider
        self.sdk = "anthropic" if name == "messages" else "openai"

    def client(self, **options):
        return governed(self.sdk, client_of(self.sdk, self._provider, **options))

    def of(self, client):
        return client.chat.completions if self.name == "chat" else getattr(client, self.name)

    def arguments(self, *history):
        history = list(history) or [user("task")]
        if self.name == "responses":
            return {"model": MODEL, "input": history}
        return {"model": MODEL, "messages": history, "max_tokens": 2000}

    def ask(self, client, *history, **more):
        return self.of(client).create(**self.arguments(*history), **more)


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request, provider):
    return Api(request.param, provider)


def test_outside_a_run_it_says_what_to_add(api, provider):
    with pytest.raises(RuntimeError, match=r"outside a run.*@governor.*governor\.start\(\)"):
        api.ask(api.client())
    assert not provider.requests


def test_the_original_client_is_left_alone(api, provider):
    original = client_of(api.sdk, provider)
    governed(api.sdk, original)
    api.ask(original)
    assert len(provider.requests) == 1


def test_only_a_client_can_be_governed(api, provider):
    with pytest.raises(TypeError, match="takes a client"):
        governed(api.sdk, api.of(client_of(api.sdk, provider)))


def test_copies_and_raw_responses_are_each_counted_once(api, provider):
    client, watched = api.client(), Watched(budget(5))
    with watched.governor.start_sync() as run:
        api.ask(client.with_options(timeout=5), user("one"))
        api.ask(governed(api.sdk, client), user("two"))
        raw = api.of(client).with_raw_response
        assert raw.create(**api.arguments(user("three"))).parse().model == MODEL
        assert list(raw.create(**api.arguments(user("four")), stream=True).parse())
        with api.of(client).with_streaming_response.create(**api.arguments(user("five"))) as late:
            assert late.json()["model"] == MODEL
    assert (run.iterations, run.spent) == (5, 0.5)
    assert [step.text for step in watched.steps] == ["done"] * 5


async def test_async_raw_responses_are_counted(api, provider):
    raw = api.of(api.client(is_async=True)).with_streaming_response
    async with Watched(budget(5)).governor.start() as run:
        async with raw.create(**api.arguments(user("one"))) as response:
            assert (await response.parse()).model == MODEL
        async with raw.create(**api.arguments(user("two")), stream=True) as response:
            assert [event async for event in await response.parse()]
    assert (run.iterations, run.spent) == (2, 0.2)


def test_a_stream_gives_the_events_that_it_would_have(api, provider):
    provider.says(Say("look", reads("a", "b").calls))
    expected = list(api.ask(client_of(api.sdk, provider), stream=True))
    provider.restart()
    with Watched(budget()).governor.start_sync() as run:
        stream = api.ask(api.client(), stream=True)
        assert [e.model_dump() for e in stream] == [e.model_dump() for e in expected]
        assert run.spent == 0.1


@pytest.mark.parametrize("how", ["closed", "unread", "dropped", "kept"])
def test_a_stream_left_early_is_charged_what_it_showed_or_an_estimate(api, provider, how):
    client = api.client()
    provider.says(STORY)
    cut = 0.07 if api.name == "messages" and how != "unread" else 0.05
    watched = Watched(budget(5))
    with watched.governor.start_sync() as run:
        api.ask(client, user("one"))
        stream = api.ask(client, user("word " * 8_000), stream=True)
        if how != "unread":
            next(stream)
        if how == "dropped":
            del stream
        elif how != "kept":
            stream.close()
        assert run.spent == pytest.approx(0.1 if how == "kept" else 0.1 + cut, abs=1e-4)
        api.ask(client, user("three"))
        assert run.spent == pytest.approx(0.2 + cut, abs=1e-4)
    assert [event["estimated"] for event in watched.named("iteration")] == [False, True, False]
    assert run.outcome.status == "complete"


@pytest.mark.parametrize("has_price", [True, False])
async def test_a_first_stream_closed_early_is_not_free(api, provider, has_price):
    client = api.client(is_async=True)
    provider.says(STORY)
    async with Watched(budget(5) if has_price else Budget(5)).governor.start() as run:
        async with await api.ask(client, stream=True) as stream:
            await anext(stream)
        await api.ask(client)
    if has_price:
        assert (run.outcome.status, run.spent > 0.1) == ("complete", True)
    else:
        assert ("cost is unknown" in run.outcome.reason, len(provider.requests)) == (True, 1)


def test_a_failure_does_not_stop_a_run_whose_costs_the_provider_reports(api, provider):
    client = api.client(max_retries=0)
    provider.says(Say(status=500), Say("done", usage={"cost": 0.02}))
    with Watched(Budget(5)).governor.start_sync() as run:
        with pytest.raises(Exception, match="scripted failure"):
            api.ask(client)
        api.ask(client)
    assert (run.outcome.status, run.spent) == ("complete", 0.02)


def test_an_overload_inside_a_stream_is_waited_out(api, provider):
    client = api.client()
    provider.says(Say("once upon a time", breaks=True, error={"type": "overloaded_error"}))
    with Watched().governor.start_sync() as run:
        for _ in range(8):
            with pytest.raises(Exception, match=r"overloaded|error occurred"):
                list(api.ask(client, stream=True))
    assert (run.outcome.status, run.iterations) == ("complete", 8)


def test_a_caller_who_stops_at_the_last_words_pays_the_real_cost(api, provider):
    with Watched(budget()).governor.start_sync() as run:
        stream = api.ask(api.client(), stream=True)
        for event in stream:
            if any(end in event.model_dump_json() for end in ('"stop"', "end_turn", ".completed")):
                break
        assert (run.iterations, run.spent) == (1, 0.1)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_stream_that_breaks_is_a_failed_step(api, provider, is_async):
    async def read(stream):
        return [event async for event in await stream] if is_async else list(stream)

    provider.says(Say("once upon a time", breaks=True))
    watched = Watched(budget(5, reserve=0.2))
    async with watched.governor.start() as run:
        with pytest.raises(Exception, match="overloaded"):
            await read(api.ask(api.client(is_async=is_async), stream=True))
        # Only Messages has shown its input by then; the others' is guessed from a few words.
        assert run.iterations == 1
        assert 0 < run.spent - (0.07 if api.name == "messages" else 0) < 0.001
    assert "overloaded" in str(watched.steps[0].error)


async def test_a_cancelled_request_frees_its_reservation(api, provider):
    client = api.client(is_async=True)
    provider.script = lambda request: time.sleep(0.3 * (request.said == ["slow"])) or DONE
    async with Watched(budget(5)).governor.start() as run:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(api.ask(client, user("slow")), 0.1)
        await asyncio.wait_for(api.ask(client), 10)
    assert (run.outcome.status, run.iterations) == ("complete", 2)


async def test_a_deadline_cancels_parallel_requests(api, provider):
    client = api.client(is_async=True)
    provider.script = lambda request: time.sleep(0.5) or DONE

    @Governor(Deadline(0.15), log=False)
    async def agent():
        await asyncio.gather(*(api.ask(client) for _ in range(6)))

    with pytest.raises(Stopped) as stopped:
        await agent()
    assert stopped.value.outcome.condition == "Deadline"


async def test_parallel_requests_stay_within_the_budget(api, provider):
    client = api.client(is_async=True)
    async with Watched(budget(0.35)).governor.start() as run:
        # As long as the scripted usage says, since a first step reserves by its request.
        asked = (api.ask(client, user(task * 30_000)) for task in "abcdef")
        replies = await asyncio.gather(*asked, return_exceptions=True)
    assert sum(isinstance(reply, Stopped) for reply in replies) == 3
    assert (len(provider.requests), run.spent) == (3, 0.3)


def test_under_trio(api, provider):
    trio = pytest.importorskip("trio")

    async def read(client, task):
        async for _ in await api.ask(client, user(task), stream=True):
            await trio.sleep(0.001)

    async def main():
        governor = Watched(budget(5, reserve=0.2)).governor
        async with governor.start() as run, trio.open_nursery() as nursery:
            for task in "abc":
                nursery.start_soon(read, api.client(is_async=True), task)
                await trio.sleep(0.004)
        return run

    assert trio.run(main).spent == 0.3


def test_two_streams_may_be_open_at_once(api, provider):
    client = api.client()
    with Watched(budget(5, reserve=0.2)).governor.start_sync() as run:
        streams = [api.ask(client, user(task), stream=True) for task in "ab"]
        assert list(zip(*streams, strict=True))
    assert (run.outcome.status, run.spent) == ("complete", 0.2)


async def test_an_ended_run_is_not_kept_alive(api, provider):
    async def agent():
        async with Governor(log=False).start() as run:
            await asyncio.create_task(api.ask(api.client(is_async=True)))
        return weakref.ref(run)

    provider.says(STUCK)
    ended = await asyncio.create_task(agent())
    await asyncio.sleep(0)
    gc.collect()
    assert ended() is None


def test_a_loop_that_swallows_every_exception_still_ends(api, provider):
    client = api.client(max_retries=0)
    provider.says(Say(status=400))
    with Watched(budget()).governor.start_sync() as run:
        for _ in range(100):
            try:
                api.ask(client)
            except Exception:
                continue
    assert (run.outcome.status, run.spent, len(provider.requests)) == ("failed", 0, 5)


def test_a_reported_cost_wins(api, provider):
    provider.says(Say("done", usage={"cost": 0.02}))
    with Watched(budget()).governor.start_sync() as run:
        api.ask(api.client(), user("one"))
        list(api.ask(api.client(), user("two"), stream=True))
    assert run.spent == 0.04


def test_a_script_that_keeps_saying_continue_is_a_loop_but_a_person_is_not(api, provider):
    def chat(prompts):
        client, history = api.client(), []
        with Watched().governor.start_sync() as run:
            for prompt in prompts:
                history.append(user(prompt))
                api.ask(client, *history)
                history.append({"role": "assistant", "content": "I cannot do that."})
        return run.outcome

    provider.says(Say("I cannot do that."))
    assert chat(["continue"] * 15).status == "halted"
    assert len(provider.requests[-1].said) > len(provider.requests)
    person = chat(f"do thing {number}" for number in range(15))
    assert (person.status, person.nudges) == ("complete", 0)


@pytest.mark.parametrize("passes_it_on", [False, True])
async def test_another_steps_nudge_is_delivered_once(api, provider, passes_it_on):
    class Nags(Watched):
        def check(self, run, step):
            return Verdict.nudge("Hurry up.") if step.text == "mine" else None

    client = api.client(is_async=True)
    async with Nags().governor.start() as run:
        await run.record(Step(text="mine"))
        await api.ask(client, user(run.nudge if passes_it_on else "one"))
        await api.ask(client, user("two"))
    assert [request.said.count("Hurry up.") for request in provider.requests] == [1, 0]


@each_of(CLIENTS, only="-sync-plain")
@pytest.mark.parametrize("id", ["call_0", ""])
async def test_ids_that_are_reused_or_missing(provider, build, id):
    provider.says(Say(calls=reads("a", "b").calls, id=id), Say(calls=STUCK.calls, id=id))
    watched = Watched()
    halted = await build(provider, watched.governor)("task")
    assert [call.result for call in watched.steps[0].calls] == ["text of a", "text of b"]
    assert halted.outcome.status == "halted"
    earlier, later = provider.requests[-2:]
    assert len(earlier.said) > 1
    assert later.messages[: len(earlier.messages)] == earlier.messages


def forcing_read_file(api):
    function = {"name": "read_file"}
    return {
        "chat": {"type": "function", "function": function},
        "responses": {"type": "function", **function},
        "messages": {"type": "tool", **function},
    }[api.name]


def test_structured_output_through_a_forced_tool_is_judged_at_once(api, provider):
    provider.says(reads("the same label"))
    watched, client = Watched(budget(5)), api.client()
    with watched.governor.start_sync() as run:
        for number in range(1, 13):
            api.ask(client, user(f"label item {number}"), tool_choice=forcing_read_file(api))
            assert run.iterations == number
    assert [event["tools"] for event in watched.named("iteration")] == [["read_file"]] * 12
    assert (run.outcome.status, run.outcome.nudges, run.spent) == ("complete", 0, 1.2)


def test_structured_output_with_no_price_is_not_free(api, provider):
    provider.script, client = busy(), api.client()
    with Governor(Budget(5), log=False).start_sync() as run:
        for item in "abc":
            api.ask(client, user(item), tool_choice=forcing_read_file(api))
    assert "no price for 'scripted'" in run.outcome.reason
    assert len(provider.requests) == 1


def test_a_loop_that_forces_a_tool_on_every_turn_is_stopped(provider):
    provider.says(STUCK)
    api, watched, history = Api("chat", provider), Watched(), [user("task")]
    client = api.client()
    with watched.governor.start_sync() as run:
        for _ in range(13):
            reply = api.ask(client, *history, tool_choice=forcing_read_file(api)).choices[0].message
            result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Error"}
            history += [reply, result]
    assert run.outcome.status == "halted"
    assert [step.calls[0].result for step in watched.steps[:3]] == [None, "Error", "Error"]


def test_calls_that_are_never_answered_and_have_no_price_are_not_free(api, provider):
    provider.script, client = busy(), api.client()
    with Governor(Budget(5), log=False).start_sync() as run:
        for item in "abc":
            api.ask(client, user(item))
    assert "no price for 'scripted'" in run.outcome.reason
    assert len(provider.requests) == 1


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_request_with_no_credit_waits_for_a_person_and_is_sent_again(api, provider, is_approved):
    def approve(event):
        if event["event"] == "paused" and is_approved:
            governor.approve_sync(event["run_id"])

    provider.says(Say(status=402), STORY)
    governor = Governor(budget(1), pause=30 if is_approved else 0.05, log=False, on_event=approve)
    with governor.start_sync() as run:
        api.ask(api.client())
    ending = run.outcome.status, run.spent, len(provider.requests)
    assert ending == (("complete", 0.1, 2) if is_approved else ("blocked", 0, 1))
