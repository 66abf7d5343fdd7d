"""Workers reserve, settle, repeat themselves and crash in any order, on several stores at once.

The stores must give the same answers as each other and the same books as a model that only adds.
"""

from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from governor._stores.contract import (
    RUN,
    TOTAL,
    Account,
    BalanceQuery,
    Claim,
    Delivery,
    Entry,
    Opening,
    Request,
)
from governor._values.money import NOTHING, UNITS, Amount, exact
from tests.stores import backends
from tests.stores.calls import runs

LIMITS = {Account(TOTAL, "team"): (100, None), Account("2999-01", "user"): (60, 50)}
WORKERS = range(3)
workers = st.sampled_from(WORKERS)
quantities = st.integers(0, 25)
costs = st.builds(Amount, quantities, quantities)
picks = st.integers(0, 20)
in_flight = precondition(lambda self: self.flights)


@dataclass
class Flight:
    ticket: str
    worker: int
    keys: tuple
    size: list
    lineage: tuple
    abandoned: bool = False


class Interleavings(RuleBasedStateMachine):
    def __init__(self, backends):
        super().__init__()
        self.backends = backends
        self.stores = [[backend.connect() for backend in backends] for _ in WORKERS]
        self.can_crash = all(store.durable for store in self.stores[0])
        self.numbers = count(1)
        self.flights = []
        self.sent = {worker: [] for worker in WORKERS}
        self.killed = set()
        self.spent = {key: [0, 0] for key in LIMITS}
        self.overrun = {key: [0, 0] for key in LIMITS}
        for worker in WORKERS:
            self.ask(worker, "open_run", Opening(str(worker), str(worker)))

    def ask(self, worker, method, *arguments):
        first, *others = (getattr(store, method)(*arguments) for store in self.stores[worker])
        assert all(other == first for other in others)
        return first

    def held(self, key, unit):
        live = [it for it in self.flights if key in it.keys and not it.abandoned]
        return sum(flight.size[unit] or 0 for flight in live)

    def add(self, books, keys, amount, sign=1):
        for key in keys:
            for unit in UNITS:
                books[key][unit] += sign * (amount[unit] or 0)

    @rule(
        worker=workers,
        keys=st.lists(st.sampled_from(list(LIMITS)), min_size=1, unique=True),
        size=st.tuples(st.none() | quantities, st.none() | quantities),
        parent=st.none() | picks,
    )
    def reserve(self, worker, keys, size, parent):
        lineage = ()
        if parent is not None and self.flights:
            outer = self.flights[parent % len(self.flights)]
            lineage = (*outer.lineage, outer.ticket)
        ticket = f"ticket{next(self.numbers)}"
        claims = Claim(Account(RUN, str(worker))), *(Claim(key, LIMITS[key]) for key in keys)
        reply = self.ask(worker, "reserve", Request(ticket, str(worker), claims, size, lineage))
        assert (reply.decision == "killed") == (worker in self.killed)
        if reply.decision == "granted":
            self.flights.append(Flight(ticket, worker, tuple(keys), list(reply.size), lineage))
            for key, unit, limit in self.limits(keys):
                assert self.spent[key][unit] + self.held(key, unit) <= limit
        elif reply.decision == "wait":
            assert any(it.ticket not in lineage and not it.abandoned for it in self.flights)
        elif reply.decision == "refused" and not lineage:
            key, unit = keys[reply.claim - 1], reply.unit
            assert self.spent[key][unit] + (reply.size[unit] or 1) > LIMITS[key][unit]

    @in_flight
    @rule(pick=picks, cost=costs, hold=st.sampled_from(["drop", "shrink", "empty"]))
    def settle(self, pick, cost, hold):
        flight = self.flights[pick % len(self.flights)]
        beyond = [max(cost[unit] - (flight.size[unit] or 0), 0) for unit in UNITS]
        self.add(self.overrun, flight.keys, beyond)
        self.add(self.spent, flight.keys, cost)
        if flight.abandoned:
            self.add(self.spent, flight.keys, flight.size, -1)
        if flight.abandoned or hold == "drop":
            self.flights.remove(flight)
        for unit, size in enumerate(flight.size):
            flight.size[unit] = 0 if hold == "empty" else size and max(size - cost[unit], 0)
        accounts = (Account(RUN, str(flight.worker)), *flight.keys)
        learned, steps = (cost, 1) if hold == "drop" else (NOTHING, 0)
        self.sent[flight.worker].append(
            Entry(next(self.numbers), flight.ticket, accounts, cost, hold, learned, steps=steps)
        )
        self.deliver_again(flight.worker)

    @rule(worker=workers)
    def deliver_again(self, worker):
        self.ask(worker, "deliver", Delivery(str(worker), str(worker), self.sent[worker][-3:]))

    @precondition(lambda self: self.can_crash and self.flights)
    @rule(worker=workers)
    def fall_silent(self, worker):
        """A crash, or a pause as long as one: the worker may come back."""
        for silent in (None, worker, worker):
            for backend in self.backends:
                backend.advance(backends.LIFETIMES.lease * 0.6)
            for alive in set(WORKERS) - {silent}:
                self.ask(alive, "pulse")
        self.ask(worker, "pulse")
        for flight in self.flights:
            if flight.worker == worker and not flight.abandoned:
                flight.abandoned = True
                self.add(self.spent, flight.keys, flight.size)

    @precondition(lambda self: len(self.flights) > 3 and not self.killed)
    @rule(worker=workers)
    def kill(self, worker):
        self.ask(0, "kill", str(worker))
        self.killed.add(worker)
        assert self.ask(worker, "pulse").killed == {str(worker)}

    def limits(self, keys):
        return [(k, unit, LIMITS[k][unit]) for k in keys for unit in UNITS if LIMITS[k][unit]]

    @invariant()
    def spending_passes_a_limit_only_by_what_steps_cost_beyond_their_holds(self):
        for key, unit, limit in self.limits(LIMITS):
            assert self.spent[key][unit] + self.held(key, unit) <= limit + self.overrun[key][unit]

    @invariant()
    def the_books_match_the_model(self):
        stored = {
            it.key: (exact(it.spent), it.tokens, exact(it.reserved))
            for it in self.ask(0, "balances", BalanceQuery(9))
        }
        for key in LIMITS:
            assert stored.get(key.name, (0, 0, 0)) == (*self.spent[key], self.held(key, 0))

    def teardown(self):
        first, *others = ([it._replace(updated=0) for it in runs(s, 9)] for s in self.stores[0])
        assert all(other == first for other in others)


@pytest.mark.parametrize(
    "kinds", [("memory", "sqlite"), ("sqlite",), ("sqlite", "redis")], ids="-".join
)
def test_any_interleaving_keeps_to_the_limits(kinds, request, tmp_path):
    files = count()
    build = {
        "memory": backends.Memory,
        "sqlite": lambda: backends.Sqlite(tmp_path / f"{next(files)}.db"),
        "redis": lambda: backends.Redis(server),
    }
    server = request.getfixturevalue("redis_server") if "redis" in kinds else None
    run_state_machine_as_test(
        lambda: Interleavings([build[kind]() for kind in kinds]),
        settings=settings(
            max_examples=30,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
