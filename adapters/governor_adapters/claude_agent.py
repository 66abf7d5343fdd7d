"""Govern a session of the Claude Agent SDK through its hooks."""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import replace
from typing import Any

import anyio

from governor import Step, Stopped, Usage
from governor._conversation.conversation import conversation_of
from governor._conversation.handle import Handle, required_run
from governor._wire.claude_code import LONGEST_HOOK_SECONDS, call_in, failure_in, is_from_person
from governor._wire.fields import each, string
from governor_adapters._claude_costs import SessionCosts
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
        self._conversation = conversation_of(self._run)
        self._conversation.sees_model = True
        self._lock = anyio.Lock()
        self._ticket: str | None = None
        self._is_holding = self._is_refused = self._is_watching = False
        self._errors: dict[str, str] = {}
        self._costs = SessionCosts(self._run)
        self._options = ClaudeAgentOptions()

    def add_to(self, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
        """A copy of `options` that has these hooks after its own."""
        self._options = options = options or ClaudeAgentOptions()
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
                hooks=[hook],
                timeout=LONGEST_HOOK_SECONDS,
                on_failure="block" if event == "PreToolUse" else None,
            )
            hooks[event] = [*hooks.get(event, ()), matcher]
        return replace(options, hooks=hooks)

    async def watch(self, messages: AsyncIterable[Message]) -> AsyncIterator[Message]:
        """Pass the session's messages on, and charge the run for them: hooks are told no cost."""
        self._is_watching = True
        async for message in messages:
            if isinstance(message, AssistantMessage):
                await self._costs.pay_for(message, self._ticket)
            elif isinstance(message, ResultMessage):
                await self._costs.settle(message, self._ticket)
                if self._ticket is not None:  # the turn ended without an answer
                    async with self._lock:
                        await self._record(Step(error=failure_in(message)))
            yield message

    async def _on_prompt(self, event: _Json, *_: object) -> _Json:
        session, file = string(event, "session_id"), string(event, "transcript_path")
        await self._costs.open(session, file, self._options)
        is_news = self._run.iterations and is_from_person(event)
        async with self._lock:
            halt = await self._admit(event.get("prompt") if is_news else None)
        return halt or self._context(event)

    async def _before_tool(self, event: _Json, *_: object) -> _Json:
        async with self._lock:
            await self._admit()  # another Stop hook may have sent the agent back to work
            await self._release()
        call = call_in(event)
        refusal = self._run.check_call(call.name, call.arguments)
        if refusal is None:
            return {}  # "allow" would skip the user's own permission checks
        return _output(event, permissionDecision="deny", permissionDecisionReason=refusal)

    async def _on_tool_failure(self, event: _Json, *_: object) -> _Json:
        self._errors[event["tool_use_id"]] = string(event, "error")
        return {}

    async def _after_tools(self, event: _Json, *_: object) -> _Json:
        calls = [
            call.model_copy(update={"error": self._errors.pop(call.id or "", call.error)})
            for call in map(call_in, each(event, "tool_calls"))
        ]
        async with self._lock:
            await self._admit()
            nudge = await self._record(Step(calls=calls))
            halt = await self._admit()
        return halt or self._context(event, nudge)

    def _context(self, event: _Json, nudge: str | None = None) -> _Json:
        text = self._conversation.after_admission(self._run, nudge)
        return _output(event, additionalContext=text) if text else {}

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
            usd, usage = (0, Usage()) if self._is_watching else (None, None)
            await self._run.charge(usd, usage=usage, ticket=self._ticket, final=True)

    async def _record(self, step: Step) -> str | None:
        if self._ticket is None:
            return None
        await self._release()
        ticket, self._ticket = self._ticket, None
        return await self._conversation.record_step(
            Handle(self._run, is_blocking=False), step, ticket
        )


def _output(event: _Json, **fields: str) -> _Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}
