"""How a framework's adapter shares a run with other adapters, and ends its own."""

import asyncio
import time

import pytest

from governor import Deadline, Governor, Step, Stopped, current_run, stop_when
from tests.adapters.agents import FRAMEWORKS, each_of, governed
from tests.adapters.provider import MODEL, Say
from tests.adapters.support import DONE, STUCK, Watched, budget, busy, client_of, reads

pytestmark = each_of(FRAMEWORKS, only="pydantic|responses|-sync-plain|-async-streamed")


async def test_a_governed_client_under_the_framework_counts_nothing_twice(provider, build):
    provider.says(STUCK)
    watched = Watched(budget(5))
    halted = await build(provider, watched.governor, is_client_governed=True)("task")
    assert halted.outcome.iterations == len(watched.named("iteration")) == len(provider.requests)
    assert halted.outcome.spent == pytest.approx(0.1 * len(provider.requests))
    assert len(provider.requests[-1].said) == 1 + halted.outcome.nudges


async def test_an_agent_joins_an_open_run_of_its_own_governor(provider, build):
    provider.script, watched = busy(), Watched(budget(0.35))
    agent = build(provider, watched.governor, is_client_governed=True)
    async with watched.governor.start(labels={"user": "u1"}) as run:
        await agent("task")
    assert (run.outcome.status, run.iterations, run.spent) == ("exhausted", 3, 0.3)
    assert len(watched.named("run_started")) == 1


async def test_agents_in_turn_share_the_run_that_they_joined(provider, build):
    provider.says(reads("a"), DONE, DONE)
    governor = Watched(budget(1)).governor
    agent = build(provider, governor)
    async with governor.start() as run:
        assert [await agent("one"), await agent("two")] == ["done", "done"]
    assert (run.outcome.status, run.iterations, run.spent) == ("complete", 3, 0.3)


async def test_under_another_governor_an_agent_is_a_child(provider, build):
    provider.script, watched = busy(), Watched(budget(5))
    async with Governor(budget(0.35), log=False).start(labels={"user": "u1"}) as parent:
        halted = await build(provider, watched.governor, is_client_governed=True)("task")
    assert (halted.outcome.status, parent.spent, len(provider.requests)) == ("exhausted", 0.3, 3)
    (started,) = watched.named("run_started")
    assert (started["parent_id"], started["labels"]) == (parent.id, {"user": "u1"})


async def test_a_tools_own_model_calls_are_counted_and_its_stop_is_its_result(provider, build):
    client = governed("openai", client_of("openai", provider))

    def read_file(path: str) -> str:
        """Summarise a file."""
        assert current_run().task == "task"
        messages = [{"role": "user", "content": f"summarise {path}"}]
        reply = client.chat.completions.create(model=MODEL, messages=messages)
        return reply.choices[0].message.content

    provider.says(reads("a"), Say("a summary"), reads("b"), DONE)
    halted = await build(provider, Watched(budget(0.35)).governor, tool=read_file)("task")
    assert (halted.outcome.status, halted.outcome.spent) == ("exhausted", 0.3)
    assert await halted.resume("go on") == "done"
    assert provider.requests[-1].results == 2


async def test_an_answer_beats_a_halt_on_the_same_step(provider, build):
    watched = Watched(stop_when(lambda run, step: True))
    assert await build(provider, watched.governor)("task") == "done"
    assert watched.ending["status"] == "complete"


async def test_an_answer_that_fails_the_check_is_a_failed_run(provider, build):
    answers = iter([False, True])  # a second check would pass
    halted = await build(provider, Watched(verify=lambda run: next(answers)).governor)("task")
    assert (halted.outcome.status, halted.outcome.condition) == ("failed", "verify")


async def test_a_failed_model_call_leaves_no_reservation_in_a_joined_run(provider, build):
    provider.says(Say(status=400), DONE)
    governor = Watched(budget(1)).governor
    agent = build(provider, governor)
    async with governor.start() as run:
        with pytest.raises(Exception, match="scripted failure"):
            await asyncio.create_task(agent("task"))
        assert await asyncio.wait_for(agent("task"), 10) == "done"
    assert (run.iterations, run.spent) == (2, 0.1)


async def test_a_deadline_around_the_agent_cancels_its_request(provider, build):
    governor = Watched(Deadline(0.2), budget(1)).governor
    agent = governor(build(provider, governor))
    provider.script = lambda request: time.sleep(0.6) or DONE
    with pytest.raises(Stopped) as stopped:
        await agent("task")
    assert (stopped.value.outcome.status, stopped.value.outcome.condition) == (
        "exhausted",
        "Deadline",
    )


async def test_a_step_that_an_exception_ends_is_logged_with_its_tools(provider, build):
    class Abort(BaseException):
        """No framework turns this into a tool's result."""

    def read_file(path: str) -> str:
        """Read a file."""
        raise Abort

    provider.says(reads("a"))
    watched = Watched(budget(1))
    with pytest.raises((Abort, BaseExceptionGroup)):
        await build(provider, watched.governor, tool=read_file)("task")
    assert [event["tools"] for event in watched.named("iteration")] == [["read_file"]]
    assert watched.ending["spent"] == 0.1


async def test_a_stop_does_not_reach_the_next_invocation(provider, build):
    provider.script, watched = busy(), Watched(budget(0.15))
    agent = build(provider, watched.governor)
    assert (await agent("one")).outcome.status == "exhausted"
    assert current_run(required=False) is None
    provider.says(DONE)
    assert await agent("two") == "done"
    assert not any(event.get("parent_id") for event in watched.named("run_started"))


async def test_a_task_that_outlives_a_stopped_run_is_refused(provider, build):
    governor = Watched(stop_when(lambda run, step: True)).governor
    agent = build(provider, governor)
    async with governor.start() as run:
        await run.record(Step())
        late = asyncio.create_task(agent("task"))
    assert (await late).outcome.run_id == run.id
    assert not provider.requests
