"""Govern agents of the OpenAI Agents SDK."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import fields
from typing import Any, TypeVar

from governor import Governor, Stopped
from governor._conversation.handle import finish
from governor._wire.fields import each, string
from governor_adapters._agent_run import AgentRun, checked
from governor_adapters._extras import needs_extra

with needs_extra("openai-agents"):
    from agents import Agent, RunErrorDetails, Runner, RunResult, RunResultStreaming

    from governor_adapters._agents_hooks import AgentStopped, Hooks, history_of

__all__ = ["AgentStopped", "GovernorRunner"]

_Result = TypeVar("_Result", RunResult, RunResultStreaming)


class GovernorRunner:
    """Stands in for `agents.Runner`, and makes each of its runs a governed run.

    The methods take the same arguments, and raise `AgentStopped` if the run is stopped.
    """

    def __init__(self, governor: Governor) -> None:
        self.governor = checked(governor, "GovernorRunner")

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        agent = await AgentRun.open(self.governor, _task(input))

        async def work() -> RunResult:
            with Hooks(agent, starting_agent).added_to(options) as governed:
                return await Runner.run(starting_agent, input, **governed)

        return await _see_out(agent, work)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        agent = finish(AgentRun.open(self.governor, _task(input), is_blocking=True))

        async def work() -> RunResult:
            with Hooks(agent, starting_agent).added_to(options) as governed:
                return Runner.run_sync(starting_agent, input, **governed)

        return finish(_see_out(agent, work))

    def run_streamed(
        self, starting_agent: Agent[Any], input: Any, **options: Any
    ) -> RunResultStreaming:
        # The run outlives this call, and must not stay current for the caller.
        return copy_context().run(self._stream, starting_agent, input, options)

    def _stream(
        self, starting_agent: Agent[Any], input: Any, options: dict[str, Any]
    ) -> RunResultStreaming:
        agent = finish(AgentRun.open(self.governor, _task(input), is_blocking=True))
        agent.handle.is_blocking = False  # only the opening is outside the loop's tasks

        def abort_now(error: BaseException) -> None:
            agent.handle.is_blocking = True
            finish(agent.abort(error))

        try:
            with Hooks(agent, starting_agent).added_to(options) as governed:
                result = Runner.run_streamed(starting_agent, input, **governed)
        except BaseException as error:
            abort_now(error)
            raise
        loop_task = result.run_loop_task
        assert loop_task is not None

        async def work() -> RunResultStreaming:
            await loop_task
            return result

        def cancel_too(outer: asyncio.Task[Any]) -> None:
            """A task that is cancelled before its first step runs none of its code."""
            if not agent.is_over:
                loop_task.cancel()
                abort_now(asyncio.CancelledError())

        # `stream_events()` waits for this task, and raises what it raises.
        result.run_loop_task = asyncio.create_task(_see_out(agent, work))
        result.run_loop_task.add_done_callback(cancel_too)
        return result


async def _see_out(agent: AgentRun, work: Callable[[], Awaitable[_Result]]) -> _Result:
    try:
        result = await work()
    except BaseException as error:
        await agent.abort(error)
        raise
    try:
        history = history_of(result.to_input_list())
        await agent.finish_or_raise(history, is_paused=bool(result.interruptions))
    except Stopped as refused:
        stopped = AgentStopped(refused.outcome)
        details = {field.name: getattr(result, field.name) for field in fields(RunErrorDetails)}
        stopped.run_data = RunErrorDetails(**details)
        raise stopped from None
    return result


def _task(input: object) -> str:
    return string(input) or history_of(each(input)).latest.user_text
