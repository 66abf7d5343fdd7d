"""Govern a Pydantic AI agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from governor import Governor, Outcome, Stopped
from governor._conversation.conversation import conversation_of
from governor._wire.fields import text_of, tool_call
from governor._wire.values import Reply
from governor_adapters._agent_run import AgentRun, checked
from governor_adapters._extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        ToolCallPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.tools import ToolDefinition

    from governor_adapters._pydantic_messages import (
        Attempts,
        ask_of,
        history_of,
        limited,
        reply_of,
        takes_only_results,
    )

__all__ = ["AgentStopped", "GovernorCapability"]


class AgentStopped(Stopped):
    """A `Stopped` with the `messages` so far, which can be passed on as `message_history`."""

    def __init__(self, outcome: Outcome, messages: Sequence[ModelMessage] = ()) -> None:
        super().__init__(outcome)
        self.messages = list(messages)


@dataclass
class GovernorCapability(AbstractCapability[Any]):
    """Makes each run of the agent a governed run, which raises `AgentStopped` if it is stopped."""

    governor: Governor
    id: str | None = field(default="governor", kw_only=True)
    """One for each run, since a second would pay for every reply again."""

    def __post_init__(self) -> None:
        checked(self.governor, "GovernorCapability")
        self._agent: AgentRun
        self._attempts: Attempts | None = None

    @classmethod
    def combine(cls, capabilities: Sequence[AbstractCapability[Any]]) -> AbstractCapability[Any]:
        raise ValueError(
            "an agent takes one GovernorCapability; join two governors as "
            "Governor(*first.conditions, *second.conditions)"
        )

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the model, so that a request that another capability skips is not a step."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> GovernorCapability:
        return replace(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        agent = self._agent = await AgentRun.open(self.governor, text_of(ctx.prompt))
        try:
            result = await handler()
        except BaseException as error:
            await agent.abort(error, *self._shown_by(error))
            raise
        messages = result.all_messages()
        is_paused = isinstance(result.output, DeferredToolRequests)
        try:
            await agent.finish_or_raise(history_of(messages), is_paused=is_paused)
        except Stopped as stopped:
            raise AgentStopped(stopped.outcome, messages) from None
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._attempts = Attempts(ctx)
        nudge = await self._agent.look_back(history_of(ctx.messages))
        await self._admit(ctx, request_context)
        nudge = self._agent.with_approval(nudge)
        if takes_only_results(ctx.messages):
            conversation_of(self._agent.run).put_off(nudge)
        elif nudge:
            ctx.enqueue(nudge)
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Another capability may have rejected a reply and asked again.
        limit = await self._admit(ctx, request_context)
        return limited(request_context, limit) if limit else request_context

    async def _admit(self, ctx: RunContext[Any], request: ModelRequestContext) -> int | None:
        ask = ask_of(request)
        if self._attempts:
            self._attempts.begin(ask.usage)
        try:
            return await self._agent.admit(ask)
        except Stopped as stopped:
            raise AgentStopped(stopped.outcome, ctx.messages) from None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        reply = reply_of(response)
        if response.state != "complete":
            reply = self._agent.estimate(reply)
        await self._agent.replied(
            reply, *(self._attempts.before(response) if self._attempts else ())
        )
        return response

    def _shown_by(self, error: BaseException) -> list[Reply]:
        if self._attempts is None:
            return []
        rejected, cut = self._attempts.before_failure(error), self._attempts.cut_by(error)
        return [*rejected, self._agent.estimate(cut)] if cut else rejected

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        asked = tool_call(call.tool_name, call.args or {})
        if refusal := self._agent.run.check_call(asked.name, asked.arguments):
            raise ToolFailed(refusal)
        try:
            return await handler(args)
        except Exception as error:
            if refusal := self._agent.refusal_after(error, asked.name):
                raise ToolFailed(refusal) from None
            raise
