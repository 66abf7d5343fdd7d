"""The budgets that bind one run, its own and its ancestors', as claims on accounts. No I/O."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from governor._money.store_client import StoreClient
from governor._stores import rules
from governor._stores.contract import RUN, TOTAL, Account, Claim
from governor._values.allowance import Allowance, period_at
from governor._values.money import PerUnit


class RunBudget(NamedTuple):
    """A budget as it applies to one run and its children."""

    allowance: Allowance
    run_id: str
    store: StoreClient
    is_enforced: bool

    def account(self, now: float) -> Account:
        key, per = self.allowance.key, self.allowance.per
        if key is None:
            return Account(RUN, self.run_id)
        return Account(period_at(now, per) if per else TOTAL, key)


class Standing(NamedTuple):
    """How one budget stands in one unit."""

    budget: RunBudget
    account: Account
    unit: int
    limit: int
    spent: int
    needed: int | None
    """By one step, if known."""

    @property
    def has_room(self) -> bool:
        return rules.fits(self.needed, self.spent, self.limit)


class Terms:
    """What a step is charged to and must fit. Periods turn on the hour, so it is good for one."""

    def __init__(
        self,
        runs: Sequence[tuple[StoreClient, str]],
        budgets: Sequence[RunBudget],
        limits: Sequence[PerUnit],
        now: float,
    ) -> None:
        self.limits, self.hour = limits, now // 3600
        self.budgets = [
            (b, b.account(now), limit) for b, limit in zip(budgets, limits, strict=True)
        ]
        self.lowest = _lowest(limit for budget, _, limit in self.budgets if budget.is_enforced)
        self.claims = [self._claims_in(store, runs) for store in dict(runs)]
        """For each store."""
        self.accounts = [tuple([claim.account for claim in claims]) for claims in self.claims]

    def budget_behind(self, store: StoreClient, claim: Claim, unit: int) -> RunBudget:
        return next(
            budget
            for budget, account, limits in self.budgets
            if (budget.store, account, limits[unit]) == (store, claim.account, claim.limits[unit])
        )

    def _claims_in(
        self, store: StoreClient, runs: Sequence[tuple[StoreClient, str]]
    ) -> tuple[Claim, ...]:
        """One claim for each account, however many budgets share it, so a cost counts once."""
        sharing: dict[Account, list[PerUnit]] = {
            Account(RUN, run_id): [] for each, run_id in runs if each is store
        }
        for budget, account, limits in self.budgets:
            if budget.store is store:
                sharing.setdefault(account, []).extend([limits] if budget.is_enforced else [])
        return tuple(Claim(account, _lowest(limits)) for account, limits in sharing.items())


def _lowest(limits: Iterable[PerUnit]) -> PerUnit:
    return _pick(min, limits)


def largest_reserves(budgets: Sequence[RunBudget]) -> PerUnit:
    return _pick(max, [budget.allowance.reserves for budget in budgets])


def _pick(choose: Callable[[int, int], int], amounts: Iterable[PerUnit]) -> PerUnit:
    usd = tokens = None
    for other_usd, other_tokens in amounts:
        usd = choose(usd, other_usd) if usd and other_usd else usd or other_usd
        tokens = choose(tokens, other_tokens) if tokens and other_tokens else tokens or other_tokens
    return usd, tokens
