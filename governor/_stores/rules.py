"""The arithmetic of holds and accounts, with no I/O. A store runs it inside one transaction."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from governor._stores.contract import Account, Entry, Reply, Request
from governor._values.money import NOTHING, UNITS, Amount, Partial


@dataclass(slots=True)
class Tally:
    """One account. Each list is indexed by unit."""

    spent: Amount = NOTHING
    held: list[int] = field(default_factory=lambda: [0, 0])
    whole_holds: list[int] = field(default_factory=lambda: [0, 0])
    last: list[int] = field(default_factory=lambda: [0, 0])
    estimated_usd: int = 0
    limits: Partial = (None, None)


@dataclass(slots=True)
class Hold:
    run_id: str | None
    accounts: tuple[Account, ...]
    size: Partial
    """None holds the whole balance in that unit."""
    stalled: bool = False
    """A step inside this one is waiting. Were two such steps to wait for each other's outer
    holds, neither would ever start."""
    abandoned: bool = False


def decide(
    request: Request, tallies: Sequence[Tally], unwaitable: Callable[[], Iterable[Hold]]
) -> Reply:
    """Grant what fits, make wait what would fit but for other holds, and refuse the rest.

    `unwaitable` gives the live holds of the request's lineage and, if it has one, all stalled
    holds. Their sizes count as spent, and their claim on the whole balance does not count.
    """
    size = _borrow(request, tallies) if None in request.size else request.size
    spent = [tally.spent for tally in tallies]
    waiting = None
    firm: list[Hold] | None = None
    for index, (account, limits) in enumerate(request.claims):
        tally = tallies[index]
        for unit in UNITS:
            limit = limits[unit]
            if limit is None:
                continue
            room = limit - tally.spent[unit] - (size[unit] or 1)
            if room >= tally.held[unit] and not tally.whole_holds[unit]:
                continue
            firm = list(unwaitable()) if firm is None else firm
            sizes = [hold.size[unit] for hold in firm if account in hold.accounts]
            if room < sum(filter(None, sizes)):
                return Reply("refused", size, spent, index, unit)
            if room < tally.held[unit] or tally.whole_holds[unit] > sizes.count(None):
                waiting = waiting or Reply("wait", size, spent, index, unit)
    return waiting or Reply("granted", size, spent)


def _borrow(request: Request, tallies: Sequence[Tally]) -> Partial:
    def last(unit: int) -> int | None:
        limited = zip(request.claims, tallies, strict=True)
        costs = [tally.last[unit] for claim, tally in limited if claim.limits[unit] is not None]
        return max(costs, default=0) or None

    usd, tokens = (last(unit) if size is None else size for unit, size in enumerate(request.size))
    return usd, tokens


def place(size: Partial, tallies: Iterable[Tally], sign: int = 1) -> None:
    """Put a hold's size on its accounts, or with `sign=-1` take it off."""
    for tally in tallies:
        for unit, quantity in enumerate(size):
            if quantity is None:
                tally.whole_holds[unit] += sign
            else:
                tally.held[unit] += sign * quantity


def abandon(hold: Hold, tallies: Sequence[Tally]) -> None:
    """Charge a dead process's hold as an estimate. A hold on the whole balance is no estimate."""
    place(hold.size, tallies, -1)
    _spend(_estimate(hold), tallies, estimated=True)
    hold.abandoned, hold.stalled = True, False


def release(hold: Hold, entry: Entry, tallies: Sequence[Tally]) -> bool:
    """Do to a hold, on its own accounts, what an entry asks. Say whether the hold is now gone."""
    if hold.abandoned:
        _spend(NOTHING.minus(_estimate(hold)), tallies, estimated=True)
        return True
    place(hold.size, tallies, -1)
    if entry.hold == "drop":
        return True
    if entry.hold == "empty":
        hold.size = NOTHING
    else:
        usd, tokens = (
            None if held is None else max(held - paid, 0)
            for held, paid in zip(hold.size, entry.cost, strict=True)
        )
        hold.size = usd, tokens
    place(hold.size, tallies)
    return False


def charge(entry: Entry, tallies: Sequence[Tally]) -> None:
    """Add an entry's cost to its accounts."""
    _spend(entry.cost, tallies, entry.estimated)
    for unit, cost in enumerate(entry.learned):
        if cost:
            for tally in tallies:
                tally.last[unit] = cost


def _spend(cost: Amount, tallies: Iterable[Tally], estimated: bool) -> None:
    for tally in tallies:
        tally.spent = tally.spent.plus(cost)
        if estimated:
            tally.estimated_usd += cost.usd


def _estimate(hold: Hold) -> Amount:
    return Amount(hold.size[0] or 0, hold.size[1] or 0)
