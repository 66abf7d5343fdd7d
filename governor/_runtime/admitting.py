"""Before a step: kill? caps? reserve the money, or wait for other steps' holds to end."""

from functools import partial
from typing import NoReturn

from governor._conditions.contract import flattened
from governor._conditions.loop_detector import LoopDetector
from governor._runtime import stops
from governor._runtime.core import Core, enclosing
from governor._runtime.state import Admission
from governor._runtime.waiting import Waiting, caller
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
        _hear(core, user)
    admission = Admission(core.ticket(), caller(), managed)
    if state.in_flight and (inherited := _take_over(core, admission)):
        return inherited
    if stop := await try_to_admit(core, waiting, admission, may_wait=True):
        _refuse(core, stop, admission.caller)
    state.between_steps = None
    return admission


async def try_to_admit(
    core: Core, waiting: Waiting, admission: Admission, *, may_wait: bool
) -> Stop | None:
    """Put the step in flight, or say why not."""
    state = core.state
    if stop := core.obstruction():
        return stop
    if state.is_closed:
        raise RuntimeError(f"run {core.id} was left open in the store; start() it again first")
    _relieve_enclosing_step(core)
    needs_release = True
    try:
        obstacle = await _reserve(core, waiting, admission)
        if obstacle and obstacle.decision == "wait" and may_wait:
            obstacle = await _wait_in_line(core, waiting, admission, obstacle)
        with state.lock:
            # Again, since time has passed and other callers may have taken the last steps.
            stop = core.obstruction() or (obstacle and _stop_for(core, obstacle))
            if stop is None:
                admission.would_stop = _dry_run_stop(core) if core.policy.dry_run else None
                state.begin(admission)
            needs_release = stop is not None and obstacle is None
    except StoreError as error:
        with state.lock:
            state.error = error if state.stop is None else state.error
        core.wallet.post(admission.ticket, admission.bill, NOTHING)  # it may be held all the same
        core.wallet.send_later()
        needs_release, stop = False, stops.store_failed(error)
    finally:
        if needs_release:
            core.wallet.post(admission.ticket, admission.bill, NOTHING)
            await core.send(waiting)
    return stop


async def _reserve(core: Core, waiting: Waiting, admission: Admission) -> Obstacle | None:
    wallet, lineage = core.wallet, core.lineage(admission.caller)
    arguments = admission.ticket, admission.bill, wallet.step_size(), lineage
    return await core.call(waiting, partial(wallet.reserve, *arguments, is_step=True))


async def _wait_in_line(
    core: Core, waiting: Waiting, admission: Admission, first: Obstacle
) -> Obstacle | None:
    bell, obstacle = waiting.bell(), first
    with core.ringing_on_stop(bell):
        while True:
            need = obstacle.need
            with obstacle.link.queue((need, core.lineage(admission.caller)), bell):
                while obstacle.need == need:
                    await bell.wait()
                    if core.obstruction():
                        return obstacle
                    found = await _reserve(core, waiting, admission)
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


def _hear(core: Core, message: str) -> None:
    with core.state.lock:
        core.state.steps.add_user_message(message)
        for condition in flattened(core.policy.conditions):
            if isinstance(condition, LoopDetector):
                condition.reset(core.run)


def _take_over(core: Core, wanted: Admission) -> Admission | None:
    with core.state.lock:
        for admission in core.state.in_flight.values():
            if admission.inherited and not (core.state.stop or core.interruption()):
                admission.inherited, admission.caller = False, wanted.caller
                return admission
    return None


def _relieve_enclosing_step(core: Core) -> None:
    """A step with steps of the same run inside it, such as an adapter's, leaves paying to them."""
    for outer in enclosing.get():
        with core.state.lock:
            if outer.ticket in core.state.in_flight and outer.bill.delegate():
                core.wallet.post(outer.ticket, outer.bill, NOTHING, "empty")


def _refuse(core: Core, stop: Stop, asker: object) -> NoReturn:
    with core.state.lock:
        core.state.latch(stop)
        core.state.stand()
        was_swallowed = core.state.refuse(asker)
    if not was_swallowed:
        outcome = core.outcome()
        assert outcome is not None
        raise Stopped(outcome) from None
    if core.cancel is not None:
        core.cancel()  # even gather(return_exceptions=True) cannot swallow that
    raise Refused(core) from None
