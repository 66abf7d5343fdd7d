"""What every store does. Each method blocks, is atomic, and is safe from any thread.

Money is kept in accounts: one for each run, and one for each budget key and period. Before a step
starts, `reserve` puts a *hold* on every account that the step will be charged to; `deliver` later
settles it. A hold belongs to the store object that took it, which keeps a lease alive with `pulse`.
When a lease lapses its holds are *abandoned*: charged at their size and kept as a marker, so that a
process that was only slow can still replace the estimate with the real cost.

Dollars are whole billionths, so arithmetic is exact. Nothing here holds a prompt or a result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from governor._values.money import NOTHING, Amount, PerUnit

LEASE_SECONDS = 5.0
PARKED_SECONDS = 600.0
"""How long the holds of a run that was left open outlive its process."""
RETENTION_SECONDS = 30 * 86400.0
"""How long an untouched run, or the account of a period that has ended, is kept."""

RUN = "run"
TOTAL = "total"


class Account(NamedTuple):
    period: str
    """`RUN`, `TOTAL`, or a UTC period such as `2026-12`, `2026-12-25` or `2026-12-25T08`."""
    name: str
    """The run's id, or the budget's key."""


class Claim(NamedTuple):
    """An account that a step is charged to, and the limits that it must fit there."""

    account: Account
    limits: PerUnit = (None, None)


class Request(NamedTuple):
    ticket: str
    run_id: str | None
    """The run that counts this hold as a step if it is abandoned."""
    claims: tuple[Claim, ...]
    size: PerUnit
    """For a unit that is None: the last cost settled under a limit, else the whole balance."""
    lineage: tuple[str, ...] = ()
    """Holds that cannot end before this one does, and so must never be waited for."""


class Reply(NamedTuple):
    decision: Literal["granted", "wait", "refused", "killed"]
    size: PerUnit
    """What was held or needed. None stands for the whole balance."""
    spent: Sequence[Amount]
    """For each claim."""
    claim: int = 0
    """Which claim did not fit, or names the run that was killed."""
    unit: int = 0


ReservationChange = Literal["shrink", "empty", "drop"]


class Entry(NamedTuple):
    """One change to the books."""

    sequence: int
    """Rises with each entry of a writer, so that a repeated delivery is applied once."""
    ticket: str | None
    accounts: tuple[Account, ...]
    cost: Amount
    """Below zero where it corrects an estimate."""
    hold: ReservationChange = "drop"
    """Lessen the hold by `cost`, keep it at no size, or remove it."""
    learned: Amount = NOTHING
    """A whole step's real cost, which later first steps borrow. Zero teaches nothing."""
    estimated: bool = False
    steps: int = 0


class Delivery(NamedTuple):
    writer: str
    """Names one opening of a run."""
    run_id: str | None
    """None for a child that only charges an ancestor's accounts in this store."""
    entries: Sequence[Entry]
    snapshot: str | None = None
    ending: str | None = None
    """Closes the run with this status; `"killed"` is for good."""
    park: bool = False
    """With `ending`: keep the run's holds for `PARKED_SECONDS`, for whoever opens it next."""


class Opening(NamedTuple):
    run_id: str
    writer: str
    named: bool = True
    """Whether the user chose the id."""
    parent_id: str | None = None
    session_id: str | None = None


class Opened(NamedTuple):
    resumed: bool = False
    killed: bool = False
    steps: int = 0
    abandoned: tuple[str, ...] = ()
    """Tickets of the run's abandoned holds, which `steps` leaves out and `spent` includes."""
    spent: Amount = NOTHING
    snapshot: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """A run as its store knows it."""

    id: str
    status: str
    """How it ended, or `"running"`, `"open"` (left open) or `"abandoned"` (its process died)."""
    parent_id: str | None
    session_id: str | None
    iterations: int
    spent: float
    tokens: int
    updated: float
    """Unix time."""


@dataclass(frozen=True, kw_only=True)
class Balance:
    """What has been spent under one budget key in one period."""

    key: str
    period: str | None
    spent: float
    estimated: float
    """The part of `spent` that stands in for costs that were never reported."""
    reserved: float
    tokens: int
    usd_limit: float | None
    """The limit under which a step was last admitted."""
    token_limit: int | None


class Store(Protocol):
    """Any method may raise `StoreError`, within a few seconds."""

    durable: bool
    """Whether it outlives the process. Such a store is called from worker threads."""

    def open_run(self, opening: Opening) -> Opened | None:
        """Take a run and its parked holds, or None while a live writer has it."""

    def reserve(self, request: Request) -> Reply:
        """Hold the request's size on all its accounts, or on none; see `rules.decide`."""

    def deliver(self, delivery: Delivery) -> None:
        """Apply the entries; also the snapshot and ending, if this writer opened the run last."""

    def kill(self, run_id: str) -> bool:
        """Mark a run as killed, even one that has yet to start, and say whether it was known."""

    def pulse(self) -> set[str]:
        """Renew the lease, clear away what has lapsed, and name the killed runs open here."""

    def runs(self, limit: int) -> list[RunInfo]:
        """The most recently active runs, newest first."""

    def balances(self) -> list[Balance]:
        """Every keyed account, by key and period."""
