"""Start a command in a process group of its own, and end that group and nothing else."""

import os
import signal
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from subprocess import DEVNULL, PIPE

import anyio

GRACE_SECONDS = 1
"""Between SIGTERM and SIGKILL."""

# Its input ends only if we die without cleaning up, as on SIGKILL. An agent that outlived us would
# go on spending with no limit, and beside the one that a resumed run starts.
_WATCHDOG = f'read _; kill -s TERM -- "-$0" && sleep {GRACE_SECONDS} && kill -s KILL -- "-$0"'

Process = subprocess.Popen[bytes]


async def wait_until(is_so: Callable[[], bool]) -> None:
    pause = 0.001
    while not is_so():
        await anyio.sleep(pause := min(pause * 1.5, 0.05))


@asynccontextmanager
async def process_group(
    command: Sequence[str], environment: Mapping[str, str], *, takes_input: bool
) -> AsyncIterator[Process]:
    """However the block is left, the command and what it started are ended by then."""
    # A new session, since a background group that touched the terminal would hang.
    with subprocess.Popen(
        command,
        bufsize=0,
        stdin=PIPE if takes_input else DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        env=environment,
        start_new_session=True,
    ) as process:
        watchdog = None
        try:
            watchdog = _watch(process)
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                await _end(process)
            if watchdog is not None:
                with watchdog:
                    watchdog.kill()


def _watch(process: Process) -> Process:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        start_new_session=True,
    )


async def _end(process: Process) -> None:
    if _signal(process, signal.SIGTERM):
        give_up_at = time.monotonic() + GRACE_SECONDS
        await wait_until(lambda: not _signal(process, 0) or time.monotonic() > give_up_at)
        _signal(process, signal.SIGKILL)


def _signal(process: Process, number: int) -> bool:
    """Whether the group still had a process to take it."""
    # Once the leader is reaped, its id is given to another process only if the group is empty.
    if process.poll() is not None and _exists(process.pid):
        return False
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for zombies
        return False
    return True


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True
