"""The reason for which a run ends, as the runtime passes it around."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from governor._values.outcome import Outcome, Status
from governor._values.verdict import Verdict


class Kind(Enum):
    """What made a stop. Code branches on this, since `evidence` may be the user's own."""

    DONE = auto()
    """A step said that it was done."""
    RETURNED = auto()
    """The loop ended by itself."""
    LIMIT = auto()
    """Steps, money or time ran out."""
    UNKNOWN_COST = auto()
    LOOP = auto()
    """The loop detector's verdict, or the classifier's."""
    HALT = auto()
    """Any other condition's verdict."""
    KILL = auto()
    """`Governor.kill`, which is no part of the policy."""
    OUTAGE = auto()
    """The store cannot be used just now."""
    OTHER = auto()


class Shortfall(NamedTuple):
    """By how much a limit would have to rise for the next step to start."""

    unit: Literal["steps", "seconds", "usd", "tokens"]
    amount: float
    key: str | None = None
    """That of a shared budget, for which `amount` is the whole limit that is needed."""
    per: str | None = None
    step_size: int | None = None
    """What a refused step had to fit, in exact units, if the run's own costs would not tell."""


@dataclass(frozen=True)
class Stop:
    status: Status
    condition: str | None
    reason: str
    evidence: Mapping[str, Any] = field(default_factory=dict)
    detail: str = ""
    """May quote the agent or an error, so it reaches the caller but no log and no store."""
    kind: Kind = Kind.OTHER
    origin: str | None = None
    """For a stop that reached a child: the run whose stop or limit it is."""
    at_origin: "Stop | None" = None
    """The same stop as that run words it."""
    shortfall: Shortfall | None = None
    yields: bool = False
    """Whether finishing on this same step beats it."""
    error: BaseException | None = None

    @property
    def full_reason(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason

    def verdict(self) -> Verdict:
        return Verdict("halt", self.condition, self.full_reason, None, self.evidence, self.status)

    def outcome(self, **facts: Any) -> Outcome:
        outcome = Outcome(
            status=self.status,
            condition=self.condition,
            reason=self.full_reason,
            evidence=self.evidence,
            **facts,
        )
        # Not a field, which users would meet in asdict() and in comparisons.
        vars(outcome)["_stop"] = self
        return outcome


def stop_behind(outcome: Outcome) -> Stop:
    made_by_hand = Stop(outcome.status, outcome.condition, outcome.reason, outcome.evidence)
    stop: Stop = vars(outcome).get("_stop", made_by_hand)
    return stop
