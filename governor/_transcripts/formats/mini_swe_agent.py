"""mini-swe-agent trajectories: commands are fenced blocks, and results come as the user."""

import re

from governor._transcripts.fields import Record, checked_usage, child, dollars, instant, role_of
from governor._transcripts.formats import messages
from governor._transcripts.turns import Turns
from governor._wire.chat import CHAT
from governor._wire.fields import text_of, tool_call, tool_result
from governor._wire.values import Prompt, Reply

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")
_TIMEOUT = "The last command <command>"


def recognises(message: Record) -> bool:
    is_users = message.get("role") == "user"
    return is_users and text_of(message.get("content")).startswith("<returncode>")


def add(turns: Turns, message: Record) -> None:
    extra = child(message, "extra")
    response = child(extra, "response")
    turns.set_time(
        instant(message.get("timestamp") or extra.get("timestamp") or response.get("created"))
    )
    role, text = role_of(message), text_of(message.get("content"))
    if role == "user" and turns.last:
        if turns.last.calls:  # with no call to answer, this is the harness's reminder of the format
            turns.prompt(Prompt(results=[tool_result("", text, text.startswith(_TIMEOUT) or None)]))
        return
    messages.add(CHAT, turns, message)
    if role == "assistant" and (turn := turns.last):
        blocks = [part.partition("\n```") for part in _FENCE.split(text)[1:]]
        calls = [tool_call("bash", {"command": code.strip()}) for code, end, _ in blocks if end]
        checked_usage(child(response, "usage"))
        is_action = len(calls) == 1 and not turn.calls
        turn.add(CHAT.billed(Reply(calls=calls if is_action else ()), response))
        turn.cost = dollars(extra, "cost") or turn.cost
