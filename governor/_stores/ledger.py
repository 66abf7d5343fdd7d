"""The store contract, carried out on a set of tables. The caller makes each call atomic.

The memory and SQLite stores share this; `ledger.lua` does the same inside Redis.
"""

from collections.abc import Callable, Iterable, Sequence
from uuid import uuid4

from governor._stores import rules
from governor._stores.contract import (
    RUN,
    Account,
    Balance,
    Delivery,
    Entry,
    Opened,
    Opening,
    Reply,
    Request,
    RunInfo,
)
from governor._stores.records import (
    ABANDONED,
    KILLED,
    NOBODY,
    RUNNING,
    Hold,
    Lifetimes,
    RunRecord,
    Tally,
    describe_balances,
    period_end,
)
from governor._stores.tables import Tables
from governor._values.money import UNITS, Amount


class Ledger:
    def __init__(self, tables: Tables, lifetimes: Lifetimes, clock: Callable[[], float]) -> None:
        self._tables = tables
        self._lifetimes = lifetimes
        self._clock = clock
        self._owner = uuid4().hex
        self._now = 0.0

    def open_run(self, opening: Opening) -> Opened | None:
        self.renew()
        self._reap()
        tables, run_id = self._tables, opening.run_id
        known = tables.runs.get(run_id)
        if known and known.status == RUNNING and known.writer != opening.writer:
            return None
        run = known or RunRecord(opening.writer)
        run.writer, run.owner, run.status = opening.writer, self._owner, RUNNING
        run.parent_id = opening.parent_id or run.parent_id
        run.session_id = opening.session_id or run.session_id
        tally = self._save_run(run_id, run)
        if known and tables.leases.get(_parking(run_id)):
            self._hand_over(tables.holds_of_owner(_parking(run_id)), self._owner)
            tables.leases.pop(_parking(run_id), None)
        return Opened(
            resumed=known is not None,
            killed=self._killed(run_id),
            steps=run.steps,
            abandoned=self._abandoned(run_id) if known else (),
            spent=Amount(*tally.spent),
            snapshot=run.snapshot,
        )

    def reserve(self, request: Request) -> Reply:
        self.renew()
        if repeated := self._tables.holds.get(request.ticket):
            self._settle(request.ticket, repeated, None)
        accounts = tuple([claim.account for claim in request.claims])
        tallies = self._load(accounts)
        reply = rules.decide(request, tallies, self._unwaitable)
        for index, (period, name) in enumerate(accounts):
            if period == RUN and self._tables.kills.get(name) is not None:
                reply = Reply("killed", reply.size, reply.spent, index)
                break
        if request.lineage:
            self._stall(request.lineage, reply.decision == "wait")
        if reply.decision == "granted":
            rules.place(reply.size, tallies)
            for index, (_, limits) in enumerate(request.claims):
                for unit in UNITS:
                    if limits[unit] is not None:
                        tallies[index].limits[unit] = limits[unit]
            self._save(accounts, tallies)
            hold = Hold(self._owner, request.run_id, accounts, reply.size)
            self._tables.holds[request.ticket] = hold
        return reply

    def deliver(self, delivery: Delivery) -> None:
        self.renew()
        tables = self._tables
        applied = tables.writers.get(delivery.writer)
        steps = 0
        for entry in delivery.entries:
            if applied and entry.sequence <= applied[0]:
                continue
            if entry.ticket and (hold := tables.holds.get(entry.ticket)):
                self._settle(entry.ticket, hold, entry)
            if any(entry.cost) or any(entry.learned):
                tallies = self._load(entry.accounts)
                rules.charge(entry, tallies)
                self._save(entry.accounts, tallies)
            steps += entry.steps
            applied = tables.writers[delivery.writer] = entry.sequence, self._now
        if delivery.run_id is not None:
            self._update_run(delivery.run_id, delivery, steps)

    def kill(self, run_id: str) -> bool:
        self._now = self._clock()
        run = self._tables.runs.get(run_id)
        self._tables.kills[run_id] = run.owner if run else NOBODY
        self._touch(run_id)
        return run is not None

    def killed_here(self) -> set[str]:
        return self._tables.kills_of_owner(self._owner)

    def runs(self, limit: int) -> list[RunInfo]:
        return [
            run.describe(
                run_id,
                self._load([Account(RUN, run_id)])[0],
                len(self._abandoned(run_id)),
                self._killed(run_id),
            )
            for run_id, run in self._tables.recent_runs(limit)
        ]

    def balances(self) -> list[Balance]:
        return describe_balances(self._tables.keyed_accounts())

    def renewal_due(self) -> bool:
        self._now = self._clock()
        left = (self._tables.leases.get(self._owner) or 0.0) - self._now
        return not 0 <= self._lifetimes.lease - left < self._lifetimes.renewal

    def renew(self) -> None:
        """Now and then, renew the lease and clear away what has lapsed."""
        if self.renewal_due():
            self._tables.leases[self._owner] = self._now + self._lifetimes.lease
            self._reap()
            self._expire(self._now - self._lifetimes.retention)

    def reaping_due(self) -> bool:
        return bool(self._tables.lapsed_owners(self._clock()))

    def reap(self) -> None:
        self._now = self._clock()
        self._reap()

    def forget(self, account: Account) -> None:
        """Remove an account, and the run that it belongs to."""
        self._tables.accounts.pop(account, None)
        if account.period == RUN:
            self._tables.runs.pop(account.name, None)
            self._tables.kills.pop(account.name, None)

    def _reap(self) -> None:
        tables = self._tables
        for owner in tables.lapsed_owners(self._now):
            for ticket, hold in tables.holds_of_owner(owner):
                tallies = self._load(hold.accounts)
                rules.abandon(hold, tallies, self._now)
                self._save(hold.accounts, tallies)
                hold.owner = NOBODY
                tables.holds[ticket] = hold
            for run_id, run in tables.runs_of_owner(owner):
                run.status = ABANDONED
                tables.runs[run_id] = run
            tables.leases.pop(owner, None)

    def _expire(self, before: float) -> None:
        tables = self._tables
        for ticket, hold in tables.old_markers(before):
            if hold.run_id is not None and (run := tables.runs.get(hold.run_id)):
                run.steps += 1
                tables.runs[hold.run_id] = run
            tables.holds.pop(ticket, None)
        for account, tally in tables.old_accounts(before):
            run = tables.runs.get(account.name) if account.period == RUN else None
            if any(tally.held) or any(tally.whole_holds) or (run and run.status == RUNNING):
                self._save([account], [tally])
            else:
                self.forget(account)
        tables.forget_writers(before)

    def _settle(self, ticket: str, hold: Hold, entry: Entry | None) -> None:
        tallies = self._load(hold.accounts)
        rules.release(hold, tallies)
        size = entry and rules.remainder(hold, entry)
        if size is None:
            self._tables.holds.pop(ticket, None)
        else:
            hold.size = size
            rules.place(size, tallies)
            self._tables.holds[ticket] = hold
        self._save(hold.accounts, tallies)

    def _update_run(self, run_id: str, delivery: Delivery, steps: int) -> None:
        tables = self._tables
        run = tables.runs.get(run_id)
        if run is None:
            # A run that the store has lost comes back, but a late entry cannot reopen one.
            if delivery.snapshot is None:
                return
            run = RunRecord(delivery.writer, self._owner)
        run.steps += steps
        if run.writer == delivery.writer:
            if delivery.snapshot is not None:
                run.snapshot = delivery.snapshot
            if delivery.ending is not None:
                self._close(run_id, delivery.ending, delivery.park)
                run.owner, run.status = NOBODY, delivery.ending
            elif run.status == ABANDONED:
                run.status = RUNNING
        elif not steps:
            return
        self._save_run(run_id, run)

    def _close(self, run_id: str, ending: str, park: bool) -> None:
        tables = self._tables
        if ending == KILLED:
            tables.kills[run_id] = NOBODY
        if park and (live := [it for it in tables.holds_of_run(run_id) if it[1].abandoned is None]):
            self._hand_over(live, _parking(run_id))
            tables.leases[_parking(run_id)] = self._now + self._lifetimes.parked

    def _hand_over(self, holds: Iterable[tuple[str, Hold]], owner: str) -> None:
        for ticket, hold in holds:
            hold.owner = owner
            self._tables.holds[ticket] = hold

    def _unwaitable(self, request: Request) -> Iterable[Hold]:
        if not request.lineage:
            return ()
        return dict(self._tables.stalled_holds() + self._live(request.lineage)).values()

    def _stall(self, lineage: Iterable[str], stalled: bool) -> None:
        for ticket, hold in self._live(lineage):
            if hold.stalled != stalled:
                hold.stalled = stalled
                self._tables.holds[ticket] = hold

    def _live(self, tickets: Iterable[str]) -> list[tuple[str, Hold]]:
        holds = ((ticket, self._tables.holds.get(ticket)) for ticket in tickets)
        return [(ticket, hold) for ticket, hold in holds if hold and hold.abandoned is None]

    def _abandoned(self, run_id: str) -> tuple[str, ...]:
        holds = self._tables.holds_of_run(run_id)
        return tuple(sorted(ticket for ticket, hold in holds if hold.abandoned is not None))

    def _killed(self, run_id: str) -> bool:
        return self._tables.kills.get(run_id) is not None

    def _save_run(self, run_id: str, run: RunRecord) -> Tally:
        run.updated = self._now
        self._tables.runs[run_id] = run
        if self._killed(run_id):
            self._tables.kills[run_id] = run.owner
        return self._touch(run_id)

    def _touch(self, run_id: str) -> Tally:
        """A run is kept for as long as its account is."""
        account = Account(RUN, run_id)
        tally = self._tables.accounts.get(account) or Tally()
        tally.used = self._now
        self._tables.accounts[account] = tally
        return tally

    def _load(self, accounts: Iterable[Account]) -> list[Tally]:
        get = self._tables.accounts.get
        return [get(account) or Tally(used=period_end(account.period)) for account in accounts]

    def _save(self, accounts: Sequence[Account], tallies: Sequence[Tally]) -> None:
        for index, tally in enumerate(tallies):
            if tally.used < self._now:
                tally.used = self._now
            self._tables.accounts[accounts[index]] = tally


def _parking(run_id: str) -> str:
    """The owner of the holds of a run that was left open."""
    return f"parked:{run_id}"
