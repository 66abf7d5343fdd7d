"""Short ways to write calls of the store contract. Amounts are in cents."""

from itertools import count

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

CENT = 10**7
TEAM = Account(TOTAL, "team")
_sequence = count(1)


def cents(usd, tokens=0):
    return Amount(usd * CENT, tokens)


def start(store, run="run", writer="writer", **fields):
    return store.open_run(Opening(run, writer, **fields))


def reserve(store, ticket, size, *, limit=100, run="run", account=TEAM, lineage=()):
    claims = Claim(Account(RUN, run)), Claim(account, (limit * CENT, None))
    held = (None if size is None else size * CENT), 0
    return store.reserve(Request(ticket, run, claims, held, lineage))


def entry(ticket, cost, *, run="run", account=TEAM, **fields):
    fields = {"steps": 1, "learned": cents(cost)} | fields
    return Entry(next(_sequence), ticket, (Account(RUN, run), account), cents(cost), **fields)


def settle(store, ticket, cost, *, run="run", writer="writer", snapshot=None, **fields):
    store.deliver(Delivery(writer, run, [entry(ticket, cost, run=run, **fields)], snapshot))


def close(store, ending="complete", *, run="run", writer="writer", **fields):
    store.deliver(Delivery(writer, run, [], ending=ending, **fields))


def runs(store, limit=10**6, among=None, after=None):
    return store.runs(RunQuery(limit, among, after))


def balances(store, limit=10**6, key=None, after=None):
    return store.balances(BalanceQuery(limit, key, after))


def books(store):
    """Spent, estimated and reserved under the only key."""
    (balance,) = balances(store)
    return tuple(round(usd * 100) for usd in (balance.spent, balance.estimated, balance.reserved))


def statuses(store):
    return {run.id: run.status for run in runs(store)}
