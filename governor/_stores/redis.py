"""A store in Redis, shared by many machines. Each call is one run of `ledger.lua`."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from governor._stores.contract import (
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
from governor._stores.formats import FORMAT
from governor._stores.records import (
    BATCH,
    LIFETIMES,
    NOBODY,
    Lifetimes,
    RunRecord,
    Tally,
    describe_balances,
    period_end,
)
from governor._stores.redis_server import PREFIX, RedisServer
from governor._values.money import Amount, PerUnit

_MISSING = -1
_EMPTY_NAME = "%"
"""Percent-encoding never gives this, and the script takes "" for no name at all."""


class RedisStore:
    durable = True

    def __init__(self, url: str, lifetimes: Lifetimes = LIFETIMES) -> None:
        self._server = RedisServer(url)
        self._settings = json.dumps(
            {
                "format": FORMAT,
                "prefix": PREFIX,
                "owner": uuid4().hex,
                "batch": BATCH,
                "renewal": lifetimes.renewal,
                **lifetimes._asdict(),
            }
        )

    def open_run(self, opening: Opening) -> Opened | None:
        reply = self._call(
            "open_run",
            run=_pack(opening.run_id),
            writer=_pack(opening.writer),
            parent=_pack(opening.parent_id or None),
            session=_pack(opening.session_id or None),
        )
        if reply is None:
            return None
        resumed, killed, steps, abandoned, spent, snapshot = reply
        tickets = tuple(sorted(map(_unpack, abandoned)))
        return Opened(bool(resumed), bool(killed), int(steps), tickets, _amount(spent), snapshot)

    def reserve(self, request: Request) -> Reply:
        accounts = [claim.account for claim in request.claims]
        (decision, claim, unit), size, spent = self._call(
            "reserve",
            ticket=_pack(request.ticket),
            run=_pack(request.run_id),
            accounts=_pack_accounts(accounts),
            limits=[_pack_per_unit(claim.limits) for claim in request.claims],
            size=_pack_per_unit(request.size),
            lineage=[_pack(ticket) for ticket in request.lineage],
            period_ends=_period_ends(accounts),
        )
        return Reply(decision, _per_unit(size), [_amount(each) for each in spent], claim, unit)

    def deliver(self, delivery: Delivery) -> None:
        entries = delivery.entries
        self._call(
            "deliver",
            *([] if delivery.snapshot is None else [delivery.snapshot]),
            writer=_pack(delivery.writer),
            run=_pack(delivery.run_id),
            entries=[_pack_entry(entry) for entry in entries],
            ending=delivery.ending or "",
            park=delivery.park,
            period_ends=_period_ends(account for entry in entries for account in entry.accounts),
        )

    def kill(self, run_id: str) -> bool:
        return bool(self._call("kill", run=_pack(run_id)))

    def pulse(self) -> set[str]:
        return set(map(_unpack, self._call("pulse")))

    def runs(self, limit: int) -> list[RunInfo]:
        return [_run_info(*row) for row in self._call("runs", limit=str(min(limit, sys.maxsize)))]

    def balances(self) -> list[Balance]:
        return describe_balances(_account(*row) for row in self._call("balances"))

    def _call(self, name: str, *snapshot: str, **argument: object) -> Any:
        return self._server.run(self._settings, name, json.dumps(argument), *snapshot)


def _pack(name: str | None) -> str:
    return "" if name is None else quote(name, errors="surrogatepass") or _EMPTY_NAME


def _unpack(packed: str) -> str:
    return "" if packed == _EMPTY_NAME else unquote(packed, errors="surrogatepass")


def _pack_accounts(accounts: Iterable[Account]) -> list[str]:
    return [f"{period}:{_pack(name)}" for period, name in accounts]


def _pack_entry(entry: Entry) -> dict[str, object]:
    return entry._asdict() | {
        "ticket": _pack(entry.ticket),
        "accounts": _pack_accounts(entry.accounts),
    }


def _pack_per_unit(amount: PerUnit) -> list[int]:
    return [_MISSING if quantity is None else quantity for quantity in amount]


def _period_ends(accounts: Iterable[Account]) -> dict[str, str]:
    """As text, because JSON has no infinity."""
    return {period: str(period_end(period)) for period, _ in accounts}


def _amount(digits: Sequence[str]) -> Amount:
    return Amount(*map(int, digits))


def _per_unit(digits: Sequence[str]) -> PerUnit:
    usd, tokens = (None if quantity == _MISSING else quantity for quantity in map(int, digits))
    return usd, tokens


def _run_info(
    run_id: str, updated: str, fields: list[Any], spent: list[str], abandoned: int, killed: int
) -> RunInfo:
    status, parent, session, steps = fields
    run = RunRecord(
        NOBODY,
        status=status,
        parent_id=parent and _unpack(parent),
        session_id=session and _unpack(session),
        steps=int(steps or 0),
        updated=float(updated),
    )
    return run.describe(_unpack(run_id), Tally(list(_amount(spent))), abandoned, bool(killed))


def _account(
    packed: str, spent: list[str], held: list[str], limits: list[str], estimated: str
) -> tuple[Account, Tally]:
    period, name = packed.split(":")
    tally = Tally(
        spent=list(_amount(spent)),
        held=list(_amount(held)),
        limits=list(_per_unit(limits)),
        estimated_usd=int(estimated),
    )
    return Account(period, _unpack(name)), tally
