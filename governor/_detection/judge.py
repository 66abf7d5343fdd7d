"""The loop detector as pure functions over a run's saved state, a JSON dict."""

from math import isfinite
from typing import Any

from governor._detection import ladder, wording
from governor._detection.evidence import Evidence
from governor._detection.fingerprints import call_signature
from governor._detection.fixed_rules import FixedRules
from governor._detection.settings import Settings
from governor._values.step import Step, ToolCall
from governor._values.verdict import Verdict

State = dict[str, Any]


def judge(state: State, settings: Settings, step: Step, number: int) -> Verdict | None:
    """Add the step with this 1-based `number` to `state`, and say what should follow."""
    if step.user:
        state.clear()
        return None
    at = step.at or 0
    gap, state["at"] = at - state.get("at", at), at
    if _scored_higher(state, step.score):
        state.pop("evidence", None)
        state.pop("ladder", None)
    calls = [call for call in step.calls if call.name not in settings.exempt_tools]
    if not calls and (step.calls or not step.text or step.text.isspace()):
        return None

    evidence = Evidence(state.setdefault("evidence", {}), settings)
    charge = evidence.add(calls, step.text, number, gap)
    rungs = state.setdefault("ladder", {})
    weighed = ladder.climb(rungs, charge, settings.patience, number) if charge else None
    state["flagged"] = weighed is not None
    if calls and (settings.block_after or settings.cycle_after or settings.idle_tools):
        return _with_fixed_rules(state, settings, calls, number, weighed)
    return weighed


def note_nudge(state: State, settings: Settings) -> None:
    """Record that the latest verdict reached the model as a nudge."""
    if state.get("flagged"):
        ladder.nudge_was_delivered(state.setdefault("ladder", {}))
        Evidence(state.setdefault("evidence", {}), settings).nudge_was_delivered()
    FixedRules(state.get("rules", {}), settings).nudge_was_delivered()


def refusal(state: State, settings: Settings, name: str, arguments: object) -> str | None:
    """Text to give the model in place of making this call. It changes nothing."""
    unheeded = Evidence(state.get("evidence", {}), settings).refusing
    if name in settings.exempt_tools or not (settings.block_after or unheeded):
        return None
    call = call_signature(name, arguments, settings.ignore_arguments)
    if settings.block_after:
        refuses = FixedRules(state.get("rules", {}), settings).blocks(call)
        why = f"{settings.block_after} identical calls in a row are not allowed"
    else:
        refuses = call in unheeded
        why = "it gave the same result again after a warning"
    return wording.refusal(name, why) if refuses else None


def _with_fixed_rules(
    state: State, settings: Settings, calls: list[ToolCall], number: int, weighed: Verdict | None
) -> Verdict | None:
    rules = FixedRules(state.setdefault("rules", {}), settings)
    counted = rules.count(calls, number)
    if weighed is None or weighed.action != "halt":
        return counted or weighed
    return counted if rules.block_is_ahead() else weighed


def _scored_higher(state: State, score: float | None) -> bool:
    if score is None or not isfinite(score):
        return False
    best: float = state.get("best_score", score)
    state["best_score"] = max(best, score)
    return score > best
