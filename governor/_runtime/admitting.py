"""Before a step: kill? caps? reserve the money, or wait for other steps' holds to end."""

import threading
from functools import partial
from typing import NoReturn

from governor._conditions.contract import flattened
from governor._runtime import paying, stops
from governor._runtime.context import encloses, enclosing, last_admitted
from governor._runtime.core import Core
from governor._runtime.interrupting import ringing_on_stop
from governor._runtime.state import Admission
from governor._runtime.waiting import ASYNC, Waiting, caller
from governor._runtime.wallet import Obstacle
from governor._values.errors import Stopped, StoreError
from governor._values.money import NOTHING
from governor._values.stop import Stop


class Refused(BaseException):
    """A stopped run was asked for yet another step. `except Exception` cannot swallow this."""

    def __init__(self, core: Core) -> None:
        super().__init__(f"run {core.id} has stopped; let Stopped end the loop")
        self.core = core


async def admit(
    core: Core, waiting: Waiting, *, managed: bool = False, user: str | None = None
) -> Admission:
    state = core.state
    if user:
        _note_user_message(core, user)
    admission = Admission(core.ticket(), caller(), managed)
    if state.in_flight and (inherited := _take_over(core, admission)):
        return inherited
    if stop := await try_to_admit(core, waiting, admission, may_wait=True):
        _refuse(core, stop, admission.caller)
    state.between_steps = None
    if not managed:
        last_admitted.set(admission)
    return admission


async def try_to_admit(
    core: Core, waiting: Waiting, admission: Admission, *, may_wait: bool
) -> Stop | None:
    """Put the step in flight, or say why not."""
    state = core.state
    with state.lock:
        if stop := core.obstruction() or _unpriced_in_flight(core):
            return stop
        if state.is_closed:
            raise RuntimeError(f"run {core.id} was left open in the store; start() it again first")
        if not state.in_flight and core.wallet.put_on_tab(admission.ticket, admission.bill):
            _begin(core, admission)
            return None
    around: tuple[str, ...] = ()
    if state.in_flight or core.parent:
        around = lineage(core, admission.caller)
        _take_over_paying(core, admission.caller)
    needs_release = True
    try:
        obstacle = await _reserve(core, waiting, admission, around)
        if obstacle and obstacle.decision == "wait" and may_wait:
            obstacle = await _wait_in_line(core, waiting, admission, obstacle)
        with state.lock:
            # Again, since time has passed and other callers may have taken the last steps.
            stop = core.obstruction() or (obstacle and _stop_for(core, obstacle))
            if stop is None:
                _begin(core, admission)
            needs_release = stop is not None and obstacle is None
    except StoreError as error:
        core.wallet.post(admission.ticket, admission.bill, NOTHING)  # it may be held all the same
        core.wallet.send_later()
        core.fail(stops.store_failed(error), error)
        with state.lock:
            needs_release, stop = False, state.stop
            if stop is None:
                state.begin(admission)
    finally:
        if needs_release:
            core.wallet.post(admission.ticket, admission.bill, NOTHING)
            await core.send(waiting)
    return stop


def _unpriced_in_flight(core: Core) -> Stop | None:
    """A step that was charged at an unknown price may never be recorded."""
    steps = () if core.policy.dry_run else core.state.in_flight.values()
    return next(filter(None, (paying.unknown_cost(core, step.bill) for step in steps)), None)


def _begin(core: Core, admission: Admission) -> None:
    if core.policy.dry_run:
        admission.would_stop = _dry_run_stop(core)
    core.state.begin(admission)


def lineage(core: Core, asker: object) -> tuple[str, ...]:
    """The steps that cannot end while this caller waits: its own, and all of its ancestors'."""
    own = list(core.state.in_flight.values())
    tickets = [admission.ticket for admission in own if encloses(admission, asker)]
    for ancestor in core.family[1:]:
        tickets += list(ancestor.state.in_flight)
    return tuple(tickets)


def _frozen_by(core: Core, waiting: Waiting, admission: Admission) -> tuple[str, ...]:
    """Blocking inside an event loop holds up every step on that loop, whatever its run."""
    if waiting is ASYNC or isinstance(admission.caller, threading.Thread):
        return ()
    states = {state for outbox in core.wallet.outboxes for state in outbox.link.open_runs.copy()}
    in_flight = (each for state in states for each in list(state.in_flight.values()))
    return tuple(each.ticket for each in in_flight if each.thread == admission.thread)


async def _reserve(
    core: Core, waiting: Waiting, admission: Admission, around: tuple[str, ...]
) -> Obstacle | None:
    wallet = core.wallet
    arguments = admission.ticket, admission.bill, wallet.step_size(), around
    return await core.call(waiting, partial(wallet.reserve, *arguments))


async def _wait_in_line(
    core: Core, waiting: Waiting, admission: Admission, first: Obstacle
) -> Obstacle | None:
    bell, obstacle = waiting.bell(), first
    around = lineage(core, admission.caller) + _frozen_by(core, waiting, admission)
    with ringing_on_stop(core, bell):
        while True:
            need = obstacle.need
            with obstacle.link.queue((need, around), bell):
                while obstacle.need == need:
                    await bell.wait()
                    if core.obstruction():
                        return obstacle
                    found = await _reserve(core, waiting, admission, around)
                    if found is None or found.decision != "wait":
                        return found
                    obstacle = found


def _stop_for(core: Core, obstacle: Obstacle) -> Stop | None:
    if obstacle.decision == "wait":
        return None
    if obstacle.room is None:
        name = obstacle.account.name
        return stops.KILLED if name == core.id else stops.ancestor_stopped(name, stops.KILLED)
    return stops.budget_spent(obstacle.room, core.id)


def _dry_run_stop(core: Core) -> Stop | None:
    full = (room for room in core.wallet.rooms() if room.spent + (room.needed or 1) > room.limit)
    return core.cap_reached() or next((stops.budget_spent(room, core.id) for room in full), None)


def _note_user_message(core: Core, message: str) -> None:
    with core.state.lock:
        core.state.user_messages += 1
        core.state.steps.add_user_message(message)
        for condition in flattened(core.policy.conditions):
            condition._on_user_message(core.run)


def _take_over(core: Core, wanted: Admission) -> Admission | None:
    with core.state.lock:
        for admission in core.state.in_flight.values():
            if admission.inherited and not (core.state.stop or core.interruption()):
                admission.inherited, admission.caller = False, wanted.caller
                return admission
    return None


def _take_over_paying(core: Core, asker: object) -> None:
    """Free the holds that a new step of the same run makes pointless.

    A step with steps inside it, such as an adapter's, leaves the paying to them. And a hold on the
    whole balance passes to the caller's next step, since a retry may never record the first.
    """
    with core.state.lock:
        for outer in core.state.in_flight.values():
            if outer in enclosing.get():
                is_freed = outer.bill.delegate()
            else:
                is_freed = outer.caller is asker and None in outer.bill.estimate
            if is_freed:
                core.wallet.post(outer.ticket, outer.bill, NOTHING, "empty")


def _refuse(core: Core, stop: Stop, asker: object) -> NoReturn:
    with core.state.lock:
        core.state.latch(stop)
        core.state.make_final()
        was_swallowed = core.state.refuse(asker)
    if not was_swallowed:
        outcome = core.outcome()
        assert outcome is not None
        raise Stopped(outcome) from None
    if core.cancel is not None:
        core.cancel()  # even gather(return_exceptions=True) cannot swallow that
    raise Refused(core) from None
