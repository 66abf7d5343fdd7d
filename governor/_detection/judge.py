"""The loop detector as pure functions over a run's saved state, a JSON dict."""

from math import isfinite
from typing import Any

from governor._detection import ladder, suspicion, wording
from governor._detection.evidence import Evidence
from governor._detection.fingerprints import call_signature
from governor._detection.fixed_rules import FixedRules
from governor._detection.novelty import runs_away
from governor._detection.settings import Settings
from governor._values.step import Step, ToolCall
from governor._values.verdict import Verdict

State = dict[str, Any]


def judge(
    state: State,
    settings: Settings,
    step: Step,
    number: int,
    *,
    task: str = "",
    can_ask: bool = False,
) -> Verdict | None:
    """Add the step with this 1-based `number` to `state`, and say what should follow.

    `can_ask` says that the run has a classifier.
    """
    at = step.at or 0
    gap, state["at"] = at - state.get("at", at), at
    if _scored_higher(state, step.score):
        _forget_evidence(state)
    calls = [call for call in step.calls if call.name not in settings.exempt_tools]
    outlasts_a_message = "failed_before_message" in state and _fails_again(state, settings, calls)
    verdict = None
    if calls or not (step.calls or not step.text or step.text.isspace()):
        verdict = _two_stages(state, settings, calls, step.text, number, gap, task, can_ask)
    if calls and (settings.block_after or settings.cycle_after or settings.idle_tools):
        verdict = _with_fixed_rules(state, settings, calls, number, verdict)
    if not step.user:
        return verdict
    note_message(state, settings)
    return verdict if outlasts_a_message else None


def note_message(state: State, settings: Settings) -> None:
    """Clear the evidence for a person's message, all but that of the calls that last failed.

    That is held until the next calls show whether they are the same ones.
    """
    failing, evidence = Evidence(state.get("evidence", {}), settings).of_failing_calls()
    kept: State = {key: state[key] for key in ("ladder", "flagged") if key in state}
    state.clear()
    if failing:
        state.update(kept, evidence=evidence, failed_before_message=failing)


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


def _two_stages(
    state: State,
    settings: Settings,
    calls: list[ToolCall],
    text: str,
    number: int,
    gap: float,
    task: str,
    can_ask: bool,
) -> Verdict | None:
    evidence = Evidence(state.setdefault("evidence", {}), settings)
    findings, charge = evidence.add(calls, text, number, gap, task)
    stale = state.setdefault("stale", {})
    verdict = None
    if charge:
        verdict = ladder.climb(state.setdefault("ladder", {}), charge, settings.patience, number)
    state["flagged"] = verdict is not None
    if verdict is not None:
        suspicion.start_again(stale)  # one loop should not be asked about twice
        return verdict
    if runs_away(text):
        return wording.runaway_reply(number)
    if not findings:
        return None
    return suspicion.suspect(stale, findings, settings.patience, number, can_ask=can_ask)


def _with_fixed_rules(
    state: State, settings: Settings, calls: list[ToolCall], number: int, weighed: Verdict | None
) -> Verdict | None:
    rules = FixedRules(state.setdefault("rules", {}), settings)
    counted = rules.count(calls, number)
    if weighed is None or weighed.action != "halt":
        return counted or weighed
    return counted if rules.block_is_ahead() else weighed


def _fails_again(state: State, settings: Settings, calls: list[ToolCall]) -> bool:
    """Whether the first calls after a message hold one that failed before it. If not, forget."""
    if not calls:
        return False
    made = {call_signature(call.name, call.arguments, settings.ignore_arguments) for call in calls}
    if made.isdisjoint(state.pop("failed_before_message")):
        _forget_evidence(state)
        return False
    return True


def _forget_evidence(state: State) -> None:
    for key in "evidence", "ladder", "stale":
        state.pop(key, None)


def _scored_higher(state: State, score: float | None) -> bool:
    if score is None or not isfinite(score):
        return False
    best: float = state.get("best_score", score)
    state["best_score"] = max(best, score)
    return score > best
