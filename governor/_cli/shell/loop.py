"""Drive the iterations of `governor run` until the run ends, or a signal ends it."""

import asyncio
import signal

from governor import Governor, Outcome, Run, Status
from governor._cli.output import say
from governor._cli.shell.iteration import Iteration
from governor._cli.shell.narration import how_to_decide
from governor._runtime.governor import run_unless_done
from governor._runtime.impatience import is_paused
from governor._runtime.policy import Options
from governor._values.stop import Stop

_ALREADY_DONE = Stop(Status.COMPLETE, "verify", "--until already passes, so nothing was started")


async def drive(governor: Governor, iteration: Iteration, options: Options) -> Outcome:
    received: list[signal.Signals] = []
    for number in ending_signals():
        asyncio.get_running_loop().add_signal_handler(number, received.append, number)

    def signalled() -> Stop | None:
        return Stop(Status.CANCELLED, None, f"received {received[0].name}") if received else None

    async def first_check(run: Run) -> Stop | None:
        if is_paused(run.sync):  # the process that paused it logged that
            say(f"it is still paused; {how_to_decide(run.id)}")
        return _ALREADY_DONE if await iteration.is_already_done(run) else None

    options = options._replace(ended_by=signalled)
    return await run_unless_done(governor, iteration, options, first_check)


def ending_signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]
