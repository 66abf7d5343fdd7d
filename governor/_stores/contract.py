"""What every store does. Each method blocks, is atomic, and is safe from any thread.

Money is kept in accounts: one for each run, and one for each budget key and period. Before a step
starts, `reserve` puts a reservation on every account that the step will be charged to; `deliver`
later settles it. A reservation belongs to the store object that made it, which keeps a lease alive
with `pulse`. When a lease lapses its reservations are *abandoned*: charged as estimates and kept as
markers, so that a process that was only slow can still replace each with the real cost.

Dollars are whole billionths, so arithmetic is exact. A store has no policy: a run's saved state,
summary, timeline and decisions are text that it never reads. None holds a prompt or a result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from governor._values.money import NOTHING, Amount, PerUnit

LEASE_SECONDS = 5.0
PARKED_SECONDS = 600.0
"""How long the reservations of a run that was left open outlive its process."""
RETENTION_SECONDS = 30 * 86400.0
"""How long an untouched run, or the account of a period that has ended, is kept."""
TIMELINE_STEPS = 200
LINK_SECONDS = 7 * 86400
RUNS_FOR_A_LINK = 1000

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
    """A stored limit takes the place of one in dollars."""


class Request(NamedTuple):
    ticket: str
    run_id: str | None
    """The run that counts this reservation as a step if it is abandoned."""
    claims: tuple[Claim, ...]
    size: PerUnit
    """For a unit that is None: the last cost settled under a limit, else the whole balance."""
    lineage: tuple[str, ...] = ()
    """Reservations that cannot end before this one does, and so must never be waited for."""
    opener: str | None = None
    """The writer that must still have the run."""
    least: PerUnit | None = None
    """If given, `size` is lowered to the balance, but not below this; None is the last cost."""
    estimate: Amount | None = None
    """The most to charge if it is abandoned."""
    is_trial: bool = False
    """Only answer; reserve nothing."""
    counts_steps: bool = False


class Reply(NamedTuple):
    decision: Literal["granted", "wait", "refused", "killed", "lost"]
    size: PerUnit
    """What was reserved or needed. None stands for the whole balance."""
    spent: Sequence[Amount]
    """For each claim."""
    claim: int = 0
    """Which claim did not fit, or names the run that was killed."""
    unit: int = 0
    stored_limits: Sequence[int | None] = ()
    """For each claim, if any has one."""
    steps: int = 0
    """If asked for: the run's steps that have ended or are in flight, in any process."""


ReservationChange = Literal["shrink", "empty", "drop"]
"""Lessen a reservation by the cost, keep it at no size, or remove it."""


class Entry(NamedTuple):
    """One change to the books."""

    sequence: int
    """Rises with each entry of a writer, so that a repeated delivery is applied once."""
    ticket: str | None
    accounts: tuple[Account, ...]
    cost: Amount
    """Below zero where it corrects an estimate."""
    change: ReservationChange = "drop"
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
    """With `ending`: keep the reservations for `PARKED_SECONDS`, for whoever opens the run next."""
    summary: str | None = None
    """With `snapshot`: what listings show of the run."""
    pause: str | None = None
    """With `snapshot`: names the pause that the run is in. A change drops the last decision."""
    timeline: Sequence[tuple[int, str]] = ()
    """Steps by number. The last `TIMELINE_STEPS` are kept."""


class Opening(NamedTuple):
    run_id: str
    writer: str
    named: bool = True
    """Whether the user chose the id."""
    parent_id: str | None = None
    session_id: str | None = None
    labels: tuple[str, ...] = ()
    """Each is a line of ASCII by which the run can be listed. None at all keeps the last ones."""


class Opened(NamedTuple):
    resumed: bool = False
    killed: bool = False
    steps: int = 0
    abandoned: tuple[str, ...] = ()
    """Tickets of the run's abandoned reservations, which `steps` leaves out and `spent` has."""
    spent: Amount = NOTHING
    snapshot: str | None = None
    decision: str | None = None


class Pulse(NamedTuple):
    killed: set[str]
    """Among the runs that are open here."""
    changes: int
    """Rises with each decision and each change of a stored limit."""


class StoredRun(NamedTuple):
    id: str
    status: str
    parent_id: str | None
    session_id: str | None
    iterations: int
    spent: float
    tokens: int
    updated: float
    labels: tuple[str, ...]
    summary: str | None
    pause: str | None
    decision: str | None


RunIndex = tuple[Literal["status", "parent", "label"], str]


class RunQuery(NamedTuple):
    """One page of runs, the most recently active first."""

    limit: int
    among: RunIndex | None = None
    after: tuple[float, str] | None = None
    """The `updated` and the id of the run that ended the last page."""


class BalanceQuery(NamedTuple):
    """One page of keyed accounts, by key and then period."""

    limit: int
    key: str | None = None
    after: Account | None = None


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
    """The stored limit, else the one under which a step was last admitted."""
    token_limit: int | None
    limit_is_stored: bool = False
    """Whether `usd_limit` comes from `set_limit`."""


class Store(Protocol):
    """Any method may raise `StoreError`, within a few seconds."""

    durable: bool
    """Whether it outlives the process. Such a store is called from worker threads."""

    @property
    def now(self) -> Callable[[], float]:
        """Unix time by the store's clock, as of its last answer. It does not block."""

    def open_run(self, opening: Opening) -> Opened | None:
        """Take a run and its parked reservations, or None while a live writer has it."""

    def reserve(self, request: Request) -> Reply:
        """Reserve the request's size on all its accounts, or on none; see `rules.decide`."""

    def deliver(self, delivery: Delivery) -> dict[Account, Amount]:
        """Apply the entries, and give what each account that they charged has now spent.

        The snapshot and the ending count only if this writer opened the run last.
        """

    def kill(self, run_id: str) -> bool:
        """Mark a run as killed, even one that has yet to start, and say whether it was known."""

    def decide(self, run_id: str, pause: str, decision: str, ending: str | None = None) -> bool:
        """Keep the first decision on this pause, and say whether this was it.

        `ending` becomes the status of a run that no process has.
        """

    def set_limit(self, account: Account, usd: int | None) -> None:
        """For this account and its later periods. None clears it."""

    def mark(self, account: Account, mark: str) -> bool:
        """Say whether this is the first time that the account is given this mark."""

    def link(self, name: str, run_id: str) -> None:
        """For `LINK_SECONDS`, let a name lead to this run. It may lead to others as well."""

    def follow(self, name: str) -> str | None:
        """The run that was last linked to this name, whose link goes unless it is the only one."""

    def pulse(self) -> Pulse:
        """Renew the lease, and clear away what has lapsed."""

    def run(self, run_id: str) -> StoredRun | None: ...

    def runs(self, query: RunQuery) -> list[StoredRun]: ...

    def timeline(self, run_id: str) -> list[str]:
        """In no order."""

    def balances(self, query: BalanceQuery) -> list[Balance]: ...
