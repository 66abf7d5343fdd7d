"""The wording of every stop that the runtime itself makes."""

from dataclasses import replace
from typing import Any

from governor._runtime.bounds import Bound, Room
from governor._runtime.waiting import is_cancellation
from governor._values.clip import clip_text, describe
from governor._values.errors import PermanentError, StoreError, caused_by
from governor._values.http_errors import http_status, missing
from governor._values.money import USD, dollars, show
from governor._values.outcome import Status
from governor._values.step import Step, Usage
from governor._values.stop import Stop

DONE = Stop(Status.COMPLETE, None, "the step was done")
ENDED = Stop(Status.COMPLETE, None, "the loop ended by itself")
KILLED = Stop(Status.KILLED, "kill", "the run was killed", {"by": "kill"})
UNKNOWN_COST = {"cost": "unknown"}
OPEN_ELSEWHERE = Stop(
    Status.FAILED, "store", "a run with this run_id is open elsewhere; end it or pass another id"
)


def unverified(check: str | None) -> Stop:
    why = "did not pass" if check == "failed" else "could not be run"
    reason = f"the loop ended by itself, but the check of done {why}"
    return Stop(Status.FAILED, "verify", reason, {"check": check})


def store_failed(error: StoreError) -> Stop:
    return Stop(Status.FAILED, "store", str(error))


def unsaved(error: Exception) -> Stop:
    reason = "the run could not be saved, since run.state() may hold only JSON"
    return Stop(Status.FAILED, "store", reason, detail=describe(error))


def guard_raised(title: str, error: BaseException) -> Stop:
    kind = type(error).__name__
    reason = f"{title} raised {kind}, and guards fail closed"
    return Stop(Status.FAILED, title, reason, {"error": kind}, describe(error))


def ancestor_stopped(run_id: str, stop: Stop) -> Stop:
    reason = stop.reason if "run_id" in stop.evidence else f"run {run_id} stopped: {stop.reason}"
    return replace(stop, reason=reason, evidence={"run_id": run_id, **stop.evidence})


def declared(step: Step) -> Stop | None:
    """An ending that the step itself asks for."""
    if step.blocked:
        reason = "the agent needs something that only a person can supply"
        return Stop(Status.BLOCKED, None, reason, detail=clip_text(step.blocked))
    if step.error is not None and caused_by(step.error, (PermanentError,)):
        reason = "the step failed for good"
        return Stop(Status.FAILED, None, reason, {"error": "PermanentError"}, describe(step.error))
    return None


def denied(error: object) -> Stop | None:
    need = None if error is None else missing(error)
    if need is None:
        return None
    status = http_status(error)
    reason = f"the run needs {need}: a request was refused with HTTP {status}"
    return Stop(Status.BLOCKED, None, reason, {"missing": need, "http_status": status})


def escaped(error: BaseException) -> Stop:
    """For an exception that leaves the run's block."""
    kind = type(error).__name__
    if is_cancellation(error):
        return Stop(Status.CANCELLED, None, f"cancelled from outside by {kind}")
    reason = "an exception left the run"
    return denied(error) or Stop(Status.FAILED, None, reason, {"error": kind}, describe(error))


def budget_evidence(room: Room) -> dict[str, Any]:
    def number(quantity: int) -> float:
        return dollars(quantity) if room.unit == USD else quantity

    return {
        "unit": "usd" if room.unit == USD else "tokens",
        "limit": number(room.limit),
        "spent": number(room.spent),
        "key": room.bound.key,
        "period": room.account.period if room.bound.budget.per else None,
    }


def budget_spent(room: Room, run_id: str) -> Stop:
    bound, unit = room.bound, room.unit
    name = f"the budget of {show(room.limit, unit)}"
    if bound.budget.per:
        name += f" per {bound.budget.per}"
    if bound.key is not None:
        name += f" for {bound.key!r}"
    reason = f"{show(room.spent, unit)} of {name} is spent"
    if room.spent < room.limit:
        needs = f"needs {show(room.needed, unit)}" if room.needed else "does not fit"
        reason += f", and the next step {needs}"
        if room.spent + (room.needed or 0) <= room.limit:
            reason += " beside what the steps around it have reserved"
    stop = Stop(Status.EXHAUSTED, bound.budget._title(), reason, budget_evidence(room))
    return stop if bound.run_id == run_id else ancestor_stopped(bound.run_id, stop)


def unknown_cost(bound: Bound, unit: int, usage: Usage | None, run_id: str) -> Stop:
    if unit != USD:
        reason = "a step's tokens are unknown; give Step(usage=Usage(...))"
    elif usage is not None and usage.model and usage.input_tokens + usage.output_tokens:
        reason = (
            f"a step's cost is unknown, as there is no price for {clip_text(usage.model, 200)!r}; "
            "give Budget(prices=...), Step(cost=...) or Budget(reserve=...)"
        )
    else:
        reason = (
            "a step's cost is unknown; give Step(cost=...), or Step(usage=...) with a model that "
            "has a price (see Budget(prices=...)), or Budget(reserve=...)"
        )
    # Were finishing to beat it, short runs could spend a shared budget's tokens unseen for ever.
    is_shared = bound.key is not None or bound.run_id != run_id
    yields = not (is_shared and usage is not None)
    stop = Stop(Status.EXHAUSTED, bound.budget._title(), reason, UNKNOWN_COST, yields=yields)
    return stop if bound.run_id == run_id else ancestor_stopped(bound.run_id, stop)
