"""What the runs in a log spent, what came of their nudges, and what a longer run would cost."""

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from governor._escalation.decisions import estimate_tokens
from governor._escalation.scaledown import LIST_PRICE
from governor._escalation.transcript import MAX_TRANSCRIPT
from governor._values.money import dollars, exact
from governor._values.outcome import Status

Event = Mapping[str, Any]


@dataclass
class Spending:
    """On the agent's steps, or on calls to the classifier."""

    count: int = 0
    unknown: int = 0
    estimated: int = 0
    billionths: int = 0

    def add(self, event: Event) -> None:
        cost = event.get("cost")
        self.count += 1
        self.unknown += cost is None
        self.estimated += cost is not None and bool(event.get("estimated"))
        self.billionths += exact(cost or 0)

    @property
    def usd(self) -> float | None:
        """The known costs together; None if there were some and all are unknown."""
        return None if self.unknown == self.count > 0 else dollars(self.billionths)

    @property
    def mean(self) -> float | None:
        known = self.count - self.unknown
        return dollars(self.billionths) / known if known else None


class Checks(NamedTuple):
    calls: float
    usd: float


class Projection(NamedTuple):
    steps: int
    every: int
    agent_usd: float | None
    usd_per_call: float
    price_estimated: bool
    """The log has no priced call, so this is the list price of a transcript of the largest size."""
    on_suspicion: Checks
    on_schedule: Checks


@dataclass
class Accounts:
    endings: Counter[str] = field(default_factory=Counter)
    agent: Spending = field(default_factory=Spending)
    classifier: Spending = field(default_factory=Spending)
    answers: Counter[str] = field(default_factory=Counter)
    """The classifier's: `continue`, `nudge`, `halt`, or `failed` for none."""
    nudges: int = 0
    recovered: int = 0
    """Nudges after which the run went on to complete."""
    pauses: int = 0
    approvals: int = 0
    false_alarms: int = 0
    """Loop halts that a person overruled."""
    _open: dict[int, int] = field(default_factory=dict)
    """Nudges so far in each run that has not ended, by the hash of its id, which is smaller."""

    def add(self, event: Event) -> None:
        kind, run = event["event"], hash(event["run_id"])
        self.pauses += kind == "paused"
        self.approvals += kind == "approved"
        self.false_alarms += kind == "approved" and bool(event.get("loop"))
        if kind not in ("run_started", "iteration", "escalation", "run_ended"):
            return
        self._open.setdefault(run, 0)
        action = event.get("action")
        if kind == "iteration":
            self.agent.add(event)
            if action == "nudge" and not event.get("dry_run"):  # a dry run delivers none
                self.nudges += 1
                self._open[run] += 1
        elif kind == "escalation":
            self.classifier.add(event)
            self.answers[action if action in ("continue", "nudge", "halt") else "failed"] += 1
        elif kind == "run_ended":
            status, nudges = event.get("status"), self._open.pop(run)
            self.endings[str(status) if status in list(Status) else "unknown"] += 1
            self.recovered += nudges if status == Status.COMPLETE else 0

    @property
    def runs(self) -> int:
        """One that ended and was then resumed counts again."""
        return self.endings.total() + self.unfinished

    @property
    def usd(self) -> float | None:
        known = self.agent.billionths + self.classifier.billionths
        return None if self.agent.usd is None else dollars(known)

    @property
    def unfinished(self) -> int:
        return len(self._open)

    @property
    def undecided(self) -> int:
        """Nudges in runs that have not ended."""
        return sum(self._open.values())

    def project(self, steps: int, every: int) -> Projection:
        """Without a classifier each suspicion is a nudge, so nudges then stand in for its calls."""
        logged, per_step = self.classifier.mean, self.agent.mean
        largest = estimate_tokens(" " * MAX_TRANSCRIPT) * LIST_PRICE / 1e6
        price = largest if logged is None else logged
        suspicions = steps * (self.classifier.count or self.nudges) / max(self.agent.count, 1)
        return Projection(
            steps=steps,
            every=every,
            agent_usd=None if per_step is None else round(per_step * steps, 9),
            usd_per_call=round(price, 9),
            price_estimated=logged is None,
            on_suspicion=Checks(round(suspicions, 3), round(suspicions * price, 9)),
            on_schedule=Checks(steps // every, round(steps // every * price, 9)),
        )


class AccountsByLabel:
    """A run without the label is counted with its parent, or else under None."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.accounts: defaultdict[str | None, Accounts] = defaultdict(Accounts)
        self._values: dict[int, str | None] = {}

    def add(self, event: Event) -> None:
        run = hash(event["run_id"])
        if event["event"] == "run_started":
            labels = event.get("labels")
            if isinstance(labels, Mapping) and labels.get(self.label) is not None:
                self._values[run] = sys.intern(str(labels[self.label]))
            elif not (event.get("resumed") and run in self._values):
                self._values[run] = self._values.get(hash(str(event.get("parent_id"))))
        self.accounts[self._values.get(run)].add(event)

    def dearest_first(self) -> list[tuple[str | None, Accounts]]:
        with_runs = [(value, each) for value, each in self.accounts.items() if each.runs]
        return sorted(with_runs, key=lambda each: (-(each[1].usd or 0), each[0] or ""))
