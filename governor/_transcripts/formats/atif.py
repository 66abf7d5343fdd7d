"""The Agent Trajectory Interchange Format: one turn for each step of the agent."""

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import (
    Record,
    child,
    dollars,
    instant,
    objects,
    result_of,
    role_of,
    string,
    text_of,
    usage_of,
)


def recognises(document: Record) -> bool:
    return string(document, "schema_version").upper().startswith("ATIF")


def add(model: str, conversation: Conversation, step: Record) -> None:
    """`model` is the trajectory's, which a step may override."""
    conversation.set_time(instant(step.get("timestamp")))
    match role_of(step, "source"):
        case "user":
            conversation.user(text_of(step.get("message")))
        case "assistant":
            _add_turn(conversation, step, string(step, "model_name") or model)


def _add_turn(conversation: Conversation, step: Record, model: str) -> None:
    turn = conversation.reply()
    turn.say(text_of(step.get("message")))
    turn.cost = dollars(child(step, "metrics"), "cost_usd")
    turn.usage = usage_of(child(step, "metrics"), model)
    for call in objects(step.get("tool_calls"), "tool_calls"):
        name, call_id = string(call, "function_name"), string(call, "tool_call_id")
        turn.call(name, call.get("arguments"), call_id)
    for result in objects(child(step, "observation").get("results"), "results"):
        conversation.observe(string(result, "source_call_id"), result_of(result.get("content")))
