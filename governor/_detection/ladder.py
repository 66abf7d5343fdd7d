"""Decides what the evidence is worth. Patience sets a limit, and the verdicts climb towards it.

half the limit            a suspicion, once
one step from the limit   a nudge, which no classifier can clear
the limit                 a halt if a nudge has been delivered, or else a nudge
"""

from typing import Any

from governor._detection.evidence import Charge
from governor._detection.wording import account_of
from governor._values.verdict import Verdict

_WARNING_LASTS = 10  # steps without a repeat


def climb(state: dict[str, Any], charge: Charge, patience: float, now: int) -> Verdict | None:
    if charge.signal.halts_from is None:
        return None
    if now - state.get("last_repeat", now) > _WARNING_LASTS:
        state.clear()
    state["last_repeat"] = now
    finding, limit = charge.finding, 1 + 3 * patience
    # The model gets one turn to read a refusal before it is halted for ignoring one.
    unread_refusal = finding.refused and not state.get("refused")
    if finding.refused:
        state["refused"] = True

    base, share = charge.signal.halts_from
    halts_from = base + share * patience
    is_certain = charge.total >= limit and finding.echoes >= halts_from
    is_likely = charge.total >= limit / 2 and finding.echoes >= min(halts_from, 1 + 2 * patience)
    is_first = not state.get("flagged")
    halts = is_certain and state.get("warned") and not unread_refusal
    if not halts and not (is_likely and (is_first or charge.total + charge.weight >= limit)):
        return None

    state["flagged"] = True
    reason, message, evidence = account_of(charge)
    if halts:
        status = "blocked" if charge.need else "halted"
        return Verdict.halt(reason, evidence=evidence, status=status)
    if is_first and not charge.need:  # a classifier could only mistake a need for a loop
        return Verdict.suspect(reason, message=message, evidence=evidence)
    return Verdict.nudge(message, reason=reason, evidence=evidence)


def nudge_was_delivered(state: dict[str, Any]) -> None:
    state["warned"] = True
