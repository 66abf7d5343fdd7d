"""The questions and decisions that the pages and the JSON share, put to a store."""

import asyncio
import time
from dataclasses import replace
from typing import NamedTuple

from governor._dashboard.inputs import Refusal, RunFilter
from governor._runtime.governor import Governor, run_details
from governor._runtime.listing import RunInfo
from governor._runtime.operating import RunDetails, account_of
from governor._stores.contract import TOTAL, Balance
from governor._stores.records import renewal_of
from governor._values.allowance import period_at


class Runs(NamedTuple):
    runs: list[RunInfo]
    has_more: bool


class Budgets(NamedTuple):
    balances: list[Balance]
    last_read: Balance | None
    """Where the next page begins, if there is one."""


def per_of(balance: Balance) -> str | None:
    renewal = renewal_of(account_of(balance).period)
    return None if renewal == TOTAL else renewal


def is_current(balance: Balance) -> bool:
    per = per_of(balance)
    return per is None or str(balance.period) >= period_at(time.time(), per)


class Fleet:
    def __init__(self, governor: Governor) -> None:
        self.governor = governor

    async def runs(self, wanted: RunFilter, most: int, status: str | None = None) -> Runs:
        asked = replace(wanted, status=status) if status else wanted
        found = await self.governor.runs(most + 1, **vars(asked))
        return Runs(found[:most], len(found) > most)

    async def details(self, run_id: str) -> RunDetails:
        details = await asyncio.to_thread(run_details, self.governor, run_id)
        if details is None:
            raise Refusal(
                404,
                f"this store has no run {run_id}. It may be in another store, or have been idle "
                "for over 30 days",
            )
        return details

    async def kill(self, run_id: str) -> None:
        await self.details(run_id)  # a misspelt id would be barred for good
        await self.governor.kill(run_id)

    async def balances(self, key: str | None, after: Balance | None, most: int) -> Budgets:
        found = await self.governor.balances(key=key, limit=most + 1, after=after)
        return Budgets(found[:most], found[most - 1] if len(found) > most else None)

    async def latest_balances(self, after: Balance | None, most: int) -> Budgets:
        """The latest period of each budget, for `most` keys."""
        latest: dict[tuple[str, str | None], Balance] = {}
        keys: set[str] = set()
        while page := await self.governor.balances(limit=2 * most, after=after):
            for balance in page:
                keys.add(balance.key)
                if len(keys) > most:
                    return Budgets(list(latest.values()), after)
                latest[balance.key, per_of(balance)] = after = balance
        return Budgets(list(latest.values()), None)
