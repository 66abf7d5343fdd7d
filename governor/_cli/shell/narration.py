"""What `governor run` says between the command's own output, and at the end."""

import shlex
import time
from collections.abc import Mapping
from typing import Any

from governor import Outcome
from governor._cli.output import duration, money, say
from governor._values.stop import Kind, stop_behind

_UNKNOWN_COST = (
    "the command reported no cost that can be counted. Use claude -p --output-format stream-json "
    "--verbose, or codex exec --json with --model, or say what a step costs with --reserve"
)
_ADVICE_FOR_PYTHON = ("empty_step", "unknown_cost")


def narrate(event: Mapping[str, Any]) -> None:
    if event["event"] == "run_started":
        say(f"run {event['run_id']} {'resumed' if event['resumed'] else 'started'}")
    elif event["event"] == "iteration":
        say(f"step {event['iteration']}: {', '.join(_facts(event))}")
    elif event["event"] == "paused":
        say(f"paused for up to {duration(max(event['until'] - time.time(), 0))}: {event['reason']}")
        say(how_to_decide(event["run_id"]))
    elif event["event"] == "approved":
        say(f"approved by {event['by']}" if event["by"] else "approved")
    elif event["event"] == "limit_raised":
        say("going on, since the limit was raised")
    elif event["event"] == "budget_low":
        say("warning: most of the budget is spent")
    elif (
        event["level"] == "warning"
        and event["event"] not in _ADVICE_FOR_PYTHON
        and event.get("reason")
    ):
        say(f"warning: {event['reason']}")


def how_to_decide(run_id: str) -> str:
    return f"decide with `governor approve {shlex.quote(run_id)}` or `kill`, on the same store"


def _facts(step: Mapping[str, Any]) -> list[str]:
    facts = [f"at {duration(step['elapsed'])}"]
    if step["cost"]:
        facts.append(f"{'about ' * step['estimated']}{money(step['cost'])}")
    if step["score"] is not None:
        facts.append(f"score {step['score']:g}")
    if step["failure"]:
        facts.append("failed")
    if step["action"] != "continue" and step.get("dry_run"):
        facts.append(f"would {step['action']} ({step['reason']})")
    elif step["action"] == "nudge":  # the last line tells of a halt
        facts.append(f"nudged ({step['reason']})")
    elif step["false_done"]:
        facts.append("false done")
    return facts


def sum_up(outcome: Outcome) -> None:
    steps = f"{outcome.iterations} step{'' if outcome.iterations == 1 else 's'}"
    spent = f", {money(outcome.spent)}" if outcome.spent else ""
    say(f"{outcome.status}: {_reason(outcome)} ({steps}, {duration(outcome.elapsed)}{spent})")


def _reason(outcome: Outcome) -> str:
    if stop_behind(outcome).kind is Kind.UNKNOWN_COST:
        return _UNKNOWN_COST
    if outcome.condition == "RepeatedFailure":
        return f"{outcome.evidence.get('count')} steps in a row failed alike: {outcome.error}"
    return outcome.reason


def as_document(outcome: Outcome) -> dict[str, Any]:
    return {
        "run_id": outcome.run_id,
        "status": str(outcome.status),
        "condition": outcome.condition,
        "reason": _reason(outcome),
        "evidence": dict(outcome.evidence),
        "iterations": outcome.iterations,
        "spent": outcome.spent,
        "elapsed": round(outcome.elapsed, 3),
        "nudges": outcome.nudges,
        "escalations": outcome.escalations,
    }
