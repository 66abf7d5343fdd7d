"""Claude Code's side of a command hook: the event on standard input, and the answer."""

import json
from typing import IO, Any, NamedTuple

from governor._values.clip import clip_text

BEFORE, AFTER, FAILED, PROMPT = EVENTS = (
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
)
MAX_BYTES = 32_000_000
_LONGEST_ID = 200
_LONGEST_CONTEXT = 9000
"""Claude Code takes 10,000 characters at most."""

Answer = dict[str, Any]


class Event(NamedTuple):
    name: str
    session_id: str
    agent_id: str | None = None
    """Set inside a subagent."""
    tool: str = ""
    arguments: Any = None
    result: Any = None
    was_interrupted: bool = False


def read_event(source: IO[bytes]) -> Event | None:
    """None for an event that is not ours. No `ValueError` from here quotes the input."""
    fields = _read_object(source)
    name = _name(fields, "hook_event_name")
    if name not in EVENTS:
        return None
    session_id = _name(fields, "session_id")
    if name == PROMPT:
        return Event(name, session_id)
    tool, arguments = _name(fields, "tool_name"), fields.get("tool_input")
    if tool == "Bash" and isinstance(arguments, dict):
        arguments.pop("description", None)  # a caption, which the model rewords as it repeats
    return Event(
        name,
        session_id,
        _name(fields, "agent_id") if fields.get("agent_id") else None,
        tool,
        arguments,
        fields.get("error" if name == FAILED else "tool_response"),
        fields.get("is_interrupt") is True,
    )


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


def deny(reason: str) -> Answer:
    """There is no `allow`, which would skip the user's own permission prompt."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE, **decision}}


def stop(reason: str) -> Answer:
    return {"continue": False, "stopReason": f"governor stopped this run: {reason}"}


def tell_user(message: str) -> Answer:
    return {"systemMessage": f"governor hook: {message}"}


def settings_for(command: str) -> dict[str, Any]:
    """What goes into `.claude/settings.json`. With no matcher, a hook sees every tool."""
    return {
        "hooks": {name: [{"hooks": [{"type": "command", "command": command}]}] for name in EVENTS}
    }
