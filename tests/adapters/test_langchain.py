import asyncio

import pytest

from governor import Governor, MaxIterations, current_run
from tests.adapters.agents import langchain_model
from tests.adapters.provider import Say
from tests.adapters.support import DONE, STUCK, Watched, budget, busy, read_file, reads

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from governor_adapters.langchain import GovernorMiddleware

TASK = {"messages": [("user", "task")]}
THREAD = {"configurable": {"thread_id": "1"}}

either_order = pytest.mark.parametrize("order", [1, -1], ids=["first", "last"])


def agent_of(provider, governor, *others, order=1, tool=read_file, **options):
    middleware = [GovernorMiddleware(governor), *others][::order]
    return create_agent(langchain_model(provider), [tool], middleware=middleware, **options)


def failing_tool():
    def read_file(path: str) -> str:
        """Read a file."""
        raise FileNotFoundError(path)

    return read_file


@either_order
def test_retry_middleware_neither_swallows_a_stop_nor_counts_twice(provider, order):
    provider.says(Say(status=400), reads("a"), reads("b"))
    retries = ModelRetryMiddleware(initial_delay=0, retry_on=(Exception,))
    governor = Watched(MaxIterations(2), budget(5)).governor
    state = agent_of(provider, governor, retries, order=order).invoke(TASK)
    outcome = state["governor_outcome"]
    assert (outcome.status, outcome.iterations, outcome.spent) == ("exhausted", 2, 0.2)
    assert len(provider.requests) == 3
    assert outcome.reason in state["messages"][-1].text


def test_a_failure_that_retry_middleware_turns_into_a_reply_is_a_failed_step(provider):
    provider.says(Say(status=401))
    retries = ModelRetryMiddleware(initial_delay=0, retry_on=(Exception,))
    state = agent_of(provider, Watched(budget()).governor, retries, order=-1).invoke(TASK)
    assert (state["governor_outcome"].status, state["governor_outcome"].spent) == ("blocked", 0)


@either_order
def test_a_tool_whose_exception_other_middleware_handles_is_a_loop(provider, order):
    provider.says(STUCK)
    retries = ToolRetryMiddleware(max_retries=0)
    agent = agent_of(provider, Watched().governor, retries, order=order, tool=failing_tool())
    assert agent.invoke(TASK)["governor_outcome"].status == "halted"


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_tools_exception_ends_the_run_as_failed(provider, is_async):
    provider.says(STUCK)
    watched = Watched(budget())
    agent = agent_of(provider, watched.governor, tool=failing_tool())
    with pytest.raises(FileNotFoundError):
        await (agent.ainvoke(TASK) if is_async else asyncio.to_thread(agent.invoke, TASK))
    assert (watched.ending["status"], watched.ending["spent"]) == ("failed", 0.1)


def test_the_graphs_own_limit_and_an_abandoned_stream_end_the_run(provider):
    provider.script, watched = busy(), Watched()
    agent = agent_of(provider, watched.governor)
    with pytest.raises(GraphRecursionError):
        agent.invoke(TASK, {"recursion_limit": 4})
    stream = agent.stream(TASK)
    next(stream), next(stream), stream.close()
    assert [ending["status"] for ending in watched.named("run_ended")] == ["failed", "cancelled"]
    assert current_run(required=False) is None


def test_each_invocation_of_a_checkpointed_thread_is_a_run(provider):
    provider.says(reads("a"), DONE)
    agent = agent_of(provider, Governor(MaxIterations(1), log=False), checkpointer=InMemorySaver())
    outcomes = [agent.invoke(TASK, THREAD)["governor_outcome"] for _ in range(2)]
    assert [outcome.status for outcome in outcomes] == ["exhausted", "complete"]


def test_an_interrupt_ends_the_run_as_blocked_and_resuming_starts_another(provider):
    provider.says(reads("a"), DONE)
    watched, approval = Watched(), HumanInTheLoopMiddleware({"read_file": True})
    agent = agent_of(provider, watched.governor, approval, checkpointer=InMemorySaver())
    assert agent.invoke(TASK, THREAD)["__interrupt__"]
    state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert state["messages"][-1].text == "done"
    assert [ending["status"] for ending in watched.named("run_ended")] == ["blocked", "complete"]


def test_an_agent_in_a_tool_is_a_child(provider):
    watched = Watched(budget(5))
    inner = agent_of(provider, watched.governor)

    def read_file(path: str) -> str:
        """Summarise a file."""
        return inner.invoke(TASK)["messages"][-1].text

    provider.says(reads("a"), DONE)
    outcome = agent_of(provider, watched.governor, tool=read_file).invoke(TASK)["governor_outcome"]
    assert (outcome.status, outcome.spent, outcome.iterations) == ("complete", 0.3, 2)


def test_a_reported_cost_wins(provider):
    provider.says(Say("done", usage={"cost": 0.02}))
    assert agent_of(provider, Watched().governor).invoke(TASK)["governor_outcome"].spent == 0.02


async def test_a_durable_store_gets_the_end_of_a_failed_async_run(provider, tmp_path):
    provider.says(Say(status=400))
    watched = Watched(store=f"sqlite:///{tmp_path}/runs.db")
    with pytest.raises(Exception, match="scripted failure"):
        await agent_of(provider, watched.governor).ainvoke(TASK)
    assert watched.ending["status"] == watched.governor.runs_sync()[0].status == "failed"


async def test_streamed_events_and_batches(provider):
    provider.script = lambda request: DONE if request.results else reads("a")
    watched = Watched(budget(5))
    agent = agent_of(provider, watched.governor)
    assert [event async for event in agent.astream_events(TASK)]
    await agent.abatch([TASK, TASK])
    endings = [(ending["status"], ending["spent"]) for ending in watched.named("run_ended")]
    assert endings == [("complete", 0.2)] * 3
