"""mini-swe-agent trajectories: commands are fenced blocks, and results come as the user."""

import re

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import Record, child, dollars, instant, role_of, text_of
from governor._transcripts.formats import openai_chat

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")
_TIMEOUT = "The last command <command>"


def recognises(message: Record) -> bool:
    return message.get("role") == "user" and text_of(message.get("content")).startswith(
        "<returncode>"
    )


def add(conversation: Conversation, message: Record) -> None:
    extra = child(message, "extra")
    response = child(extra, "response")
    conversation.set_time(
        instant(message.get("timestamp") or extra.get("timestamp") or response.get("created"))
    )
    text = text_of(message.get("content"))
    if role_of(message) == "assistant":
        turn = openai_chat.add_reply(conversation, message)
        openai_chat.add_billing(turn, response)
        turn.cost = dollars(extra, "cost") or turn.cost
        blocks = [part.partition("\n```") for part in _FENCE.split(text)[1:]]
        commands = [command for command, closed, _ in blocks if closed]
        if len(commands) == 1 and not turn.calls:
            turn.call("bash", {"command": commands[0].strip()})
    elif role_of(message) == "user" and conversation.turns:
        # With no call to answer, this is the harness's reminder of the format.
        conversation.result("", text, text.startswith(_TIMEOUT) or None)
    else:
        openai_chat.add(conversation, message)
