"""The store contract, carried out on a set of tables. The caller makes each call atomic.

The memory and SQLite stores share this; `ledger.lua` does the same inside Redis.
"""

from collections.abc import Callable, Iterable, Sequence
from uuid import uuid4

from governor._stores import rules
from governor._stores.contract import (
    LINK_SECONDS,
    RUN,
    RUNS_FOR_A_LINK,
    TIMELINE_STEPS,
    Account,
    Balance,
    BalanceQuery,
    Claim,
    Delivery,
    Entry,
    Opened,
    Opening,
    Pulse,
    Reply,
    Request,
    RunQuery,
    StoredRun,
)
from governor._stores.records import (
    ABANDONED,
    KILLED,
    NOBODY,
    PAUSED,
    RUNNING,
    Lifetimes,
    Reservation,
    RunRecord,
    Tally,
    period_end,
    renewal_of,
)
from governor._stores.tables import Tables
from governor._values.money import TOKENS, UNITS, USD, Amount, amount_of

_CHANGES = "changes"


class Ledger:
    def __init__(self, tables: Tables, lifetimes: Lifetimes, clock: Callable[[], float]) -> None:
        self._tables = tables
        self._lifetimes, self._renewal = lifetimes, lifetimes.renewal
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
        run.labels = opening.labels or run.labels
        tally = self._save_run(run_id, run)
        if known and tables.leases.get(_parking(run_id)):
            self._hand_over(tables.reservations_of_owner(_parking(run_id)), self._owner)
            tables.leases.pop(_parking(run_id), None)
        return Opened(
            resumed=known is not None,
            killed=self._killed(run_id),
            steps=run.steps,
            abandoned=self._abandoned(run_id) if known else (),
            spent=Amount(*tally.spent),
            snapshot=run.snapshot,
            decision=run.decision,
        )

    def reserve(self, request: Request) -> Reply:
        self.renew()
        tables = self._tables
        if repeated := tables.reservations.get(request.ticket):
            self._settle(request.ticket, repeated, None)
        accounts = tuple([claim.account for claim in request.claims])
        tallies = self._load(accounts)
        stored = [
            None if period == RUN else tables.limits.get((renewal_of(period), name))
            for period, name in accounts
        ]
        reply = self._decide(request, tallies, stored)
        if request.is_trial:
            return reply
        if request.lineage:
            self._stall(request.lineage, reply.decision == "wait")
        if reply.decision == "granted":
            for index, (_, limits) in enumerate(request.claims):
                tally = tallies[index]
                tally.stored_limit = stored[index]
                for unit in UNITS:
                    if limits[unit] is not None:
                        tally.limits[unit] = limits[unit]
            rules.place(reply.size, tallies)
            self._save(accounts, tallies)
            tables.reservations[request.ticket] = Reservation(
                self._owner, request.run_id, accounts, reply.size, estimate=request.estimate
            )
        return reply

    def _decide(self, request: Request, tallies: list[Tally], stored: list[int | None]) -> Reply:
        tables, has_stored = self._tables, stored.count(None) < len(stored)
        if has_stored:
            request = request._replace(claims=tuple(map(_overridden, request.claims, stored)))
        reply = rules.decide(request, tallies, self._unwaitable)
        if has_stored:
            reply = reply._replace(stored_limits=stored)
        if request.run_id is not None and (run := tables.runs.get(request.run_id)):
            if request.opener not in (None, run.writer):
                reply = reply._replace(decision="lost", claim=0, unit=0)
            if request.counts_steps:
                in_flight = tables.reservations_of_run(request.run_id)
                reply = reply._replace(steps=run.steps + len(in_flight))
        for index, ((period, name), _) in enumerate(request.claims):
            if period == RUN and tables.kills.get(name) is not None:
                return reply._replace(decision="killed", claim=index, unit=0)
        return reply

    def deliver(self, delivery: Delivery) -> dict[Account, Amount]:
        self.renew()
        tables, run_id = self._tables, delivery.run_id
        run = None if run_id is None else tables.runs.get(run_id)
        if run is None and run_id is not None and delivery.snapshot is not None:
            # A run that the store has lost comes back, but a late entry cannot reopen one.
            run = RunRecord(delivery.writer, self._owner)
        applied, has_steps = tables.writers.get(delivery.writer), False
        charged: dict[Account, Tally] = {}
        for entry in delivery.entries:
            if applied and entry.sequence <= applied[0]:
                continue
            if entry.ticket and (reservation := tables.reservations.get(entry.ticket)):
                self._settle(entry.ticket, reservation, entry)
            if any(entry.cost) or any(entry.learned):
                tallies = self._load(entry.accounts)
                self._save(entry.accounts, tallies)
                charged.update(zip(entry.accounts, tallies, strict=True))
                rules.charge(entry, tallies)
            # The memory store cannot roll back, so no call may come between the charge and this.
            applied = tables.writers[delivery.writer] = entry.sequence, self._now
            if run and entry.steps:
                run.steps, has_steps = run.steps + entry.steps, True
        if run and run_id is not None and (has_steps or run.writer == delivery.writer):
            self._update_run(run_id, run, delivery)
        return {account: amount_of(tally.spent) for account, tally in charged.items()}

    def kill(self, run_id: str) -> bool:
        self._now = self._clock()
        run = self._tables.runs.get(run_id)
        self._tables.kills[run_id] = run.owner if run else NOBODY
        if run:
            run.is_killed = True
            self._tables.runs[run_id] = run
        self._touch(run_id)
        return run is not None

    def decide(self, run_id: str, pause: str, decision: str, ending: str | None) -> bool:
        run = self._tables.runs.get(run_id)
        if run is None or run.pause != pause or run.shown_status != PAUSED:
            return False
        run.decision = decision
        if ending is not None and run.status != RUNNING:
            run.status = ending
        self._tables.runs[run_id] = run
        self._note_change()
        return True

    def set_limit(self, account: Account, usd: int | None) -> None:
        self._now = self._clock()
        tables, key = self._tables, (renewal_of(account.period), account.name)
        if usd is None:
            tables.limits.pop(key, None)
        else:
            tables.limits[key] = usd
        if usd is not None or tables.accounts.get(account):
            [tally] = self._load([account])
            tally.stored_limit = usd
            self._save([account], [tally])
        self._note_change()

    def mark(self, account: Account, mark: str) -> bool:
        self._now = self._clock()
        [tally] = self._load([account])
        if mark in tally.marks:
            return False
        tally.marks += (mark,)
        self._save([account], [tally])
        return True

    def link(self, name: str, run_id: str) -> None:
        self.renew()
        others = [each for each in self._linked(name) if each != run_id]
        self._tables.links[name] = [*others, run_id][-RUNS_FOR_A_LINK:], self._now

    def follow(self, name: str) -> str | None:
        self.renew()
        runs = self._linked(name)
        if len(runs) > 1:
            self._tables.links[name] = runs[:-1], self._now
        return runs[-1] if runs else None

    def _linked(self, name: str) -> list[str]:
        runs, at = self._tables.links.get(name) or ([], 0.0)
        return runs if at > self._now - LINK_SECONDS else []

    def _note_change(self) -> None:
        self._tables.counters[_CHANGES] = (self._tables.counters.get(_CHANGES) or 0) + 1

    def news(self) -> Pulse:
        tables = self._tables
        return Pulse(tables.kills_of_owner(self._owner), tables.counters.get(_CHANGES) or 0)

    def run(self, run_id: str) -> StoredRun | None:
        run = self._tables.runs.get(run_id)
        return self._describe(run_id, run) if run else None

    def runs(self, query: RunQuery) -> list[StoredRun]:
        return [self._describe(*each) for each in self._tables.listed_runs(query)]

    def _describe(self, run_id: str, run: RunRecord) -> StoredRun:
        [tally] = self._load([Account(RUN, run_id)])
        return run.describe(run_id, tally.spent, len(self._abandoned(run_id)))

    def balances(self, query: BalanceQuery) -> list[Balance]:
        return [tally.describe(account) for account, tally in self._tables.listed_accounts(query)]

    def renewal_due(self) -> bool:
        self._now = self._clock()
        left = (self._tables.leases.get(self._owner) or 0.0) - self._now
        return not 0 <= self._lifetimes.lease - left < self._renewal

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
            self._tables.forget_run(account.name)
            self._tables.kills.pop(account.name, None)

    def _reap(self) -> None:
        tables = self._tables
        for owner in tables.lapsed_owners(self._now):
            for ticket, reservation in tables.reservations_of_owner(owner):
                tallies = self._load(reservation.accounts)
                rules.abandon(reservation, tallies, self._now)
                self._save(reservation.accounts, tallies)
                reservation.owner = NOBODY
                tables.reservations[ticket] = reservation
            for run_id, run in tables.runs_of_owner(owner):
                run.status = ABANDONED
                tables.runs[run_id] = run
            tables.leases.pop(owner, None)

    def _expire(self, before: float) -> None:
        tables = self._tables
        for ticket, reservation in tables.old_markers(before):
            if reservation.run_id is not None and (run := tables.runs.get(reservation.run_id)):
                run.steps += 1
                tables.runs[reservation.run_id] = run
            tables.reservations.pop(ticket, None)
        for account, tally in tables.old_accounts(before):
            run = tables.runs.get(account.name) if account.period == RUN else None
            if any(tally.held) or any(tally.whole_balances) or (run and run.status == RUNNING):
                self._save([account], [tally])
            else:
                self.forget(account)
        tables.forget_writers(before)
        tables.forget_links(self._now - LINK_SECONDS)

    def _settle(self, ticket: str, reservation: Reservation, entry: Entry | None) -> None:
        tallies = self._load(reservation.accounts)
        rules.release(reservation, tallies)
        size = entry and rules.remainder(reservation, entry)
        if size is None:
            self._tables.reservations.pop(ticket, None)
        else:
            reservation.size = size
            rules.place(size, tallies)
            self._tables.reservations[ticket] = reservation
        self._save(reservation.accounts, tallies)

    def _update_run(self, run_id: str, run: RunRecord, delivery: Delivery) -> None:
        for number, step in delivery.timeline:
            self._tables.add_to_timeline(run_id, number % TIMELINE_STEPS, step)
        if run.writer == delivery.writer:
            if delivery.snapshot is not None:
                run.snapshot, run.summary = delivery.snapshot, delivery.summary
                if delivery.pause != run.pause:
                    run.pause, run.decision = delivery.pause, None
            if delivery.ending is not None:
                self._close(run_id, delivery.ending, delivery.park)
                run.owner, run.status = NOBODY, delivery.ending
            elif run.status == ABANDONED:
                run.status = RUNNING
        self._save_run(run_id, run)

    def _close(self, run_id: str, ending: str, park: bool) -> None:
        tables = self._tables
        if ending == KILLED:
            tables.kills[run_id] = NOBODY
        if park and (
            live := [it for it in tables.reservations_of_run(run_id) if it[1].abandoned is None]
        ):
            self._hand_over(live, _parking(run_id))
            tables.leases[_parking(run_id)] = self._now + self._lifetimes.parked

    def _hand_over(self, reservations: Iterable[tuple[str, Reservation]], owner: str) -> None:
        for ticket, reservation in reservations:
            reservation.owner = owner
            self._tables.reservations[ticket] = reservation

    def _unwaitable(self, request: Request) -> Iterable[Reservation]:
        if not request.lineage:
            return ()
        return dict(self._tables.stalled_reservations() + self._live(request.lineage)).values()

    def _stall(self, lineage: Iterable[str], stalled: bool) -> None:
        for ticket, reservation in self._live(lineage):
            if reservation.stalled != stalled:
                reservation.stalled = stalled
                self._tables.reservations[ticket] = reservation

    def _live(self, tickets: Iterable[str]) -> list[tuple[str, Reservation]]:
        reservations = ((ticket, self._tables.reservations.get(ticket)) for ticket in tickets)
        return [
            (ticket, reservation)
            for ticket, reservation in reservations
            if reservation and reservation.abandoned is None
        ]

    def _abandoned(self, run_id: str) -> tuple[str, ...]:
        reservations = self._tables.reservations_of_run(run_id)
        return tuple(
            sorted(
                ticket for ticket, reservation in reservations if reservation.abandoned is not None
            )
        )

    def _killed(self, run_id: str) -> bool:
        return self._tables.kills.get(run_id) is not None

    def _save_run(self, run_id: str, run: RunRecord) -> Tally:
        run.updated, run.is_killed = self._now, self._killed(run_id)
        self._tables.runs[run_id] = run
        if run.is_killed:
            self._tables.kills[run_id] = run.owner
        if run.labels:
            self._tables.index_labels(run_id, run.labels, run.updated)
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


def _overridden(claim: Claim, stored: int | None) -> Claim:
    if stored is None or claim.limits[USD] is None:
        return claim
    return Claim(claim.account, (stored, claim.limits[TOKENS]))


def _parking(run_id: str) -> str:
    """The owner of the reservations of a run that was left open."""
    return f"parked:{run_id}"
