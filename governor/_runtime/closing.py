"""The end of a run: decide how it ended, account for steps in flight, and tell the store."""

import warnings
from contextlib import suppress
from dataclasses import replace

from governor._runtime import stops
from governor._runtime.admitting import Refused
from governor._runtime.core import Core
from governor._runtime.interrupting import Interrupted
from governor._runtime.judging import verify
from governor._runtime.recording import cut_short
from governor._runtime.waiting import Waiting, is_cancellation
from governor._values.errors import Stopped, StoreError
from governor._values.money import NOTHING
from governor._values.step import Step
from governor._values.stop import Stop

_NO_STEPS = (
    "this run saw no step, so only its deadline and kill switch could act; decorate the step "
    "with @governor.step, use an adapter, or call run.record()"
)


async def end_by_itself(core: Core, waiting: Waiting) -> None:
    state, latched = core.state, core.state.stop
    if core.options.keep_open or (latched and not (core.options.is_decorated and latched.yields)):
        return
    if kill := core.kill():
        with state.lock:
            state.latch(kill)
        return
    with suppress(Interrupted):
        check = state.last_check or await verify(core, waiting)
        with state.lock:
            if check not in (None, "passed") and not core.policy.dry_run:
                state.latch(stops.unverified(check))
            elif state.stop is latched:
                state.overrule(stops.ENDED)


def end_with(core: Core, error: BaseException) -> None:
    foreign = foreign_part(core, error)
    if foreign is None or core.options.keep_open:
        return
    stop = passed_up(core, foreign) or stops.escaped(foreign)
    with core.state.lock:
        stands = core.state.go_wrong(core.interruption() or stop) is stop
        if stands and not is_cancellation(foreign):
            core.state.error = foreign


def passed_up(core: Core, error: BaseException) -> Stop | None:
    """A child that this run's own limit stopped is no failure of this run, but its stop."""
    stopped = Stopped.find(error)
    if stopped is None or stopped.outcome.evidence.get("run_id") != core.id:
        return None
    child = stopped.outcome
    return Stop(child.status, child.condition, child.reason, child.evidence)


def foreign_part(core: Core, error: BaseException) -> BaseException | None:
    """What is left of an exception once this run's own stops are taken out of it."""

    def is_own(each: BaseException) -> bool:
        if isinstance(each, Stopped):
            return each.outcome.run_id == core.id and core.state.stop is not None
        return isinstance(each, Interrupted) or (isinstance(each, Refused) and each.core is core)

    if isinstance(error, BaseExceptionGroup):
        own, rest = error.split(is_own)
        return error if own is None else rest
    return None if is_own(error) else error


async def put_away(core: Core, waiting: Waiting, error: BaseException | None) -> None:
    state, wallet = core.state, core.wallet
    with state.lock:
        state.is_closed = True
        state.stop_clock(state.elapsed)
        _account_for_steps_in_flight(core, error and foreign_part(core, error))
        wallet.end_tab()
        stop = state.stop
        ending = str(stop.status) if stop else "open"
        wallet.outboxes[0].save(_last_snapshot(core), ending, core.options.keep_open)
    if stop is not None and not core.had_ended:
        core.reporter.run_ended(stop)
    if isinstance(state.error, StoreError):
        wallet.send_later()  # it has only just failed; do not wait for it again
    else:
        await core.send(waiting)


def _account_for_steps_in_flight(core: Core, failure: BaseException | None) -> None:
    step = Step(error=None if failure is None or is_cancellation(failure) else failure)
    for admission in [each for each in core.state.in_flight.values() if not each.is_taken]:
        if not core.options.keep_open:
            cut_short(core, admission, step)
            core.state.cut_short[admission.ticket] = replace(admission, is_taken=False)
        elif len(core.wallet.outboxes) > 1:
            # Only its own store can park a hold; in an ancestor's it would never end.
            core.wallet.post(admission.ticket, admission.bill, NOTHING, "empty")


def _last_snapshot(core: Core) -> str | None:
    try:
        return core.snapshot() if core.is_restored else None
    except (TypeError, ValueError, RecursionError) as error:
        core.reporter.warn_once("state_not_saved", stops.unsaved(error).reason)
        return None


def warn_if_blind(core: Core) -> None:
    if core.state.stop is stops.ENDED and not (core.state.iterations or core.has_children):
        core.reporter.warn_once("no_steps", _NO_STEPS)
        warnings.warn(_NO_STEPS, stacklevel=2)


def stop_endless_retries(core: Core) -> None:
    """A loop that starts child after child, each refused by an ancestor, must end as well."""
    stop = core.state.stop
    if stop is None or not (ancestor := core.ancestor_behind(stop)):
        return
    with ancestor.state.lock:
        if ancestor.state.refuse(object()):
            ancestor.state.latch(ancestor.interruption() or stop)
            ancestor.state.make_final()
            raise Refused(ancestor)
