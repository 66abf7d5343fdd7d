"""Anthropic Messages: one turn for each assistant message."""

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import (
    Record,
    child,
    objects,
    result_of,
    role_of,
    string,
    usage_of,
)

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")


def recognises(message: Record) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(block, dict) and block.get("type") in (*_CALLS, "tool_result")
        for block in content
    )


def add(conversation: Conversation, message: Record, key: str = "") -> None:
    """Assistant messages with the same `key` are parts of one turn."""
    role, content = role_of(message), message.get("content")
    if role not in ("assistant", "user"):
        return
    turn = conversation.reply(key) if role == "assistant" else None
    if turn:
        turn.usage = usage_of(child(message, "usage"), string(message, "model")) or turn.usage
    blocks = [{"text": content}] if isinstance(content, str) else objects(content, "content")
    for block in blocks:
        if "tool_use_id" in block:
            result, failed = result_of(block.get("content")), bool(block.get("is_error"))
            conversation.result(string(block, "tool_use_id"), result, failed)
        elif turn is None:
            conversation.user(string(block, "text"))
        elif block.get("type") in _CALLS:
            turn.call(string(block, "name"), block.get("input"), string(block, "id"))
        else:
            turn.say(string(block, "text"))
