"""A store in Redis, shared by many machines. Each call is one run of `ledger.lua`."""

import json
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from governor._stores.contract import (
    LINK_SECONDS,
    RUNS_FOR_A_LINK,
    TIMELINE_STEPS,
    Account,
    Balance,
    BalanceQuery,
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
from governor._stores.formats import FORMAT
from governor._stores.records import (
    BATCH,
    LIFETIMES,
    Lifetimes,
    Tally,
    period_end,
)
from governor._stores.redis_server import PREFIX, RedisServer
from governor._values.money import Amount, PerUnit, dollars

_MISSING = -1
_EMPTY_NAME = "%"
"""Percent-encoding never gives this, and the script takes "" for no name at all."""


class RedisStore:
    durable = True

    def __init__(self, url: str, lifetimes: Lifetimes = LIFETIMES) -> None:
        self._server = RedisServer(url)
        self.now = self._server.now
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
            labels=" ".join(map(_pack, opening.labels)),
        )
        if reply is None:
            return None
        resumed, killed, steps, abandoned, spent, *saved = reply
        tickets = tuple(sorted(map(_unpack, abandoned)))
        return Opened(bool(resumed), bool(killed), int(steps), tickets, _amount(spent), *saved)

    def reserve(self, request: Request) -> Reply:
        accounts = [claim.account for claim in request.claims]
        (decision, claim, unit), size, standings, steps = self._call(
            "reserve",
            ticket=_pack(request.ticket),
            run=_pack(request.run_id),
            accounts=_pack_accounts(accounts),
            limits=[_pack_per_unit(claim.limits) for claim in request.claims],
            size=_pack_per_unit(request.size),
            lineage=[_pack(ticket) for ticket in request.lineage],
            opener=_pack(request.opener),
            least=_pack_per_unit(request.least) if request.least else (),
            estimate=request.estimate or (),
            is_trial=request.is_trial,
            counts_steps=request.counts_steps,
            period_ends=_period_ends(accounts),
        )
        spent = [_amount(each[:2]) for each in standings]
        stored = [_quantity(each[2]) for each in standings]
        has_stored = stored.count(None) < len(stored)
        return Reply(
            decision, _per_unit(size), spent, claim, unit, stored if has_stored else (), steps
        )

    def deliver(self, delivery: Delivery) -> dict[Account, Amount]:
        entries = delivery.entries
        charged = self._call(
            "deliver",
            *([] if delivery.snapshot is None else [delivery.snapshot]),
            writer=_pack(delivery.writer),
            run=_pack(delivery.run_id),
            entries=[_pack_entry(entry) for entry in entries],
            ending=delivery.ending or "",
            park=delivery.park,
            summary=delivery.summary or "",
            pause=delivery.pause or "",
            timeline=[(number % TIMELINE_STEPS, step) for number, step in delivery.timeline],
            period_ends=_period_ends([account for each in entries for account in each.accounts]),
        )
        return {_unpack_account(account): _amount(spent) for account, *spent in charged}

    def kill(self, run_id: str) -> bool:
        return bool(self._call("kill", run=_pack(run_id)))

    def decide(self, run_id: str, pause: str, decision: str, ending: str | None = None) -> bool:
        given = {"run": _pack(run_id), "pause": pause, "decision": decision, "ending": ending or ""}
        return bool(self._call("decide", **given))

    def set_limit(self, account: Account, usd: int | None) -> None:
        self._call("set_limit", usd="" if usd is None else str(usd), **_one_account(account))

    def mark(self, account: Account, mark: str) -> bool:
        return bool(self._call("mark", mark=mark, **_one_account(account)))

    def link(self, name: str, run_id: str) -> None:
        limits = {"seconds": LINK_SECONDS, "most": RUNS_FOR_A_LINK}
        self._call("link", link=_pack(name), run=_pack(run_id), **limits)

    def follow(self, name: str) -> str | None:
        run_id = self._call("follow", link=_pack(name))
        return None if run_id is None else _unpack(run_id)

    def pulse(self) -> Pulse:
        killed, changes = self._call("pulse")
        return Pulse(set(map(_unpack, killed)), int(changes))

    def run(self, run_id: str) -> StoredRun | None:
        row = self._call("run", run=_pack(run_id))
        return _stored_run(*row) if row else None

    def runs(self, query: RunQuery) -> list[StoredRun]:
        index = f"{query.among[0]}:{_pack(query.among[1])}" if query.among else "runs"
        updated, run_id = query.after or ("+inf", "")
        page = {"index": index, "updated": str(updated), "run": _pack(run_id), "limit": query.limit}
        return [_stored_run(*row) for row in self._call("runs", **page)]

    def timeline(self, run_id: str) -> list[str]:
        return list(self._call("timeline", run=_pack(run_id)))

    def balances(self, query: BalanceQuery) -> list[Balance]:
        name, last = _pack(query.key), query.after
        after = max(name, f"{_pack(last.name)} {last.period}" if last else "")
        page = {"after": f"({after}", "before": f"({name}!" if name else "+", "limit": query.limit}
        return [_balance(*row) for row in self._call("balances", **page)]

    def _call(self, name: str, /, *snapshot: str, **argument: object) -> Any:
        return self._server.run(self._settings, name, json.dumps(argument), *snapshot)


def _pack(name: str | None) -> str:
    return "" if name is None else quote(name, errors="surrogatepass") or _EMPTY_NAME


def _unpack(packed: str) -> str:
    return "" if packed == _EMPTY_NAME else unquote(packed, errors="surrogatepass")


def _pack_accounts(accounts: Iterable[Account]) -> list[str]:
    return [f"{period}:{_pack(name)}" for period, name in accounts]


def _unpack_account(packed: str) -> Account:
    period, name = packed.split(":")
    return Account(period, _unpack(name))


def _one_account(account: Account) -> dict[str, Any]:
    return {"account": _pack_accounts([account])[0], "period_ends": _period_ends([account])}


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


def _quantity(digits: str) -> int | None:
    return None if int(digits) == _MISSING else int(digits)


def _per_unit(digits: Sequence[str]) -> PerUnit:
    return _quantity(digits[0]), _quantity(digits[1])


def _stored_run(
    run_id: str, updated: str, spent: list[str], abandoned: int, fields: list[Any]
) -> StoredRun:
    status, parent, session, steps, labels, summary, pause, decision = fields
    return StoredRun(
        id=_unpack(run_id),
        status=status,
        parent_id=parent and _unpack(parent),
        session_id=session and _unpack(session),
        iterations=int(steps or 0) + abandoned,
        spent=dollars(int(spent[0])),
        tokens=int(spent[1]),
        updated=float(updated),
        labels=tuple(map(_unpack, (labels or "").split())),
        summary=summary,
        pause=pause,
        decision=decision,
    )


def _balance(
    account: str, spent: list[str], held: list[str], limits: list[str], rest: list[str]
) -> Balance:
    tally = Tally(
        spent=list(_amount(spent)),
        held=list(_amount(held)),
        limits=list(_per_unit(limits)),
        estimated_usd=int(rest[0]),
        stored_limit=_quantity(rest[1]),
    )
    return tally.describe(_unpack_account(account))
