"""Govern a session of the Claude Agent SDK through its hooks."""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import replace
from typing import Any

import anyio

from governor import Step, Stopped, ToolCall, Usage
from governor._conversation.conversation import conversation_of
from governor._conversation.handle import required_run
from governor._wire.fields import each, output_of, string
from governor._wire.usage import tokens
from governor_adapters._extras import needs_extra

with needs_extra("claude-agent"):
    from claude_agent_sdk import (
        AssistantMessage,
        ClaudeAgentOptions,
        HookMatcher,
        Message,
        ResultMessage,
    )

__all__ = ["GovernorHooks"]

_Json = dict[str, Any]


class GovernorHooks:
    """Binds one `query()` or one `ClaudeSDKClient` to the current run.

    No hook fires around a model call, so a step is admitted at the last hook before one: when the
    prompt is submitted, and when a batch of tool calls has ended.
    """

    def __init__(self) -> None:
        self._run = required_run("GovernorHooks()")
        conversation_of(self._run).sees_model = True
        self._lock = anyio.Lock()
        self._ticket: str | None = None
        self._is_holding = self._is_refused = self._is_watching = False
        self._errors: dict[str, str] = {}
        self._paid_messages: set[str | None] = set()
        self._paid = 0.0

    def add_to(self, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
        """A copy of `options` that has these hooks after its own."""
        options = options or ClaudeAgentOptions()
        hooks: dict[Any, list[HookMatcher]] = dict(options.hooks or {})
        ours: dict[str, Any] = {
            "UserPromptSubmit": self._on_prompt,
            "PreToolUse": self._before_tool,
            "PostToolUseFailure": self._on_tool_failure,
            "PostToolBatch": self._after_tools,
            "Stop": self._on_answer,
        }
        for event, hook in ours.items():
            # A guard that fails must not let the tool run.
            matcher = HookMatcher(
                hooks=[hook], on_failure="block" if event == "PreToolUse" else None
            )
            hooks[event] = [*hooks.get(event, ()), matcher]
        return replace(options, hooks=hooks)

    async def watch(self, messages: AsyncIterable[Message]) -> AsyncIterator[Message]:
        """Pass the session's messages on, and charge the run for them: hooks are told no cost."""
        self._is_watching = True
        async for message in messages:
            if isinstance(message, AssistantMessage):
                await self._pay_for_reply(message)
            elif isinstance(message, ResultMessage):
                await self._settle(message)
            yield message

    async def _pay_for_reply(self, message: AssistantMessage) -> None:
        """Each block of a reply repeats its usage, whose output count is only a first figure."""
        usage = tokens(message.usage, Usage(model=message.model))
        if usage is not None and message.message_id not in self._paid_messages:
            self._paid_messages |= {message.message_id} - {None}
            before = self._run.spent
            await self._run.charge(usage=usage, ticket=self._ticket)
            self._paid += self._run.spent - before

    async def _settle(self, result: ResultMessage) -> None:
        """The result has the session's whole cost so far."""
        if (rest := round((result.total_cost_usd or 0) - self._paid, 9)) > 0:
            self._paid += rest
            await self._run.charge(rest, ticket=self._ticket)
        if self._ticket is not None:  # the turn ended without an answer
            error = (result.result or result.subtype) if result.is_error else None
            async with self._lock:
                await self._record(Step(error=error))

    async def _on_prompt(self, event: _Json, *_: object) -> _Json:
        async with self._lock:
            return await self._admit(event.get("prompt") if self._run.iterations else None)

    async def _before_tool(self, event: _Json, *_: object) -> _Json:
        async with self._lock:
            await self._admit()  # another Stop hook may have sent the agent back to work
            await self._release()
        refusal = self._run.check_call(event["tool_name"], event["tool_input"])
        if refusal is None:
            return {}  # "allow" would skip the user's own permission checks
        return _output(event, permissionDecision="deny", permissionDecisionReason=refusal)

    async def _on_tool_failure(self, event: _Json, *_: object) -> _Json:
        self._errors[event["tool_use_id"]] = string(event, "error")
        return {}

    async def _after_tools(self, event: _Json, *_: object) -> _Json:
        calls = [
            ToolCall(
                name=call["tool_name"],
                arguments=call["tool_input"],
                result=output_of(call.get("tool_response")),
                error=self._errors.pop(call["tool_use_id"], False),
                id=call["tool_use_id"],
            )
            for call in each(event, "tool_calls")
        ]
        async with self._lock:
            await self._admit()
            nudge = await self._record(Step(calls=calls))
            halt = await self._admit()
        return halt or (_output(event, additionalContext=nudge) if nudge else {})

    async def _on_answer(self, event: _Json, *_: object) -> _Json:
        async with self._lock:
            await self._record(Step(text=string(event, "last_assistant_message")))
        return {}

    async def _admit(self, user: str | None = None) -> _Json:
        """Have a step in flight, or give the output that stops the session."""
        if self._ticket is None and not self._is_refused:
            try:
                self._ticket, self._is_holding = await self._run.admit(user=user), True
            except Stopped:
                self._is_refused = True
        outcome = self._run.outcome
        return {"continue_": False, "stopReason": outcome.reason} if outcome else {}

    async def _release(self) -> None:
        """The reply has come. Its cost is `watch`'s to charge, and unknown without that."""
        if self._is_holding:
            self._is_holding = False
            await self._run.charge(
                0 if self._is_watching else None, ticket=self._ticket, final=True
            )

    async def _record(self, step: Step) -> str | None:
        if self._ticket is None:
            return None
        await self._release()
        ticket, self._ticket = self._ticket, None
        verdict = await self._run.record(step, ticket=ticket)
        return verdict.message if verdict.action == "nudge" else None


def _output(event: _Json, **fields: str) -> _Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}
