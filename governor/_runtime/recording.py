"""After a step: settle the money, judge the step, write one log line, and save the run."""

from governor._runtime import paying, stops
from governor._runtime.admitting import try_to_admit
from governor._runtime.core import Core
from governor._runtime.judging import CONTINUE, Judgement
from governor._runtime.state import Admission
from governor._runtime.waiting import Waiting, caller, is_cancellation
from governor._values.step import Step
from governor._values.stop import Stop
from governor._values.verdict import Verdict

_CUT_SHORT = Verdict(reason="the step was cut short")


async def record(core: Core, waiting: Waiting, step: Step, ticket: str | None) -> Verdict:
    if not isinstance(step, Step):
        raise TypeError(f"record() takes a Step, not a {type(step).__name__}")
    state = core.state
    with state.lock:
        admission = state.find(ticket, caller())
        if isinstance(step.error, BaseException) and is_cancellation(step.error):
            if admission is None:
                state.begin(admission := Admission(core.ticket()))
            cut_short(core, admission, step.model_copy(update={"error": None}))
            core.wallet.send_later()
            return CONTINUE if state.stop is None else state.stop.verdict()
        if admission is not None:
            admission.is_taken = True
    if admission is None:
        admission = await _admit_late(core, waiting, step)
    step = _with_timing(core, admission, step)

    decision: Verdict | Stop = _CUT_SHORT
    with state.lock:  # one hold of the lock, so that conditions see this step's own number
        number = _count(core, admission, step, is_cut_short=False)
        state.take_result(step)
        judgement = Judgement(core, step, admission)
    try:
        decision = await judgement.decide(waiting)
    finally:
        with state.lock:
            state.release(admission)
            decision = _save(core) or decision
        core.reporter.iteration(number, step, admission, _as_logged(decision), judgement.check)
        await core.send(waiting)
    if core.policy.dry_run and state.stop is None:
        return CONTINUE
    if isinstance(decision, Verdict):
        return decision
    return CONTINUE if decision is stops.DONE else decision.verdict()


def cut_short(core: Core, admission: Admission, step: Step) -> None:
    """Account for a step that will not be judged. The caller then sends what this queues."""
    state = core.state
    with state.lock:
        if state.find(admission.ticket, None) is None or admission.ticket in state.cut_short:
            return
        step = _stamped(step, state.elapsed)
        number = _count(core, admission, step, is_cut_short=True)
        state.release(admission)
        stop = state.stop if state.was_stopped else core.interruption()
    core.reporter.iteration(number, step, admission, stop or _CUT_SHORT, None)


async def _admit_late(core: Core, waiting: Waiting, step: Step) -> Admission:
    """The step has already run, so it is counted even if it would have been refused."""
    state = core.state
    admission = Admission(core.ticket(), caller(), managed=True)
    stop = None
    try:
        if not state.is_closed:
            stop = await try_to_admit(core, waiting, admission, may_wait=False)
    except BaseException:
        state.begin(admission)
        cut_short(core, admission, step)
        core.wallet.send_later()
        raise
    with state.lock:
        if stop is not None:
            state.latch(stop)
            state.make_final()
        if state.between_steps is not None:
            admission.bill.include(state.between_steps)
            state.between_steps = None
    admission.is_taken, admission.began = True, None
    return admission


def _count(core: Core, admission: Admission, step: Step, *, is_cut_short: bool) -> int:
    paying.settle(core, admission, step, is_cut_short=is_cut_short)
    core.state.count(admission, step)
    return core.state.iterations


def _with_timing(core: Core, admission: Admission, step: Step) -> Step:
    if step.at is None:
        step = _stamped(step, core.state.elapsed)
    else:
        core.state.advance_clock(step.at)
    limit, began = core.policy.step_seconds, admission.began
    if limit and began is not None and step.error is None and core.state.elapsed - began > limit:
        return step.model_copy(update={"error": overrun(limit)})
    return step


def _stamped(step: Step, at: float) -> Step:
    return step if step.at is not None else step.model_copy(update={"at": at})


def overrun(seconds: float) -> TimeoutError:
    return TimeoutError(f"the step took longer than {seconds:g} s")


def _save(core: Core) -> Stop | None:
    """Queue the run's state. A memory store dies with the process, so it can wait for the close."""
    if not core.link.store.durable or core.state.is_closed:
        return None
    try:
        core.wallet.outboxes[0].save(core.snapshot())
    except (TypeError, ValueError, RecursionError) as error:
        core.fail(stops.unsaved(error), error)
        return core.state.stop
    return None


def _as_logged(decision: Verdict | Stop) -> Verdict | Stop:
    return Verdict(reason=decision.reason) if decision is stops.DONE else decision
