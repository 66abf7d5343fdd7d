"""From what is known about a finished step to one decision, and the wording of every stop.

It owns nothing and does no I/O. In order of strength:

1. An ending that the step declares, a condition that raised, or a cost that must not go uncounted.
2. The step is done, and verified if there is a check.
3. A kill, an unknown cost, then the first condition that halts.
4. The classifier, if a condition is suspicious.
5. Nudges, all of which reach the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from governor._conditions.contract import Condition
from governor._money.budgets import Standing, Unpriced
from governor._money.spending import Obstacle
from governor._values.clip import clip_text, describe
from governor._values.errors import (
    MissingLabel,
    PermanentError,
    StoreError,
    caused_by,
    is_cancellation,
)
from governor._values.http_errors import missing, sent_status
from governor._values.money import USD, dollars, show
from governor._values.outcome import Status
from governor._values.step import Step
from governor._values.stop import Kind, Shortfall, Stop
from governor._values.verdict import Verdict

Decision = Verdict | Stop
"""Go on, perhaps with a nudge, or stop."""

CONTINUE = Verdict()
CUT_SHORT = Verdict(reason="the step was cut short")


class Said(NamedTuple):
    condition: Condition
    verdict: Verdict


@dataclass(slots=True)
class Facts:
    step: Step
    verdicts: Sequence[Said] = ()
    """From the conditions that had something to say, in their order."""
    fault: Stop | None = None
    """A condition raised."""
    unknown_cost: Stop | None = None
    outside: Stop | None = None
    """A kill, or the limit that a dry run let this step pass."""
    may_verify: bool = False
    may_escalate: bool = False
    check: str | None = None
    """Once `verify` has been tried: `"passed"`, `"failed"` or `"not_run"`."""
    classifier_halt: Verdict | None = None


class Ask(Enum):
    """What has to be found out first, since that takes time or money."""

    VERIFY = auto()
    CLASSIFIER = auto()


def decide(facts: Facts) -> Decision | Ask:
    step, unknown = facts.step, facts.unknown_cost
    if stop := declared(step) or facts.fault or _denied(step.error):
        return stop
    if unknown and not unknown.yields:
        return unknown
    if is_done(step):
        if facts.may_verify:
            return Ask.VERIFY
        if facts.check in (None, "passed"):
            return DONE
    if stop := facts.outside or unknown or first_halt(step, facts.verdicts):
        return stop
    if facts.may_escalate and suspicions(facts.verdicts):
        return Ask.CLASSIFIER
    if facts.classifier_halt:
        return _halted(facts.classifier_halt, Kind.LOOP)
    return _nudge(facts) if facts.verdicts or facts.check else CONTINUE


def is_done(step: Step) -> bool:
    return step.done and step.error is None and not step.blocked


def suspicions(verdicts: Sequence[Said]) -> list[Verdict]:
    return [verdict for _, verdict in verdicts if verdict.action == "suspect"]


def first_halt(step: Step, verdicts: Sequence[Said]) -> Stop | None:
    for condition, verdict in verdicts:
        if verdict.action == "halt":
            stop = _halted(verdict, Kind.LOOP if condition._finds_loops else Kind.HALT)
            if stop.status is Status.FAILED and step.error is not None:
                return replace(stop, detail=describe(step.error))
            return stop
    return None


def _halted(halt: Verdict, kind: Kind) -> Stop:
    status = halt.status or Status.HALTED
    return Stop(status, halt.condition, halt.reason, halt.evidence, kind=kind, yields=True)


def _nudge(facts: Facts) -> Verdict:
    nudges = [_NOT_DONE[facts.check]] if facts.check else []
    nudges += [verdict for _, verdict in facts.verdicts]
    message = "\n\n".join(dict.fromkeys(nudge.message or nudge.reason for nudge in nudges))
    return replace(nudges[0], action="nudge", message=message)


_NOT_DONE = {
    "failed": Verdict(
        "nudge",
        "verify",
        "false done: the step said that it was done, but the check did not pass",
        "You said that the task is done, but its check does not pass. Find what is still "
        "missing and fix it, or say what blocks you.",
    ),
    "not_run": Verdict(
        "nudge",
        "verify",
        "the step said that it was done, but the check was not run",
        "You said that the task is done, but its check could not be run, so that is not "
        "confirmed. Make sure that the check can run, or say what blocks it.",
    ),
}

# The stops that the runtime itself makes

DONE = Stop(Status.COMPLETE, None, "the step was done", kind=Kind.DONE)
RETURNED = Stop(Status.COMPLETE, None, "the loop ended by itself", kind=Kind.RETURNED)
KILLED = Stop(Status.KILLED, "kill", "the run was killed", {"by": "kill"}, kind=Kind.KILL)
OPEN_ELSEWHERE = Stop(
    Status.FAILED, "store", "a run with this run_id is open elsewhere; end it or pass another id"
)
LOST = Stop(
    Status.FAILED, "store", "another process took this run over while this one did not answer"
)
FORKED_FROM_MEMORY = Stop(
    Status.FAILED,
    "store",
    "a forked worker cannot charge a budget on the memory store, which stays in its parent "
    "process; pass store='sqlite:///governor.db'",
)


def declared(step: Step) -> Stop | None:
    """An ending, other than being done, that the step itself asks for."""
    if step.blocked:
        reason = "the agent needs something that only a person can supply"
        return Stop(Status.BLOCKED, None, reason, detail=clip_text(step.blocked))
    if step.error is not None and caused_by(step.error, (PermanentError,)):
        reason = "the step failed for good"
        return Stop(Status.FAILED, None, reason, {"error": "PermanentError"}, describe(step.error))
    return None


def _denied(error: object) -> Stop | None:
    need = None if error is None else missing(error)
    if need is None:
        return None
    status = sent_status(error)
    reason = f"the run needs {need}: a request was refused"
    reason += f" with HTTP {status}" if status else ""
    return Stop(Status.BLOCKED, None, reason, {"missing": need, "http_status": status})


def escaped(error: BaseException) -> Stop:
    """For an exception that leaves the run's block."""
    kind = type(error).__name__
    if is_cancellation(error):
        return Stop(Status.CANCELLED, None, f"cancelled from outside by {kind}")
    failed = Stop(
        Status.FAILED, None, "an exception left the run", {"error": kind}, describe(error)
    )
    return replace(_denied(error) or failed, error=error)


def unverified(check: str) -> Stop:
    why = "did not pass" if check == "failed" else "could not be run"
    reason = f"the loop ended by itself, but the check of done {why}"
    return Stop(Status.FAILED, "verify", reason, {"check": check})


def store_failed(error: StoreError) -> Stop:
    return Stop(Status.FAILED, "store", str(error), kind=Kind.OUTAGE, error=error)


def unsaved(error: Exception) -> Stop:
    reason = "the run could not be saved, since run.state() may hold only JSON"
    return Stop(Status.FAILED, "store", reason, detail=describe(error), error=error)


def guard_raised(title: str, error: BaseException) -> Stop:
    if isinstance(error, MissingLabel):
        return Stop(Status.FAILED, title, str(error), error=error)
    kind = type(error).__name__
    reason = f"{title} raised {kind}, and guards fail closed"
    return Stop(Status.FAILED, title, reason, {"error": kind}, describe(error), error=error)


def passed_down(ancestor_id: str, stop: Stop) -> Stop:
    """An ancestor's stop, as its child reports it."""
    if stop.origin is not None:
        return replace(stop, error=None)
    reason, evidence = f"run {ancestor_id} stopped: {stop.reason}", {"run_id": ancestor_id}
    evidence = {**stop.evidence, **evidence}
    return replace(
        stop, reason=reason, evidence=evidence, origin=ancestor_id, at_origin=stop, error=None
    )


def _for_run(run_id: str, owner_id: str, stop: Stop) -> Stop:
    return stop if owner_id == run_id else passed_down(owner_id, stop)


def refused(obstacle: Obstacle, run_id: str, *, shows_request: bool = False) -> Stop:
    if obstacle.decision == "lost":
        return LOST
    if obstacle.standing is None:
        return _for_run(run_id, obstacle.account.name, KILLED)
    return budget_spent(obstacle.standing, run_id, shows_request=shows_request)


def _number(quantity: int, unit: int) -> float:
    return dollars(quantity) if unit == USD else quantity


def budget_evidence(standing: Standing) -> dict[str, Any]:
    allowance, unit = standing.budget.allowance, standing.unit
    return {
        "unit": "usd" if unit == USD else "tokens",
        "limit": _number(standing.limit, unit),
        "spent": _number(standing.spent, unit),
        "key": allowance.key,
        "period": standing.account.period if allowance.per else None,
    }


def _budget_name(standing: Standing) -> str:
    allowance = standing.budget.allowance
    name = f"the budget of {show(standing.limit, standing.unit)}"
    if allowance.per:
        name += f" per {allowance.per}"
    return name if allowance.key is None else f"{name} for {allowance.key!r}"


def shortfall(standing: Standing) -> Shortfall:
    budget, _, unit, limit, spent, needed = standing
    key, per, wanted = budget.allowance.key, budget.allowance.per, spent + (needed or 1)
    amount = _number(max(wanted, limit + 1) - (0 if key else limit), unit)
    return Shortfall("usd" if unit == USD else "tokens", amount, key, per)


def budget_spent(standing: Standing, run_id: str, *, shows_request: bool = False) -> Stop:
    budget, _, unit, limit, spent, needed = standing
    reason = f"{show(spent, unit)} of {_budget_name(standing)} is spent"
    if spent < limit:
        reason += (
            f", and the next step {f'needs {show(needed, unit)}' if needed else 'does not fit'}"
        )
        if standing.has_room:
            reason += " beside what the steps around it have reserved"
    title, evidence, lack = budget.allowance.title, budget_evidence(standing), shortfall(standing)
    if shows_request or budget.run_id != run_id or standing.has_room:
        lack = lack._replace(step_size=max(needed or 1, limit + 1 - spent))
    stop = Stop(Status.EXHAUSTED, title, reason, evidence, kind=Kind.LIMIT, shortfall=lack)
    return _for_run(run_id, budget.run_id, stop)


def waiting_for(standing: Standing) -> str:
    return f"other steps have reserved the rest of {_budget_name(standing)}"


def waited_in_vain(standing: Standing, seconds: float) -> Stop:
    reason = f"{waiting_for(standing)}, and none of them has spent anything in {seconds:g} s"
    title = standing.budget.allowance.title
    return Stop(Status.EXHAUSTED, title, reason, budget_evidence(standing))


def unbounded(cap: Unpriced) -> Stop:
    if cap.usage and cap.usage.model:
        reason = (
            "a hard cap has to know the most that a step can cost, and there is no price for "
            f"{clip_text(cap.usage.model, 200)!r}; give Budget(prices=...) or Budget(reserve=...); "
            "for a command, [prices] in its policy file or --reserve"
        )
    elif cap.unit == USD:
        reason = (
            "a hard cap has to know the most that a step can cost, and this step shows no request "
            "with a known price; give Budget(reserve=...) or --reserve"
        )
    else:
        reason = (
            "a hard cap has to know the most tokens that a step can use, and this step shows no "
            "request; give Budget(tokens=..., reserve=...), with no dollars in the same budget"
        )
    return Stop(Status.FAILED, cap.budget.allowance.title, reason)


def unknown_cost(unpriced: Unpriced, run_id: str) -> Stop:
    budget, unit, usage = unpriced
    if unit != USD:
        reason = "a step's tokens are unknown; give Step(usage=Usage(...))"
    elif usage is not None and usage.model and usage.input_tokens + usage.output_tokens:
        reason = (
            f"a step's cost is unknown, as there is no price for {clip_text(usage.model, 200)!r}; "
            "give Budget(prices=...), Step(cost=...) or Budget(reserve=...); for a command, "
            "[prices] in its policy file or --reserve"
        )
    else:
        reason = (
            "a step's cost is unknown; give Step(cost=...), or Step(usage=...) with a model that "
            "has a price (see Budget(prices=...)), or Budget(reserve=...); for a command, --reserve"
        )
    # Were finishing to beat it, short runs could spend a shared budget's tokens unseen for ever.
    is_shared = budget.allowance.key is not None or budget.run_id != run_id
    stop = Stop(
        Status.EXHAUSTED,
        budget.allowance.title,
        reason,
        {"cost": "unknown"},
        kind=Kind.UNKNOWN_COST,
        yields=not (is_shared and usage is not None),
    )
    return _for_run(run_id, budget.run_id, stop)


def with_message(message: str, verdict: Verdict) -> Verdict:
    """An approval's message, ahead of any other nudge."""
    if verdict.action == "nudge":
        return replace(verdict, message=f"{message}\n\n{verdict.message}")
    return Verdict("nudge", "approval", "a person let the run go on, with a message", message)


def overrun(seconds: float) -> TimeoutError:
    return TimeoutError(f"the step took longer than {seconds:g} s")
