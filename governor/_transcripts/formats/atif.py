"""The Agent Trajectory Interchange Format: one turn for each step of the agent."""

from governor._transcripts.fields import (
    Record,
    child,
    dollars,
    instant,
    objects,
    role_of,
    usage_in,
)
from governor._transcripts.turns import Turns
from governor._wire.fields import prompt, string, text_of, tool_call, tool_result
from governor._wire.values import Prompt, Reply


def recognises(document: Record) -> bool:
    return string(document, "schema_version").upper().startswith("ATIF")


def add(model: str, turns: Turns, step: Record) -> None:
    """`model` is the trajectory's, which a step may override."""
    turns.set_time(instant(step.get("timestamp")))
    match role_of(step, "source"):
        case "user":
            turns.prompt(prompt(step.get("message")))
        case "assistant":
            _add_turn(turns, step, string(step, "model_name") or model)


def _add_turn(turns: Turns, step: Record, model: str) -> None:
    calls = [
        tool_call(
            string(call, "function_name"), call.get("arguments"), string(call, "tool_call_id")
        )
        for call in objects(step.get("tool_calls"), "tool_calls")
    ]
    usage, cost = usage_in(step, "metrics", model), dollars(child(step, "metrics"), "cost_usd")
    turns.reply(Reply(text_of(step.get("message")), calls, usage, cost))
    for seen in objects(child(step, "observation").get("results"), "results"):
        turns.prompt(
            Prompt(results=[tool_result(string(seen, "source_call_id"), seen.get("content"))])
        )
