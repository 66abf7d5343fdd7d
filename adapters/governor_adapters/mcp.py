"""Govern the tool calls of an MCP client."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
import anyio.lowlevel

from governor import Run, Step, Stopped, ToolCall
from governor._conversation.conversation import conversation_of
from governor._conversation.handle import required_run
from governor._wire.fields import each, output_of, string
from governor_adapters._extras import needs_extra

with needs_extra("mcp"):
    from mcp.client import MCPMessage, SendNext

__all__ = ["GovernorMiddleware"]

_Wire = dict[str, Any]


class GovernorMiddleware:
    """Puts each tool call to the current run, as `Client(server, middleware=[...])`.

    Where no other adapter sees the model, the calls are the run's steps too. A stopped run then
    answers one more round of calls with an error result, and raises `Stopped` after that.
    """

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> _Wire:
        if message.method != "tools/call":
            return await call_next(message)
        run = required_run("a governed MCP client")
        name, arguments = string(message.params, "name"), message.params.get("arguments") or {}
        call = ToolCall(name=name, arguments=arguments)

        async def answer() -> _Wire:
            refusal = run.check_call(call.name, call.arguments)
            return _error_result(refusal) if refusal else await call_next(message)

        conversation = conversation_of(run)
        if conversation.sees_model:
            return await answer()
        return await conversation.part(_Steps).take(run, call, answer)


@dataclass
class _Batch:
    """Calls that were made together, and are one step."""

    admitted: anyio.Event = field(default_factory=anyio.Event)
    ticket: str | None = None
    running: int = 0
    calls: list[ToolCall] = field(default_factory=list)


class _Steps:
    """One run's batches."""

    def __init__(self) -> None:
        self._gathering: _Batch | None = None
        self._refused_batches = 0

    async def take(self, run: Run, call: ToolCall, answer: Callable[[], Awaitable[_Wire]]) -> _Wire:
        if self._gathering is None and self._refused_batches and run.outcome:
            self._refused_batches += 1
            if self._refused_batches > 2:
                await run.admit()  # the loop swallows `Stopped`, which the run has an answer to
            raise Stopped(run.outcome)
        batch = self._gathering = self._gathering or _Batch()
        batch.running += 1
        try:
            await self._admit(run, batch)
            result = await answer()
        except BaseException as error:
            with anyio.CancelScope(shield=True):
                await self._leave(run, batch, call.model_copy(update={"error": repr(error)}))
            raise
        content = output_of(each(result, "content")) or result.get("structuredContent")
        done = call.model_copy(update={"result": content, "error": bool(result.get("isError"))})
        if nudge := await self._leave(run, batch, done):
            content = [*each(result, "content"), {"type": "text", "text": nudge}]
            return {**result, "content": content}
        return result

    async def _admit(self, run: Run, batch: _Batch) -> None:
        if batch.running > 1:
            await batch.admitted.wait()
            return
        try:
            await anyio.lowlevel.checkpoint()  # lets the calls that were started with it join
            batch.ticket = await run.admit()
            await run.charge(0, ticket=batch.ticket, final=True)
        except Stopped:
            self._refused_batches += 1
        finally:
            batch.admitted.set()

    async def _leave(self, run: Run, batch: _Batch, call: ToolCall) -> str | None:
        """Note a call's result. The last one records the step, and is given the nudge."""
        if self._gathering is batch:
            self._gathering = None
        batch.calls.append(call)
        batch.running -= 1
        if batch.running or batch.ticket is None:
            return None
        verdict = await run.record(Step(calls=batch.calls), ticket=batch.ticket)
        return verdict.message if verdict.action == "nudge" else None


def _error_result(text: str) -> _Wire:
    """An error, since any other result would have to fit the tool's output schema."""
    return {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
