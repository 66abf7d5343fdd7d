"""Which events are worth a person's attention, and each as a sentence."""

from collections.abc import Mapping
from typing import Any

from governor._display.text import money

Event = Mapping[str, Any]


def is_alert(event: Event) -> bool:
    if event["event"] == "run_ended":
        return event["status"] not in ("complete", "cancelled")
    return event["event"] in ("budget_alert", "paused")


def sentence(event: Event) -> str:
    trial = "Dry run: " if event.get("dry_run") else ""
    if event["event"] == "budget_alert":
        return trial + _about_budget(event)
    happened = "is paused" if event["event"] == "paused" else f"ended as {event['status']}"
    return f"{trial}Run {event['run_id']} {happened}: {event['reason']}."


def _about_budget(event: Event) -> str:
    spell = "{:,} tokens".format if event.get("unit") == "tokens" else money
    period = f" for {event['period']}" if event["period"] else ""
    if event["percent"] < 100:
        state = f"has reached {event['percent']}%"
    else:
        state = "is used up" if event["spent"] >= event["limit"] else "has refused a step"
    spent = f"{spell(event['spent'])} of {spell(event['limit'])} is spent"
    return f"The budget {event['key']}{period} {state}: {spent}."
