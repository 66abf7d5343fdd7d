"""`governor run --gateway`: each start of the command is a child run, with model calls as steps."""

import os
from collections.abc import Awaitable, Callable, Sequence

from governor import Run, Stopped
from governor._cli.output import say
from governor._cli.serving import NOTHING_GOVERNED, rules_under
from governor._cli.shell.agent_output import Attempt
from governor._config.schema import Settings
from governor._gateway.pointing import Pointing
from governor._gateway.private import Private, private_gateway
from governor._gateway.sessions import Sessions
from governor._values.outcome import Status
from governor._values.stop import Stop


class Gateways:
    def __init__(self, command: Sequence[str], settings: Settings) -> None:
        self._rules, self._pointing = rules_under(settings), Pointing(command, os.environ)
        self._stop: Stop | None = None

    async def around(self, run: Run, attempt: Callable[[Private], Awaitable[Attempt]]) -> Attempt:
        """The attempt, without the cost that the gateway has charged, and failed if it looped."""
        sessions, name = Sessions(self._rules, parent=run), f"{run.id}/{run.iterations + 1}"
        async with private_gateway(sessions, self._pointing, name, {}) as private:
            await run.charge(0.0, final=True)  # leaves the iteration's reservation to its calls
            step, has_marker = await attempt(private)
        self._stop = stop = private.stop
        if not private.calls:
            say(NOTHING_GOVERNED)
            return Attempt(step, has_marker)
        changes: dict[str, object] = {"cost": None, "usage": None}
        if stop and stop.origin is None and stop.status is not Status.COMPLETE:
            say(f"this start of the command was {stop.status}: {stop.reason}")
            blocked = stop.reason if stop.status is Status.BLOCKED else None
            changes |= {"error": stop.reason, "text": "", "calls": [], "blocked": blocked}
        return Attempt(step.model_copy(update=changes), has_marker)

    def pass_on_stop(self, run: Run) -> None:
        """A limit that refused a model call would refuse the next start's too."""
        if self._stop and self._stop.origin == run.id:
            raise Stopped(self._stop.outcome(run_id=run.id))
