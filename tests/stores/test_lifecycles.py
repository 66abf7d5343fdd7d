"""Runs open, pause, park, close and expire in any order, and the two ledgers agree."""

from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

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
    RunQuery,
)
from governor._values.money import Amount
from tests.stores import backends
from tests.stores.backends import LIFETIMES

TEAM = Account(TOTAL, "team")
RUNS = "a", "b c"
workers = st.sampled_from([0, 1])
run_ids = st.sampled_from(RUNS)
pauses = st.sampled_from(["first", "second"])
quantities = st.integers(0, 40)
INDEXES = [None, ("label", "x=1"), ("parent", "a")]
INDEXES += [("status", each) for each in ("running", "paused", "open", "abandoned", "killed")]


class Lifecycles(RuleBasedStateMachine):
    def __init__(self, backends):
        super().__init__()
        self.backends = backends
        self.stores = [[backend.connect() for backend in backends] for _ in range(2)]
        self.numbers, self.tickets, self.writers = count(1), [], {}

    def ask(self, worker, method, *arguments, seen_as=lambda answer: answer):
        first, second = (seen_as(getattr(each, method)(*arguments)) for each in self.stores[worker])
        assert first == second
        return first

    def writer(self, worker, run):
        return self.writers.get((worker, run), f"{worker} {run}")

    @rule(worker=workers, run=run_ids, labels=st.sampled_from([(), ("x=1",), ("x=2", "y=1")]))
    def open(self, worker, run, labels):
        writer, parent = f"writer{next(self.numbers)}", None if run == "a" else "a"
        if self.ask(worker, "open_run", Opening(run, writer, True, parent, None, labels)):
            self.writers[worker, run] = writer

    @rule(worker=workers, run=run_ids, size=st.none() | quantities, least=st.none() | quantities)
    def reserve(self, worker, run, size, least):
        ticket = f"ticket{next(self.numbers)}"
        claims = Claim(Account(RUN, run)), Claim(TEAM, (100, None))
        request = Request(ticket, run, claims, (size, 0), (), self.writer(worker, run))
        if least is not None and size is not None:
            request = request._replace(least=(min(least, size), 0), estimate=Amount(least, 0))
        if self.ask(worker, "reserve", request._replace(counts_steps=True)).decision == "granted":
            self.tickets.append((worker, run, ticket))

    @rule(pick=st.integers(0, 9), cost=quantities)
    def settle(self, pick, cost):
        if self.tickets:
            worker, run, ticket = self.tickets.pop(pick % len(self.tickets))
            number, accounts = next(self.numbers), (Account(RUN, run), TEAM)
            entry = Entry(number, ticket, accounts, Amount(cost, 0), steps=1)
            delivery = Delivery(self.writer(worker, run), run, [entry], timeline=[(number, ticket)])
            self.ask(worker, "deliver", delivery)

    @rule(
        worker=workers,
        run=run_ids,
        pause=st.none() | pauses,
        ending=st.sampled_from([None, None, "open", "complete", "killed"]),
        park=st.booleans(),
    )
    def save(self, worker, run, pause, ending, park):
        if writer := self.writers.get((worker, run)):
            saved = f"state{next(self.numbers)}"
            self.ask(worker, "deliver", Delivery(writer, run, [], saved, ending, park, "{}", pause))
            if ending:
                del self.writers[worker, run]

    @rule(run=run_ids, pause=pauses, ending=st.sampled_from([None, "halted"]))
    def decide(self, run, pause, ending):
        self.ask(0, "decide", run, pause, f"ruling{next(self.numbers)}", ending)

    @rule(run=run_ids)
    def kill(self, run):
        self.ask(0, "kill", run)

    @rule(usd=st.none() | st.integers(0, 200), mark=st.sampled_from(["80", "100"]))
    def change_the_budget(self, usd, mark):
        self.ask(0, "set_limit", TEAM, usd)
        self.ask(1, "mark", TEAM, mark)

    @rule(alive=workers, span=st.sampled_from(["lease", "parked", "retention"]))
    def let_time_pass(self, alive, span):
        for backend in self.backends:
            backend.advance(getattr(LIFETIMES, span) * 1.01)
        for store in self.stores[alive]:
            store.pulse()  # the one that clears a run away may still tell of its kill
        self.ask(alive, "pulse")

    @invariant()
    def both_list_the_same(self):
        def timeless(runs):
            return sorted(run._replace(updated=0) for run in runs)

        for index in INDEXES:
            self.ask(0, "runs", RunQuery(9, index), seen_as=timeless)
        for run in RUNS:
            self.ask(0, "timeline", run, seen_as=sorted)
        self.ask(0, "balances", BalanceQuery(9))


def test_redis_and_sqlite_agree_on_any_life_of_a_run(redis_server, tmp_path):
    files = count()
    run_state_machine_as_test(
        lambda: Lifecycles(
            [backends.Sqlite(tmp_path / f"{next(files)}.db"), backends.Redis(redis_server)]
        ),
        settings=settings(
            max_examples=15,
            stateful_step_count=30,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
