"""What a store keeps, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import inf
from typing import NamedTuple

from governor._stores.contract import (
    LEASE_SECONDS,
    PARKED_SECONDS,
    RETENTION_SECONDS,
    RUN,
    TOTAL,
    Account,
    Balance,
    StoredRun,
)
from governor._values.money import TOKENS, USD, Amount, PerUnit, dollars

RUNNING = "running"
ABANDONED = "abandoned"
KILLED = "killed"
PAUSED = "paused"
NOBODY = ""
BATCH = 200
"""The most records of a kind that one call clears away."""


class Lifetimes(NamedTuple):
    """In seconds."""

    lease: float = LEASE_SECONDS
    parked: float = PARKED_SECONDS
    retention: float = RETENTION_SECONDS

    @property
    def renewal(self) -> float:
        """How often a lease is renewed, and what has lapsed is looked for."""
        return self.lease / 10


LIFETIMES = Lifetimes()


@dataclass(slots=True)
class Tally:
    """One account. Each list is indexed by unit."""

    spent: list[int] = field(default_factory=lambda: [0, 0])
    held: list[int] = field(default_factory=lambda: [0, 0])
    whole_balances: list[int] = field(default_factory=lambda: [0, 0])
    last: list[int] = field(default_factory=lambda: [0, 0])
    limits: list[int | None] = field(default_factory=lambda: [None, None])
    estimated_usd: int = 0
    used: float = 0.0
    """The end of its period or the time of its last change, whichever is later."""
    stored_limit: int | None = None
    """In dollars. It overrides `limits`, which are the policy's."""
    marks: tuple[str, ...] = ()

    def describe(self, account: Account) -> Balance:
        usd_limit = self.limits[USD] if self.stored_limit is None else self.stored_limit
        return Balance(
            key=account.name,
            period=None if account.period == TOTAL else account.period,
            spent=dollars(self.spent[USD]),
            estimated=dollars(self.estimated_usd),
            reserved=dollars(self.held[USD]),
            tokens=self.spent[TOKENS],
            usd_limit=None if usd_limit is None else dollars(usd_limit),
            token_limit=self.limits[TOKENS],
            limit_is_stored=self.stored_limit is not None,
        )


@dataclass(slots=True)
class Reservation:
    owner: str
    """The lease that keeps it alive."""
    run_id: str | None
    accounts: tuple[Account, ...]
    size: PerUnit
    """None reserves the whole balance in that unit."""
    stalled: bool = False
    """A step inside this one is waiting. Were two such steps to wait for each other's outer
    reservations, neither would ever start."""
    abandoned: float | None = None
    """When it was charged as an estimate."""
    estimate: Amount | None = None
    """The most to charge then, if `size` is a worst case."""


@dataclass(slots=True)
class RunRecord:
    writer: str
    """Whoever opened it last."""
    owner: str = NOBODY
    """The writer's lease, until the writer closes the run."""
    status: str = RUNNING
    parent_id: str | None = None
    session_id: str | None = None
    steps: int = 0
    updated: float = 0.0
    snapshot: str | None = None
    is_killed: bool = False
    labels: tuple[str, ...] = ()
    summary: str | None = None
    pause: str | None = None
    decision: str | None = None

    @property
    def shown_status(self) -> str:
        if self.is_killed:
            return KILLED
        return PAUSED if self.pause is not None and self.decision is None else self.status

    def describe(self, run_id: str, spent: Sequence[int], abandoned: int) -> StoredRun:
        return StoredRun(
            id=run_id,
            status=self.shown_status,
            parent_id=self.parent_id,
            session_id=self.session_id,
            iterations=self.steps + abandoned,
            spent=dollars(spent[USD]),
            tokens=spent[TOKENS],
            updated=self.updated,
            labels=self.labels,
            summary=self.summary,
            pause=self.pause,
            decision=self.decision,
        )


def renewal_of(period: str) -> str:
    """`"hour"`, `"day"`, `"month"` or `TOTAL`."""
    return {13: "hour", 10: "day", 7: "month"}.get(len(period), TOTAL)


@lru_cache(maxsize=64)
def period_end(period: str) -> float:
    """Unix time, before which an account's retention does not begin."""
    if period in (RUN, TOTAL):
        return 0.0 if period == RUN else inf
    if period.count("-") == 1:
        year, month = map(int, period.split("-"))
        return datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC).timestamp()
    length = timedelta(hours=1) if "T" in period else timedelta(days=1)
    return (datetime.fromisoformat(period).replace(tzinfo=UTC) + length).timestamp()
