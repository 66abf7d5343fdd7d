"""Drive the iterations of `governor run` until the run ends, or a signal ends it."""

import asyncio
import signal
from functools import partial

import anyio

from governor import Governor, Outcome, Run, Status
from governor._cli.shell.iteration import Iteration
from governor._runtime.interrupting import interruptible
from governor._runtime.stepping import repeat
from governor._runtime.waiting import ASYNC
from governor._values.stop import Stop

_ALREADY_DONE = Stop(Status.COMPLETE, "verify", "--until already passes, so nothing was started")


async def drive(governor: Governor, iteration: Iteration, task: str, run_id: str | None) -> Outcome:
    received: list[signal.Signals] = []
    run: Run | None = None
    with anyio.CancelScope() as scope:

        def cancel(number: signal.Signals) -> None:
            received.append(number)
            scope.cancel()

        for number in _ending_signals():
            asyncio.get_running_loop().add_signal_handler(number, cancel, number)
        async with governor.start(task=task, run_id=run_id) as run:
            try:
                await _work(run, iteration)
            finally:
                if received:
                    run._core.state.latch(_cancelled_by(received[0]))
    if run is None or run.outcome is None:
        raise KeyboardInterrupt  # while it waited for another holder of its id
    return run.outcome


async def _work(run: Run, iteration: Iteration) -> None:
    """`Governor.run`, but with a first try of the check that is no step and yet can be ended."""
    core = run._core
    with interruptible(core):
        if stop := core.state.stop or core.interruption():
            core.state.latch(stop)
        elif await iteration.is_already_done(run):
            core.state.latch(_ALREADY_DONE)
        else:
            await repeat(core, ASYNC, partial(iteration, run), None)


def _ending_signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]


def _cancelled_by(number: signal.Signals) -> Stop:
    return Stop(Status.CANCELLED, None, f"received {number.name}")
