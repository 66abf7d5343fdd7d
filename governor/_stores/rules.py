"""The arithmetic of reservations and accounts, with no I/O. A store runs it in a transaction."""

from collections.abc import Callable, Iterable, Sequence

from governor._stores.contract import Entry, Reply, Request
from governor._stores.records import Reservation, Tally
from governor._values.money import NOTHING, TOKENS, UNITS, USD, Amount, PerUnit, amount_of


def fits(size: int | None, spent: int, limit: int) -> bool:
    """Even a step of no size, or of an unknown one, needs something to be left."""
    return spent + (size or 1) <= limit


def lowered(most: int, least: int | None, balance: int) -> int:
    return min(most, max(balance, least or 1))


def decide(
    request: Request,
    tallies: Sequence[Tally],
    unwaitable: Callable[[Request], Iterable[Reservation]],
) -> Reply:
    """Grant what fits, make wait what would fit but for other reservations, and refuse the rest.

    `unwaitable` gives the live reservations of the request's lineage and, if it has one, all
    stalled ones. Their sizes count as spent, and their claim on the whole balance does not count.
    """
    size = _borrow(request.size, request, tallies) if None in request.size else request.size
    if request.least is not None:
        least = _borrow(request.least, request, tallies)
        size = _trim(size, least, request, tallies, list(unwaitable(request)))
    spent = [amount_of(tally.spent) for tally in tallies]
    waiting = None
    firm: list[Reservation] | None = None
    for index, (account, limits) in enumerate(request.claims):
        tally = tallies[index]
        for unit in UNITS:
            limit = limits[unit]
            if limit is None:
                continue
            fits_now = fits(size[unit], tally.spent[unit] + tally.held[unit], limit)
            if fits_now and not tally.whole_balances[unit]:
                continue
            firm = list(unwaitable(request)) if firm is None else firm
            sizes = [
                reservation.size[unit] for reservation in firm if account in reservation.accounts
            ]
            if not fits(size[unit], tally.spent[unit] + sum(filter(None, sizes)), limit):
                return Reply("refused", size, spent, index, unit)
            if not fits_now or tally.whole_balances[unit] > sizes.count(None):
                waiting = waiting or Reply("wait", size, spent, index, unit)
    return waiting or Reply("granted", size, spent)


def _borrow(given: PerUnit, request: Request, tallies: Sequence[Tally]) -> PerUnit:
    size = list(given)
    for (_, limits), tally in zip(request.claims, tallies, strict=True):
        for unit in UNITS:
            if given[unit] is None and limits[unit] is not None:
                size[unit] = max(size[unit] or 0, tally.last[unit]) or None
    return size[USD], size[TOKENS]


def _trim(
    most: PerUnit,
    least: PerUnit,
    request: Request,
    tallies: Sequence[Tally],
    firm: Sequence[Reservation],
) -> PerUnit:
    """Lower a size to the balance. Reservations that can be waited for do not lower it."""
    size = list(most)
    for (account, limits), tally in zip(request.claims, tallies, strict=True):
        for unit in UNITS:
            limit, wanted = limits[unit], size[unit]
            if limit is not None and wanted is not None:
                taken = sum([each.size[unit] or 0 for each in firm if account in each.accounts])
                size[unit] = lowered(wanted, least[unit], limit - tally.spent[unit] - taken)
    return size[USD], size[TOKENS]


def place(size: PerUnit, tallies: Iterable[Tally], sign: int = 1) -> None:
    """Put a reservation's size on its accounts, or with `sign=-1` take it off."""
    for tally in tallies:
        for unit in UNITS:
            quantity = size[unit]
            if quantity is None:
                tally.whole_balances[unit] += sign
            else:
                tally.held[unit] += sign * quantity


def abandon(reservation: Reservation, tallies: Sequence[Tally], now: float) -> None:
    """Charge a dead process's reservation as an estimate. The whole balance is no estimate."""
    place(reservation.size, tallies, -1)
    _spend(_estimate(reservation), tallies, estimated=True)
    reservation.abandoned, reservation.stalled = now, False


def release(reservation: Reservation, tallies: Sequence[Tally]) -> None:
    """Take a reservation off its accounts, or refund it if it was charged as an estimate."""
    if reservation.abandoned is None:
        place(reservation.size, tallies, -1)
    else:
        _spend(NOTHING.minus(_estimate(reservation)), tallies, estimated=True)


def remainder(reservation: Reservation, entry: Entry) -> PerUnit | None:
    """The size that an entry leaves its reservation at, or None if the reservation is gone."""
    if entry.change == "drop" or reservation.abandoned is not None:
        return None
    if entry.change == "empty":
        return NOTHING
    usd, tokens = (
        None if held is None else max(held - paid, 0)
        for held, paid in zip(reservation.size, entry.cost, strict=True)
    )
    return usd, tokens


def charge(entry: Entry, tallies: Sequence[Tally]) -> None:
    """Add an entry's cost to its accounts."""
    for unit in UNITS:
        if cost := entry.learned[unit]:
            for tally in tallies:
                tally.last[unit] = cost
    _spend(entry.cost, tallies, entry.estimated)


def _spend(cost: Amount, tallies: Iterable[Tally], estimated: bool) -> None:
    usd, tokens = cost
    for tally in tallies:
        tally.spent[USD] += usd
        tally.spent[TOKENS] += tokens
        if estimated:
            tally.estimated_usd += usd


def _estimate(reservation: Reservation) -> Amount:
    size = Amount(reservation.size[USD] or 0, reservation.size[TOKENS] or 0)
    return Amount(*map(min, size, reservation.estimate or size))
