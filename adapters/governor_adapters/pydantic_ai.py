"""Govern a Pydantic AI agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from governor import Governor, Outcome, Stopped, Usage
from governor._conversation.history import History
from governor._wire.fields import each, get, prompt, text_of, tool_call
from governor._wire.usage import reported
from governor._wire.values import Message, Reply, Result
from governor_adapters._agent_run import AgentRun, checked
from governor_adapters._extras import needs_extra

with needs_extra("pydantic-ai"):
    import genai_prices
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.tools import ToolDefinition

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
            await agent.abort(error)
            raise
        messages = result.all_messages()
        is_paused = isinstance(result.output, DeferredToolRequests)
        try:
            await agent.finish_or_raise(_history(messages), is_paused=is_paused)
        except Stopped as stopped:
            raise AgentStopped(stopped.outcome, messages) from None
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        nudge = await self._agent.look_back(_history(ctx.messages))
        await self._admit(ctx)
        if nudge:
            ctx.enqueue(nudge)
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._admit(ctx)  # another capability may have rejected a reply and asked again
        return request_context

    async def _admit(self, ctx: RunContext[Any]) -> None:
        try:
            await self._agent.admit()
        except Stopped as stopped:
            raise AgentStopped(stopped.outcome, ctx.messages) from None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        await self._agent.replied(_reply(response), partial=response.state != "complete")
        return response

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


def _history(messages: Sequence[ModelMessage]) -> History:
    return History(messages, _message)


def _message(message: ModelMessage) -> Message:
    if isinstance(message, ModelResponse):
        return _said(message)
    results = [
        Result(part.tool_call_id, part.content, part.outcome not in ("success", "skipped"))
        for part in message.parts
        if isinstance(part, ToolReturnPart)
    ]
    contents = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
    return prompt([block for c in contents for block in each(c) or [c]], results=results)


def _said(response: ModelResponse) -> Reply:
    calls = [tool_call(c.tool_name, c.args or {}, c.tool_call_id) for c in response.tool_calls]
    return Reply(response.text or "", calls)


def _reply(response: ModelResponse) -> Reply:
    counts = {
        name: getattr(response.usage, name)
        for name in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    }
    cost = response.usage.cost
    is_reported = get(response.provider_details, "cost") or cost != _list_price(response, counts)
    usage = reported(Usage(model=response.model_name, **counts))
    dollars = float(cost) if cost is not None and is_reported else None
    return _said(response)._replace(usage=usage, cost=dollars)


def _list_price(response: ModelResponse, counts: dict[str, int]) -> object:
    """Pydantic AI fills this in as the cost, but it must not outrank `Budget(prices=)`."""
    with suppress(LookupError, ValueError):
        usage = genai_prices.Usage(**counts)
        return genai_prices.calc_price(usage, response.model_name or "").total_price
    return None
