"""The budgets that bind one run, its own and its ancestors', as claims on accounts. No I/O."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from governor._conditions.budget import Budget
from governor._runtime.link import Link
from governor._stores.contract import RUN, TOTAL, Account, Claim
from governor._values.money import UNITS, PerUnit


class Bound(NamedTuple):
    """A budget as it applies to one run and its children."""

    budget: Budget
    key: str | None
    run_id: str
    link: Link
    is_enforced: bool

    def account(self, now: float) -> Account:
        if self.key is None:
            return Account(RUN, self.run_id)
        return Account(self.budget._period(now) or TOTAL, self.key)


class Room(NamedTuple):
    """How one budget stands in one unit."""

    bound: Bound
    account: Account
    unit: int
    limit: int
    spent: int
    needed: int | None
    """By one step, if known."""


class Claims:
    """What a step is charged to in each store. Periods turn on the hour, so it is good for one."""

    def __init__(self, runs: Sequence[tuple[Link, str]], bounds: Sequence[Bound]) -> None:
        self.at = time.time()
        links = dict.fromkeys(link for link, _ in runs)
        self.by_store = [self._claims_in(link, runs, bounds) for link in links]
        self.accounts = [tuple(claim.account for claim in claims) for claims in self.by_store]

    @property
    def is_current(self) -> bool:
        return time.time() // 3600 == self.at // 3600

    def _claims_in(
        self, link: Link, runs: Sequence[tuple[Link, str]], bounds: Sequence[Bound]
    ) -> tuple[Claim, ...]:
        """One claim for each account, however many budgets share it, so a cost counts once."""
        sharing: dict[Account, list[Bound]] = {
            Account(RUN, run_id): [] for each, run_id in runs if each is link
        }
        for bound in bounds:
            if bound.link is link:
                sharing.setdefault(bound.account(self.at), []).append(bound)
        return tuple(Claim(account, lowest_limits(each)) for account, each in sharing.items())


def lowest_limits(bounds: Sequence[Bound]) -> PerUnit:
    enforced = [bound.budget._limits for bound in bounds if bound.is_enforced]
    usd, tokens = (min(filter(None, (e[unit] for e in enforced)), default=None) for unit in UNITS)
    return usd, tokens


def largest_reserves(bounds: Sequence[Bound]) -> PerUnit:
    reserves = [bound.budget._reserves for bound in bounds]
    usd, tokens = (max(filter(None, (r[unit] for r in reserves)), default=None) for unit in UNITS)
    return usd, tokens
