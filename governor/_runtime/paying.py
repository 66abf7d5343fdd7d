"""Turning what a step reports, or fails to report, into charges."""

from governor._runtime import stops
from governor._runtime.bill import Bill
from governor._runtime.context import enclosing
from governor._runtime.core import Core
from governor._runtime.state import Admission
from governor._runtime.waiting import Waiting, caller
from governor._values.step import Step, Usage
from governor._values.stop import Stop


async def charge(
    core: Core, waiting: Waiting, spending: Step, ticket: str | None, *, final: bool, partial: bool
) -> None:
    state, wallet = core.state, core.wallet
    cost = wallet.price(spending.cost, spending.usage)
    with state.lock:
        admission = _charged_step(core, ticket)
        if admission is None:
            bill = state.between_steps = state.between_steps or Bill()
        else:
            bill = admission.bill
            _correct(core, admission)
        if partial:
            due = bill.add_at_least(cost, wallet.reserves)
        else:
            due = bill.add(cost, wallet.reserves, expected=(True, spending.cost is None))
            bill.usage = spending.usage
        if admission is not None:
            wallet.post(admission.ticket, bill, due, "empty" if final else "shrink", learn=final)
        else:
            wallet.post(None, bill, due)
            if stop := unknown_cost(core, bill):
                core.fail(stop, None)
    await core.send(waiting)


def _charged_step(core: Core, ticket: str | None) -> Admission | None:
    asker = caller()
    found = core.state.find(ticket, asker)
    if ticket is not None or (found and found.caller is asker):
        return found
    around = (core.state.find(outer.ticket, asker) for outer in reversed(enclosing.get()))
    return next(filter(None, around), found)


def settle(core: Core, admission: Admission, step: Step, *, is_cut_short: bool) -> None:
    """Charge the rest of a step's cost and end its hold. The caller holds the lock."""
    wallet, bill = core.wallet, admission.bill
    is_new = admission.ticket not in core.state.cut_short
    _correct(core, admission)
    cost = wallet.price(step.cost, step.usage)
    if (step.error is not None or is_cut_short) and step.usage is None:
        due = bill.add_failure(cost, step.error)
    else:
        bill.usage = step.usage or bill.usage
        due = bill.add(cost, wallet.reserves, expected=(step.usage is not None, False))
    wallet.post(admission.ticket, bill, due, learn=True, steps=int(is_new))


def _correct(core: Core, admission: Admission) -> None:
    if admission.ticket in core.state.cut_short:
        core.wallet.post(None, admission.bill, admission.bill.take_back_estimates())


def unknown_cost(core: Core, bill: Bill) -> Stop | None:
    """A budget cannot guard spending that it cannot count."""
    for unit in bill.unpriced:
        for bound in core.wallet.bounds:
            if bound.budget._limits[unit] and (bound.is_enforced or bound.run_id == core.id):
                return stops.unknown_cost(bound, unit, bill.usage, core.id)
    return None


def spending(cost: float | Usage | None, usage: Usage | None) -> Step:
    """The arguments of `charge()`, checked as a step's would be."""
    return Step(usage=cost) if isinstance(cost, Usage) else Step(cost=cost, usage=usage)
