"""The optional rules that count turns and weigh nothing."""

from typing import Any

from governor._detection import wording
from governor._detection.fingerprints import call_signature, digest
from governor._detection.settings import Settings
from governor._values.step import ToolCall
from governor._values.verdict import Verdict

_IDLE_NUDGE = 3
_IDLE_HALT = 9
_LARGEST_BATCH = 64
_STEPS_SHOWN = 8


class FixedRules:
    """A view of a run's state, for one step or one question."""

    def __init__(self, state: dict[str, Any], settings: Settings) -> None:
        self._state, self._settings = state, settings

    def count(self, calls: list[ToolCall], now: int) -> Verdict | None:
        """Add step number `now`, which made `calls`."""
        settings = self._settings
        if settings.block_after:
            ignored = settings.ignore_arguments
            made = {call_signature(call.name, call.arguments, ignored) for call in calls}
            self._extend("same_calls", sorted(made)[:_LARGEST_BATCH], now)
        tools = sorted({call.name for call in calls})
        cycle = self._same_tools(tools, now, settings.cycle_after) if settings.cycle_after else None
        idle = self._idle(tools, now) if settings.idle_tools else None
        return idle if cycle is None or (idle and idle.action == "halt") else cycle

    def blocks(self, call: str) -> bool:
        """Whether making `call` now would complete `block_after` of them in a row."""
        streak, limit = self._state.get("same_calls"), self._settings.block_after
        return bool(streak and limit and call in streak["of"] and streak["count"] + 1 >= limit)

    def block_is_ahead(self) -> bool:
        """Whether identical calls in a row have yet to reach the number that the user allows."""
        streak, limit = self._state.get("same_calls"), self._settings.block_after
        return bool(streak and limit and 1 < streak["count"] <= limit)

    def nudge_was_delivered(self) -> None:
        for streak in self._state.values():
            streak["warned"] = streak.get("due", False)

    def _same_tools(self, tools: list[str], now: int, limit: int) -> Verdict | None:
        streak = self._extend("same_tools", digest("\n".join(tools)), now)
        if streak["count"] < limit:
            return None
        shown = wording.names(tools)
        reason = f"{streak['count']} turns in a row called only {', '.join(shown)}"
        advice = "Take a different kind of step"
        return _verdict("same_tools", streak, shown, reason, advice, halts=True)

    def _idle(self, tools: list[str], now: int) -> Verdict | None:
        if not self._settings.idle_tools.issuperset(tools):
            self._state.pop("idle", None)
            return None
        streak = self._extend("idle", digest("idle"), now)
        count = streak["count"]
        if count % _IDLE_NUDGE and count < _IDLE_HALT:
            return None
        shown = wording.names(tools)
        reason = f"{count} turns in a row used only status tools ({', '.join(shown)})"
        advice = "Do the next piece of the work itself"
        return _verdict("idle", streak, shown, reason, advice, halts=count >= _IDLE_HALT)

    def _extend(self, rule: str, of: object, now: int) -> dict[str, Any]:
        streak: dict[str, Any] | None = self._state.get(rule)
        if streak is None or streak["of"] != of:
            streak = self._state[rule] = {"of": of, "count": 0, "steps": []}
        streak["count"] += 1
        streak["steps"].append(now)
        del streak["steps"][1 : 1 - _STEPS_SHOWN]
        return streak


def _verdict(
    rule: str, streak: dict[str, Any], tools: list[str], reason: str, advice: str, *, halts: bool
) -> Verdict:
    steps = list(streak["steps"])
    reason = f"{reason} {wording.span(steps)}"
    evidence = {
        "signature": streak["of"],
        "signal": rule,
        "tools": tools,
        "count": streak["count"],
        "steps": steps,
        "unchanged": ["tools"],
        "changed": [],
    }
    if halts and streak.get("warned"):
        return Verdict.halt(reason, evidence=evidence)
    streak["due"] = True
    return Verdict.nudge(wording.nudge(reason, advice), reason=reason, evidence=evidence)
