"""Run the commands of one iteration, and clear up after them when it ends."""

import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from governor import PermanentError
from governor._cli.shell.process_group import end_group, process_group, wait_until
from governor._cli.shell.prompt import MAX_BYTES, Prompt
from governor._cli.shell.relay import Relay

STDOUT, STDERR = 1, 2

Keep = Callable[[bytes], None]
# With these an agent could approve itself, or forge an alert.
_WITHHELD = ("GOVERNOR_ADMIN_TOKEN", "GOVERNOR_WEBHOOK_SECRET")


def environment_with(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in (os.environ | variables).items() if name not in _WITHHELD}


class Launcher:
    """What a command leaves in the background, such as a server, lives until the check has run."""

    def __init__(self, cleanup: AsyncExitStack, variables: Mapping[str, str]) -> None:
        self._cleanup = cleanup
        self._environment = environment_with(variables)

    async def run(
        self,
        command: Sequence[str],
        *,
        stdout_to: int | None,
        keep_stdout: Keep | None = None,
        keep_stderr: Keep | None = None,
        prompt: Prompt | None = None,
        nudge: str | None = None,
        variables: Mapping[str, str] | None = None,
        must_end: Callable[[], bool] = bool,
    ) -> int:
        """The command's exit status, or minus the signal that ended it."""
        # Relays close after the group has ended, so that its last words are still shown.
        pipes = await self._cleanup.enter_async_context(AsyncExitStack())
        environment = {**self._environment, **(variables or {})}
        process = await self._cleanup.enter_async_context(
            process_group(command, environment, takes_input=prompt is not None)
        )
        assert process.stdout is not None
        assert process.stderr is not None
        relays = (
            Relay(process.stdout, stdout_to, keep_stdout),
            Relay(process.stderr, STDERR, keep_stderr),
        )
        for relay in relays:
            pipes.callback(relay.close)
        if prompt is not None and process.stdin is not None:
            ended = threading.Event()
            pipes.callback(ended.set)
            prompt.send(process.stdin, nudge, ended)

        def is_over() -> bool:
            return process.poll() is not None or bool(_fault(relays, prompt))

        await wait_until(lambda: is_over() or must_end())
        if not is_over():
            await end_group(process)
            await wait_until(is_over)
        for relay in relays:
            relay.command_ended()
        await wait_until(lambda: all(relay.has_caught_up for relay in relays))
        if fault := _fault(relays, prompt):
            raise PermanentError(fault)
        return process.returncode

    async def shell(self, line: str, *, keep_stdout: Keep | None = None) -> int:
        """Our standard output is the agent's alone, so what is not kept is shown on stderr."""
        shown_on = None if keep_stdout else STDERR
        return await self.run(["/bin/sh", "-c", line], stdout_to=shown_on, keep_stdout=keep_stdout)


@asynccontextmanager
async def launcher(variables: Mapping[str, str]) -> AsyncIterator[Launcher]:
    async with AsyncExitStack() as cleanup:
        yield Launcher(cleanup, variables)


def _fault(relays: Sequence[Relay], prompt: Prompt | None) -> str | None:
    if prompt is not None and prompt.is_too_long:
        return f"standard input is longer than {MAX_BYTES:,} bytes"
    errors = (relay.error for relay in relays if relay.error)
    return next((f"the output cannot be shown: {error.strerror}" for error in errors), None)


def ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}"
