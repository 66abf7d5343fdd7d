"""What a store keeps of a run so that it can be resumed, as JSON. It holds none of the steps.

The keys and numbers here are a stored format, whatever the code's own names are.
"""

import json
import time
from typing import Any, NamedTuple

from governor._money.spending import Reservation
from governor._money.step_cost import Certainty, StepCost
from governor._runtime.escalation import Escalations
from governor._runtime.pause import Extra, Pause
from governor._stores.contract import Account
from governor._values.clip import clip
from governor._values.money import Amount
from governor._values.outcome import Status
from governor._values.stop import Kind, Shortfall, Stop

_CERTAINTIES = (
    Certainty.NOTHING_YET,
    Certainty.FREE,
    Certainty.REPORTED,
    Certainty.ESTIMATED,
    Certainty.UNKNOWN,
)
_KINDS = {
    "done": Kind.DONE,
    "limit": Kind.LIMIT,
    "unknown cost": Kind.UNKNOWN_COST,
    "loop": Kind.LOOP,
    "halt": Kind.HALT,
    "kill": Kind.KILL,
}


class LeftOpen(NamedTuple):
    """What `keep_open=True` saves besides."""

    nudge: str | None
    stop: Stop | None
    reservations: list[Reservation]
    """With their accounts in the run's own store."""


class SavedState(NamedTuple):
    conditions: dict[str, dict[str, Any]]
    nudges: int
    escalations: Escalations
    user_messages: int
    largest: list[int | None]
    elapsed: float
    left_open: LeftOpen | None
    pause: Pause | None = None
    extra: Extra = Extra()
    child_steps: int = 0
    has_unknown_cost: bool = False


def encode(saved: SavedState) -> str:
    """Raises `TypeError` or `ValueError` if a condition's state is not JSON."""
    asked = saved.escalations
    stored: dict[str, Any] = {
        "conditions": saved.conditions,
        "nudges": saved.nudges,
        "escalations": {
            "calls": asked.calls,
            "times_sent": asked.times_sent,
            "cleared": asked.cleared,
            "largest_cost": asked.largest_cost,
            "has_given_up": asked.has_given_up,
        },
        "user_messages": saved.user_messages,
        "largest": saved.largest,
        "elapsed": saved.elapsed,
    }
    if pause := saved.pause:
        stored["pause"] = {
            "stop": _encode_stop(pause.stop),
            "name": pause.name,
            "until": pause.until,
        }
    if any(saved.extra):
        stored["extra"] = saved.extra.stored()
    if saved.child_steps:
        stored["child_steps"] = saved.child_steps
    if saved.has_unknown_cost:
        stored["has_unknown_cost"] = True
    if left := saved.left_open:
        stored["left_open"] = {
            "at": time.time(),
            "nudge": left.nudge,
            "stop": left.stop and _encode_stop(left.stop),
            "admissions": {each.ticket: _encode_reservation(each) for each in left.reservations},
        }
    return json.dumps(stored, separators=(",", ":"))


def decode(text: str | None) -> SavedState:
    """Raises `ValueError`, `LookupError` or `TypeError` if it is damaged."""
    if text is None:
        return SavedState({}, 0, Escalations(), 0, [None, None], 0.0, None)
    stored = json.loads(text)
    asked, left = stored["escalations"], stored.get("left_open")
    pause = stored.get("pause")
    # The clock of a run that was left open keeps running, unless it is paused.
    idle = max(time.time() - left["at"], 0) if left and not (pause and pause["name"]) else 0
    return SavedState(
        conditions=dict(stored["conditions"]),
        nudges=stored["nudges"],
        escalations=Escalations(
            calls=asked["calls"],
            times_sent=asked["times_sent"],
            cleared=asked["cleared"],
            largest_cost=asked["largest_cost"],
            has_given_up=asked["has_given_up"],
        ),
        user_messages=stored["user_messages"],
        largest=stored["largest"],
        elapsed=stored["elapsed"] + idle,
        pause=pause and Pause(_decode_stop(*pause["stop"]), pause["name"], pause["until"]),
        extra=Extra(*stored.get("extra", ())),
        child_steps=stored.get("child_steps", 0),
        has_unknown_cost=stored.get("has_unknown_cost", False),
        left_open=left
        and LeftOpen(
            left["nudge"],
            left["stop"] and _decode_stop(*left["stop"]),
            [_decode_reservation(ticket, *rest) for ticket, rest in left["admissions"].items()],
        ),
    )


def _encode_stop(stop: Stop) -> list[Any]:
    kind = next((name for name, each in _KINDS.items() if each is stop.kind), "other")
    said = [stop.status, stop.condition, stop.reason, clip(stop.evidence)]
    return [*said, kind, stop.origin, stop.shortfall]


def _decode_stop(
    status: str,
    condition: str | None,
    reason: str,
    evidence: dict[str, Any],
    kind: str | None = None,
    origin: str | None = None,
    shortfall: list[Any] | None = None,
) -> Stop:
    # Version 1 saved no kind, so a limit is known by what its evidence held then.
    if kind is None and status == "exhausted" and "limit" in evidence:
        kind = "limit" if evidence.keys() & {"iterations", "elapsed", "unit"} else None
    found = _KINDS.get(kind or "", Kind.OTHER)
    lack = Shortfall(*shortfall) if shortfall else None
    return Stop(
        Status(status), condition, reason, evidence, kind=found, origin=origin, shortfall=lack
    )


def _encode_reservation(reservation: Reservation) -> list[Any]:
    cost = reservation.cost
    certainty = [_CERTAINTIES.index(each) for each in cost.certainty]
    return [reservation.accounts[0], cost.estimate, cost.paid, certainty]


def _decode_reservation(
    ticket: str, accounts: list[Any], estimate: list[Any], paid: list[int], certainty: list[int]
) -> Reservation:
    usd, tokens = (_CERTAINTIES[each] for each in certainty)
    cost = StepCost((estimate[0], estimate[1]), Amount(*paid), (usd, tokens))
    in_own_store = tuple(Account(*each) for each in accounts)
    return Reservation(ticket, cost, [in_own_store], posted=cost.paid)
