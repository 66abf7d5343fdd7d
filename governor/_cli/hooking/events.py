"""The agent's side of a command hook: the event on standard input, and the answer.

The protocol is Claude Code's. Codex speaks a part of it.
"""

import json
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

from governor._values.clip import clip_text
from governor._values.step import ToolCall
from governor._wire.claude_code import LONGEST_HOOK_SECONDS, call_in, is_from_person
from governor._wire.fields import each

BEFORE, AFTER, FAILED, BATCH, PROMPT, END = EVENTS = (
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "UserPromptSubmit",
    "SessionEnd",
)
MAX_BYTES = 32_000_000
_LONGEST_ID = 200
_LONGEST_CONTEXT = 9000
"""Claude Code takes 10,000 characters at most."""
_SECONDS_AT_END = 10
"""Unless its settings ask for more, a hook gets too little time there for a busy machine."""
_WRAP = "For an exit code and a budget in dollars, start the agent under `governor wrap`."

Answer = dict[str, Any]


class Event(NamedTuple):
    name: str
    session_id: str
    agent_id: str | None = None
    """Set inside a subagent."""
    calls: Sequence[ToolCall] = ()
    is_persons: bool = False
    """A person wrote the prompt, or interrupted the call."""
    is_codex: bool = False


def read_event(source: IO[bytes]) -> Event | None:
    """None for an event that is not ours. No `ValueError` from here quotes the input."""
    fields = _read_object(source)
    name = _name(fields, "hook_event_name")
    if name not in EVENTS:
        return None
    return Event(
        name,
        _name(fields, "session_id"),
        _name(fields, "agent_id") if fields.get("agent_id") else None,
        _calls(name, fields),
        is_persons=is_from_person(fields) if name == PROMPT else fields.get("is_interrupt") is True,
        is_codex="turn_id" in fields,
    )


def _calls(name: str, fields: dict[str, Any]) -> list[ToolCall]:
    if name in (PROMPT, END):
        return []
    if name == BATCH:
        return list(map(call_in, each(fields, "tool_calls")))
    _name(fields, "tool_name")
    return [failed(call_in(fields), fields.get("error")) if name == FAILED else call_in(fields)]


def failed(call: ToolCall, result: object) -> ToolCall:
    return call.model_copy(update={"result": result, "error": True})


def _read_object(source: IO[bytes]) -> dict[str, Any]:
    content = source.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"the event is longer than {MAX_BYTES:,} bytes")
    try:
        fields = json.loads(content.decode("utf-8-sig", errors="replace"))
    except RecursionError:
        raise ValueError("the event is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"standard input is not JSON ({error})") from None
    if not isinstance(fields, dict):
        raise ValueError("standard input is not a JSON object")
    return fields


def _name(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not (isinstance(value, str) and value):
        raise ValueError(f"the event has no {key}")
    return clip_text(value, _LONGEST_ID)


def nudge(event: Event, message: str) -> Answer:
    context = clip_text(message, _LONGEST_CONTEXT)
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}}


def with_nudge(answer: Answer, event: Event, message: str) -> Answer:
    key = "hookSpecificOutput"
    return answer | {key: answer.get(key, {}) | nudge(event, message)[key]}


def deny(reason: str) -> Answer:
    """There is no `allow`, which would skip the user's own permission prompt."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE, **decision}}


def stop(event: Event, reason: str) -> Answer:
    """`systemMessage` is the only part that reaches the JSON stream of `claude -p`."""
    said = f"governor stopped this run: {reason}"
    if not event.is_codex:
        return {"continue": False, "stopReason": said, "systemMessage": said}
    # To Codex, `continue` does not end a turn, and beside a denial it lets the call through.
    order = f"{said}. Every further tool call will be denied. Tell the user so, and end your turn."
    limit = f"{said}. A hook can only deny Codex's calls. To end its turn, use `governor wrap`."
    return (deny(order) if event.name == BEFORE else nudge(event, order)) | {"systemMessage": limit}


def last_words(reason: str) -> str:
    return f"governor stopped this run: {reason}. {_WRAP}"


def tell_user(message: str) -> Answer:
    return {"systemMessage": f"governor hook: {message}"}


def settings_for(command: str, *, may_pause: bool) -> dict[str, Any]:
    """What goes into `.claude/settings.json`. With no matcher, a hook sees every tool."""
    hook: dict[str, object] = {"type": "command", "command": command}
    hook |= {"timeout": LONGEST_HOOK_SECONDS} if may_pause else {}
    hooks = dict.fromkeys(EVENTS, hook) | {END: hook | {"timeout": _SECONDS_AT_END}}
    return {"hooks": {name: [{"hooks": [each]}] for name, each in hooks.items()}}
