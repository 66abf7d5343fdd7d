"""The arithmetic of holds and accounts, with no I/O. A store runs it inside one transaction."""

from collections.abc import Callable, Iterable, Sequence

from governor._stores.contract import Entry, Reply, Request
from governor._stores.records import Hold, Tally
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit


def fits(size: int | None, spent: int, limit: int) -> bool:
    """Even a step of no size, or of an unknown one, needs something to be left."""
    return spent + (size or 1) <= limit


def decide(
    request: Request, tallies: Sequence[Tally], unwaitable: Callable[[Request], Iterable[Hold]]
) -> Reply:
    """Grant what fits, make wait what would fit but for other holds, and refuse the rest.

    `unwaitable` gives the live holds of the request's lineage and, if it has one, all stalled
    holds. Their sizes count as spent, and their claim on the whole balance does not count.
    """
    size = _borrow(request, tallies) if None in request.size else request.size
    spent = [Amount(*tally.spent) for tally in tallies]
    waiting = None
    firm: list[Hold] | None = None
    for index, (account, limits) in enumerate(request.claims):
        tally = tallies[index]
        for unit in UNITS:
            limit = limits[unit]
            if limit is None:
                continue
            fits_now = fits(size[unit], tally.spent[unit] + tally.held[unit], limit)
            if fits_now and not tally.whole_holds[unit]:
                continue
            firm = list(unwaitable(request)) if firm is None else firm
            sizes = [hold.size[unit] for hold in firm if account in hold.accounts]
            if not fits(size[unit], tally.spent[unit] + sum(filter(None, sizes)), limit):
                return Reply("refused", size, spent, index, unit)
            if not fits_now or tally.whole_holds[unit] > sizes.count(None):
                waiting = waiting or Reply("wait", size, spent, index, unit)
    return waiting or Reply("granted", size, spent)


def _borrow(request: Request, tallies: Sequence[Tally]) -> PerUnit:
    size = list(request.size)
    for (_, limits), tally in zip(request.claims, tallies, strict=True):
        for unit in UNITS:
            if request.size[unit] is None and limits[unit] is not None:
                size[unit] = max(size[unit] or 0, tally.last[unit]) or None
    return size[USD], size[TOKENS]


def place(size: PerUnit, tallies: Iterable[Tally], sign: int = 1) -> None:
    """Put a hold's size on its accounts, or with `sign=-1` take it off."""
    for tally in tallies:
        for unit in UNITS:
            quantity = size[unit]
            if quantity is None:
                tally.whole_holds[unit] += sign
            else:
                tally.held[unit] += sign * quantity


def abandon(hold: Hold, tallies: Sequence[Tally], now: float) -> None:
    """Charge a dead process's hold as an estimate. A hold on the whole balance is no estimate."""
    place(hold.size, tallies, -1)
    _spend(_estimate(hold), tallies, estimated=True)
    hold.abandoned, hold.stalled = now, False


def release(hold: Hold, tallies: Sequence[Tally]) -> None:
    """Take a hold off its accounts, or refund it if it was charged as an estimate."""
    if hold.abandoned is None:
        place(hold.size, tallies, -1)
    else:
        _spend(NOTHING.minus(_estimate(hold)), tallies, estimated=True)


def remainder(hold: Hold, entry: Entry) -> PerUnit | None:
    """The size that an entry leaves its hold at, or None if the hold is gone."""
    if entry.hold == "drop" or hold.abandoned is not None:
        return None
    if entry.hold == "empty":
        return NOTHING
    usd, tokens = (
        None if held is None else max(held - paid, 0)
        for held, paid in zip(hold.size, entry.cost, strict=True)
    )
    return usd, tokens


def charge(entry: Entry, tallies: Sequence[Tally]) -> None:
    """Add an entry's cost to its accounts."""
    _spend(entry.cost, tallies, entry.estimated)
    for unit in UNITS:
        if cost := entry.learned[unit]:
            for tally in tallies:
                tally.last[unit] = cost


def _spend(cost: Amount, tallies: Iterable[Tally], estimated: bool) -> None:
    usd, tokens = cost
    for tally in tallies:
        tally.spent[USD] += usd
        tally.spent[TOKENS] += tokens
        if estimated:
            tally.estimated_usd += usd


def _estimate(hold: Hold) -> Amount:
    return Amount(hold.size[USD] or 0, hold.size[TOKENS] or 0)
