"""The budgets that bind one run, its own and its ancestors': their limits, prices and balances.

Nothing here calls a store. It says what to ask of one, and remembers the answers.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from governor._money.step_cost import StepCost
from governor._money.store_client import StoreClient
from governor._pricing.prices import family_estimate, price_of
from governor._stores import rules
from governor._stores.contract import RUN, TOTAL, Account, Claim, Reply
from governor._values.allowance import Allowance, Quote, period_at, with_output
from governor._values.money import TOKENS, UNITS, USD, Amount, PerUnit, exact
from governor._values.step import Usage

_NONE: PerUnit = None, None


class RunBudget(NamedTuple):
    """A budget as it applies to one run and its children."""

    allowance: Allowance
    run_id: str
    store: StoreClient
    is_enforced: bool

    def account(self) -> Account:
        key, per = self.allowance.key, self.allowance.per
        if key is None:
            return Account(RUN, self.run_id)
        return Account(period_at(self.store.now(), per) if per else TOTAL, key)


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


class Unpriced(NamedTuple):
    """A cost that a budget cannot count."""

    budget: RunBudget
    unit: int
    usage: Usage | None


@dataclass(slots=True)
class Size:
    """What to reserve: nothing in a unit with no limit, and None for the whole balance."""

    most: PerUnit
    least: PerUnit | None = None
    """If given, the balance may lower `most` as far as this."""
    likely: Amount | None = None
    """What to charge in place of `most`, if the cost is never reported."""


def raised(allowance: Allowance, extra: Callable[[], Amount]) -> Allowance:
    """With what approvals add. They add nothing to a budget that other runs share."""

    def limits() -> PerUnit:
        (usd, tokens), more = allowance.limits(), extra()
        return None if usd is None else usd + more.usd, tokens and tokens + more.tokens

    return allowance if allowance.key else allowance._replace(limits=limits, may_change=True)


class Terms:
    """What a step is charged to and must fit, as the limits and the periods now are."""

    def __init__(
        self,
        runs: Sequence[tuple[StoreClient, str]],
        budgets: Sequence[RunBudget],
        limits: Sequence[PerUnit],
    ) -> None:
        self.limits = limits
        self.budgets = [(b, b.account(), limit) for b, limit in zip(budgets, limits, strict=True)]
        self.lowest = _lowest([limit for budget, _, limit in self.budgets if budget.is_enforced])
        self.claims = [self._claims_in(store, runs) for store in dict(runs)]
        """For each store."""
        self.is_limited = [lowest is not None for lowest in _lowest(limits)]
        self.accounts = [tuple([claim.account for claim in claims]) for claims in self.claims]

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
        return tuple([Claim(account, _lowest(limits)) for account, limits in sharing.items()])


class Budgets:
    def __init__(self, run_id: str, store: StoreClient, parent: Budgets | None) -> None:
        self._run_id, self._store = run_id, store
        self.runs: list[tuple[StoreClient, str]] = [
            (store, run_id),
            *(parent.runs if parent else ()),
        ]
        self._all: list[RunBudget] = parent._all if parent else []
        self._own_reserves = _NONE
        self.reserves: PerUnit = parent.reserves if parent else _NONE
        """The price of last resort. An ancestor's `reserve=` describes only its own steps."""
        self.hard: RunBudget | None = parent.hard if parent else None
        self.terms = Terms(self.runs, (), [])
        self._renewing: list[StoreClient] = []
        self._hours: list[float] | None = None
        self._are_final = False
        # Each account's spending when its store last told of it, and this run's own at that time.
        self._seen: dict[tuple[StoreClient, Account], tuple[Amount, Amount]] = {}
        self._stored_limits: dict[tuple[StoreClient, Account], int | None] = {}

    def bind(self, allowances: Sequence[Allowance], *, is_enforced: bool) -> None:
        own = [RunBudget(each, self._run_id, self._store, is_enforced) for each in allowances]
        self._all = own + self._all
        self._own_reserves = mine = _pick(max, [each.reserves for each in allowances])
        self.reserves = mine[USD] or self.reserves[USD], mine[TOKENS] or self.reserves[TOKENS]
        self._renewing = [budget.store for budget in self._all if budget.allowance.per]
        for budget in own:
            self.hard = budget if budget.allowance.is_hard and is_enforced else self.hard

    @property
    def are_shared(self) -> bool:
        return len(self.runs) > 1 or bool([each for each in self._all if each.allowance.key])

    def read_limits(self) -> None:
        """It raises what a user's own function for a limit does."""
        if self._are_final:
            return
        try:
            limits = [budget.allowance.limits() for budget in self._all]
        except Exception:
            if len(self.terms.limits) < len(self._all):  # what has been spent is charged even so
                self.terms = Terms(self.runs, self._all, [_NONE] * len(self._all))
            raise
        hours = [store.now() // 3600 for store in self._renewing] if self._renewing else None
        if limits != self.terms.limits or hours != self._hours:
            self.terms, self._hours = Terms(self.runs, self._all, limits), hours
            self._are_final = not [each for each in self._all if each.allowance.may_change]

    def price(self, usage: Usage) -> tuple[float | None, bool]:
        """Dollars, and whether they are a guess. It raises what a user's `prices=` does."""
        usd = price_of(usage, own := [budget.allowance.price for budget in self._all])
        if usd is not None or self.reserves[USD]:
            return usd, False
        usd = family_estimate(usage, own)
        return usd, usd is not None

    def output_limit(self, quote: Quote, reserved: PerUnit) -> int:
        """The longest reply that the reservation pays for."""

        def is_too_dear(tokens: int) -> bool:
            cost = self.cost_of(with_output(quote.most, tokens))
            limits = self.terms.lowest
            return any(limits[u] is not None and (cost[u] or 0) > (reserved[u] or 0) for u in UNITS)

        most = quote.most.output_tokens
        if not is_too_dear(most):
            return most
        return bisect_left(range(most), True, quote.least.output_tokens, key=is_too_dear) - 1

    def cost_of(self, usage: Usage) -> PerUnit:
        usd, _ = self.price(usage)
        return None if usd is None else exact(usd), usage.input_tokens + usage.output_tokens

    def step_size(self, largest: Sequence[int | None], ask: Callable[[], Quote] | None) -> Size:
        limits, reserves = self.terms.lowest, list(self._own_reserves)
        if self.hard:
            largest = list(largest)
            for _, unit in self._hard_caps():
                reserves[unit], largest[unit] = self.reserves[unit], None
        usd = 0 if limits[USD] is None else reserves[USD] or largest[USD]
        tokens = 0 if limits[TOKENS] is None else reserves[TOKENS] or largest[TOKENS]
        if ask is None or not (self.hard or None in (usd, tokens)):
            return Size((usd, tokens))
        quote = ask()
        likely = self.cost_of(quote.likely)
        sizes, floors = [usd, tokens], [usd, tokens]
        for unit in UNITS:
            if limits[unit] is not None and likely[unit] is not None:
                if self.hard or sizes[unit] is None:
                    sizes[unit] = self.cost_of(quote.most)[unit]
                if self.hard:
                    floors[unit] = self.cost_of(quote.least)[unit]
        most, least = (sizes[USD], sizes[TOKENS]), (floors[USD], floors[TOKENS])
        estimate = None if likely[USD] is None and usd != 0 else Amount(*[n or 0 for n in likely])
        return Size(most, None if least == most else least, estimate)

    def least_step(self, largest: Sequence[int | None]) -> list[int | None]:
        """What has to fit for any step to start. A hard cap can shorten a reply to suit."""
        least = list(self.step_size(largest, None).most)
        for _, unit in self._hard_caps():
            least[unit] = least[unit] or 1
        return least

    def _hard_caps(self) -> Iterator[tuple[RunBudget, int]]:
        for budget, _, limits in self.terms.budgets:
            if budget.allowance.is_hard and budget.is_enforced:
                yield from ((budget, unit) for unit in UNITS if limits[unit] is not None)

    def unbounded(self, size: Size) -> Unpriced | None:
        """A hard cap that a step of this size could exceed."""
        caps = self._hard_caps()
        return next((Unpriced(cap, u, None) for cap, u in caps if size.most[u] is None), None)

    def unpriced(self, cost: StepCost) -> Unpriced | None:
        """A budget cannot guard spending that it cannot count."""
        for unit in UNITS:
            matters = cost.unpriced[unit] and self.terms.is_limited[unit]
            for budget, _, limits in self.terms.budgets if matters else ():
                is_ours = budget.is_enforced or budget.run_id == self._run_id
                if limits[unit] is not None and is_ours:
                    return Unpriced(budget, unit, cost.usage)
        return None

    def hear_reply(
        self, store: StoreClient, claims: Sequence[Claim], reply: Reply, own: Amount
    ) -> None:
        for index, (account, _) in enumerate(claims):
            self._seen[store, account] = reply.spent[index], own
            if reply.stored_limits or self._stored_limits:
                stored = reply.stored_limits[index] if reply.stored_limits else None
                self._stored_limits[store, account] = stored

    def hear_balance(
        self, store: StoreClient, account: Account, spent: Amount, own: Amount
    ) -> None:
        self._seen[store, account] = spent, own

    def standings(
        self, own: Amount | None, largest: Sequence[int | None], terms: Terms | None = None
    ) -> Iterator[Standing]:
        """Each budget as its store last told of it, plus what this run has spent up to `own`."""
        for budget, account, limits in (terms or self.terms).budgets:
            if seen := self._seen.get((budget.store, account)):
                spent = seen[0] if own is None else seen[0].plus(own.minus(seen[1]))
                for unit, limit in enumerate(limits):
                    if limit is not None:
                        stored = self._stored_limits.get((budget.store, account))
                        limit = stored if unit == USD and stored is not None else limit
                        needed = self._own_reserves[unit] or largest[unit]
                        yield Standing(budget, account, unit, limit, spent[unit], needed)

    def in_the_way(
        self, terms: Terms, store: StoreClient, account: Account, reply: Reply
    ) -> Standing:
        """The tightest of the budgets on the account that a reply names."""
        place = store, account, reply.unit
        found = [
            each
            for each in self.standings(None, _NONE, terms)
            if each.budget.is_enforced and (each.budget.store, each.account, each.unit) == place
        ]
        return min(found, key=lambda each: each.limit)._replace(needed=reply.size[reply.unit])


def _lowest(limits: Iterable[PerUnit]) -> PerUnit:
    return _pick(min, limits)


def _pick(choose: Callable[[int, int], int], amounts: Iterable[PerUnit]) -> PerUnit:
    picked: list[int | None] = [None, None]
    for amount in amounts:
        for unit in UNITS:
            if (other := amount[unit]) is not None:
                so_far = picked[unit]
                picked[unit] = other if so_far is None else choose(so_far, other)
    return picked[USD], picked[TOKENS]
