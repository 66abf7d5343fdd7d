"""OpenAI Chat Completions messages: one turn for each assistant message."""

from governor._transcripts.conversation import Conversation, Turn
from governor._transcripts.fields import (
    Record,
    child,
    dollars,
    objects,
    result_of,
    role_of,
    string,
    text_of,
    usage_of,
)
from governor._transcripts.records import decode_or_keep


def recognises(message: Record) -> bool:
    return message.get("role") == "tool" or bool(message.get("tool_calls"))


def add(conversation: Conversation, message: Record) -> None:
    match role_of(message):
        case "assistant":
            add_reply(conversation, message)
        case "tool" | "function":
            conversation.observe(string(message, "tool_call_id"), result_of(message.get("content")))
        case "user":
            conversation.user(text_of(message.get("content")))


def add_reply(conversation: Conversation, message: Record) -> Turn:
    turn = conversation.reply()
    turn.say(text_of(message.get("content")))
    calls = objects(message.get("tool_calls"), "tool_calls")
    if not calls and child(message, "function_call"):
        calls = [child(message, "function_call")]
    for call in calls:
        function = child(call, "function") or child(call, "custom") or call
        arguments = decode_or_keep(function.get("arguments", function.get("input")))
        turn.call(string(function, "name"), arguments, string(call, "id"))
    add_billing(turn, message)
    return turn


def add_billing(turn: Turn, response: Record) -> None:
    usage = child(response, "usage")
    turn.usage = usage_of(usage, string(response, "model"))
    turn.cost = dollars(usage, "cost")
