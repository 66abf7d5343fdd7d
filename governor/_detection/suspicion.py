"""The broad first stage: suspects a run whose steps add nothing, whatever the reason.

Work whose progress is all in numbers looks the same to it, so it never halts a run. A suspicion is
a question for the classifier. Without one it is a nudge, later and for fewer kinds of step.
"""

from typing import Any

from governor._detection import wording
from governor._detection.cues import SHORT, WORDY, amount_said, is_filler
from governor._detection.findings import CHANGES, PROGRESS, RECHECKS, Finding, Kind
from governor._values.verdict import Verdict

# Staleness is counted in steps that add nothing. These are for a patience of 1.
_ASKS_AT = 3.5
_NUDGES_AT = 8
_WORN_BY_A_NEW_RESULT = 0.15
_BARELY_NEW = 0.25


def suspect(
    state: dict[str, Any], findings: list[Finding], patience: float, now: int, *, can_ask: bool
) -> Verdict | None:
    """Add step number `now` to the staleness, and say whether that has grown suspicious."""
    staleness = min(map(_staleness_of, findings))
    if not staleness:
        if "level" in state:
            share = max(finding.new_in_result for finding in findings)
            state["level"] *= 1 - _WORN_BY_A_NEW_RESULT * share
            if state["level"] < 0.5:
                start_again(state)
        return None
    level = state["level"] = state.get("level", 0) + staleness
    count = state["count"] = state.get("count", 0) + 1
    first, raised = state.setdefault("first", now), state.get("raised", 0)
    # Each suspicion doubles the wait for the next, so a long healthy run is seldom disturbed.
    if level < (_ASKS_AT if can_ask else _NUDGES_AT) * max(patience, 1) * 2**raised:
        return None
    if not can_ask and not any(map(_is_worth_a_nudge, findings)):
        return None
    start_again(state)
    state["raised"] = raised + 1
    return wording.stale_steps(findings, count, [first, now])


def start_again(state: dict[str, Any]) -> None:
    for key in "level", "count", "first":
        state.pop(key, None)


def _staleness_of(finding: Finding) -> float:
    kind = finding.kind
    if kind not in PROGRESS and kind is not Kind.REMARK:
        return 0.5 if kind in RECHECKS else 1
    if finding.new_in_result > _BARELY_NEW:
        return 0
    if kind is Kind.ADVANCE:
        return 1  # at most a field that differs each time, such as an id made of letters
    # A receipt never says much, so there it is the call that has to be new.
    is_all_in_the_call = finding.as_recheck is Kind.ROUTINE
    return 0 if finding.new_in_result or (is_all_in_the_call and finding.new_in_call) else 1


def _is_worth_a_nudge(finding: Finding) -> bool:
    """In a change or a terse result, the numbers that differ are likely to be the work itself."""
    if finding.kind is Kind.NEW_FAILURE:
        return True
    said, least = finding.result[: 2 * SHORT], WORDY if finding.tool else WORDY // 2
    return finding.kind not in CHANGES and amount_said(said) >= least and not is_filler(said)
