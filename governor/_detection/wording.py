"""What the detector tells people and the model. It names tools and counts, never their text."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from governor._detection.evidence import Charge
from governor._detection.findings import REFUSED, Finding, Kind
from governor._detection.fingerprints import digest
from governor._detection.intended import Wait
from governor._detection.needs import Need
from governor._values.verdict import Verdict

_MOST_NAMES = 4
_LONGEST_NAME = 64


class Account(NamedTuple):
    reason: str
    message: str
    evidence: dict[str, Any]


class _Phrases(NamedTuple):
    happened: str
    next_move: str
    unchanged: tuple[str, ...]
    changed: tuple[str, ...] = ()


_MOVE_ON = "Use the result that you have, try something different"
_FIND_THE_CAUSE = (
    "The cause is probably not what you have been changing. "
    "Run one check that would tell the possible causes apart"
)
_SAME_FAILURE = _Phrases(
    "different calls met the same failure {times}, last from {who}",
    _FIND_THE_CAUSE,
    unchanged=("failure",),
    changed=("call",),
)
_SAME_RESULT = _Phrases(
    "different calls gave the same result {times}, last from {who}",
    "Your changes are not reaching the result. Test one assumption behind them",
    unchanged=("result",),
    changed=("call",),
)
_OF_CALLS = {
    Kind.REPEAT: _Phrases(
        "{who} returned the same result {times}",
        f"Calling it again will not change that. {_MOVE_ON}",
        unchanged=("arguments", "result"),
    ),
    Kind.NEAR_REPEAT: _Phrases(
        "{who} was called {times}, and only numbers, ids or the order change in its result",
        f"Calling it again will not change that. {_MOVE_ON}",
        unchanged=("wording of the call", "wording of the result"),
        changed=("numbers, ids or order",),
    ),
    Kind.FAILED_REPEAT: _Phrases(
        "{who} returned the same failure {times}",
        "Calling it again will not change that. Read the error and change something first",
        unchanged=("arguments", "failure"),
    ),
    Kind.FAILED_RECHECK: _Phrases(
        "{who} returned the same failure {times}, whatever was tried in between",
        _FIND_THE_CAUSE,
        unchanged=("arguments", "failure"),
        changed=("steps in between",),
    ),
    Kind.SAME_FAILURE: _SAME_FAILURE,
    Kind.FAILED_EXPERIMENT: _SAME_FAILURE,
    Kind.SAME_FAILURE_ELSEWHERE: _SAME_FAILURE,
    Kind.SAME_ERROR: _Phrases(
        "different calls ended in the same error {times}, last from {who}",
        _FIND_THE_CAUSE,
        unchanged=("error lines",),
        changed=("call", "other output"),
    ),
    Kind.SAME_RESULT: _SAME_RESULT,
    Kind.RESHUFFLE: _SAME_RESULT,
    Kind.EXPERIMENT: _SAME_RESULT,
    Kind.NOTHING_FOUND: _Phrases(
        "different calls found nothing {times}, last from {who}",
        "Rewording is unlikely to help. List what does exist, look somewhere else",
        unchanged=("empty result",),
        changed=("call",),
    ),
}
_SAME_REPLY = _Phrases(
    "the model gave the same reply {times}, with no tool call",
    "Saying it again will not move the task on. Take one concrete action",
    unchanged=("text",),
)
_UNANSWERED = _Phrases(
    "the model asked {times} and was not answered",
    "Take one concrete action",
    unchanged=("request for an answer",),
    changed=("text",),
)
_REFUSED_AGAIN = _Phrases(
    "{who} was called with the same arguments {times}, and is now refused",
    _MOVE_ON,
    unchanged=("arguments",),
)
_WAITED = _Phrases(
    "{who} gave the same answer {times}, during a wait",
    "Check whether what you are waiting for is stuck, wait much longer between checks",
    unchanged=("result",),
)
_DID_NOT_WAIT = _Phrases(
    "{who} said to wait {times}, and was asked again at once",
    "Sleep for half a minute or more before the next try, do other work meanwhile",
    unchanged=("result",),
)
_WITHOUT = {
    Need.CREDENTIALS: "Trying again will not supply credentials. Do the parts that need none",
    Need.QUOTA: "Trying again will not restore the quota. Do the parts that do not need it",
    Need.ANSWER: "Nobody is answering. Do the parts that need no answer",
}


def account_of(charge: Charge) -> Account:
    phrases, seen, need = _phrases(charge), charge.finding.seen, charge.need
    tools = names(charge.tools)
    times = f"{seen.times} times {span(seen.steps)}"
    reason = phrases.happened.format(who=", ".join(tools) or "the model", times=times)
    if charge.levels[charge.signal.name] < 0.75 * charge.total:
        reason += ", among other repeats"
    message = nudge(reason, _WITHOUT[need] if need else phrases.next_move)
    evidence: dict[str, Any] = {
        "signature": seen.signature,
        "signal": charge.signal.name,
        "tools": tools,
        "count": seen.times,
        "steps": seen.steps,
        "unchanged": list(phrases.unchanged),
        "changed": list(phrases.changed),
        "levels": {name: round(level, 1) for name, level in sorted(charge.levels.items())},
    }
    if need:
        reason = f"the run lacks {need}: {reason}"
        evidence["missing"] = need.value
    return Account(reason, message, evidence)


def stale_steps(findings: list[Finding], count: int, steps: list[int]) -> Verdict:
    tools = names(finding.tool for finding in findings if finding.tool is not None)
    reason = (
        f"{count} of steps {steps[0]}-{steps[-1]} gave nothing new beyond numbers and ids, "
        f"last from {', '.join(tools) or 'the model'}"
    )
    next_move = "If those numbers are your progress, go on. If not, try something different"
    return _suspicion("stale", reason, next_move, tools, count, steps)


def runaway_reply(step: int) -> Verdict:
    reason = f"the reply in step {step} repeats one passage over and over"
    return _suspicion("runaway_reply", reason, "Take one concrete action", [], 1, [step])


def _suspicion(
    signal: str, reason: str, next_move: str, tools: list[str], count: int, steps: list[int]
) -> Verdict:
    evidence = {
        "signature": digest(f"{signal} {steps}"),
        "signal": signal,
        "tools": tools,
        "count": count,
        "steps": steps,
        "unchanged": ["wording"],
        "changed": [],
    }
    return Verdict.suspect(reason, message=nudge(reason, next_move), evidence=evidence)


def _phrases(charge: Charge) -> _Phrases:
    finding = charge.finding
    if charge.wait is Wait.REAL:
        return _WAITED
    if charge.wait is Wait.HASTY:
        return _DID_NOT_WAIT
    if finding.refused:
        return _REFUSED_AGAIN
    if finding.tool is None:
        return _SAME_REPLY if finding.kind is Kind.REPEAT else _UNANSWERED
    return _OF_CALLS[finding.kind]


def names(tools: Iterable[str]) -> list[str]:
    return [tool[:_LONGEST_NAME] for tool in sorted(set(tools))[:_MOST_NAMES]]


def span(steps: list[int]) -> str:
    return f"in steps {steps[0]}-{steps[-1]}"


def nudge(reason: str, next_move: str) -> str:
    return f"You may be in a loop: {reason}. {next_move}, or stop and say what is missing."


def refusal(tool: str, why: str) -> str:
    return (
        f"This call to {tool[:_LONGEST_NAME]} {REFUSED}: {why}. "
        f"{_MOVE_ON}, or stop and say what is missing."
    )
