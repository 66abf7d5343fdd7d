"""Start a command in a process group of its own, and end that group and nothing else."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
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
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    takes_input: bool,
    has_pipes: bool = True,
) -> AsyncIterator[Process]:
    """However the block is left, the command and what it started are ended by then."""
    pipe = PIPE if has_pipes else None  # else it has our own input and output
    # A new session, since a background group that touched the terminal would hang.
    with subprocess.Popen(
        command,
        bufsize=0,
        stdin=pipe if takes_input else DEVNULL,
        stdout=pipe,
        stderr=pipe,
        env=environment,
        start_new_session=True,
    ) as process:
        watchdog = None
        try:
            watchdog = _watch(process)
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                await end_group(process)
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


async def end_group(process: Process) -> None:
    if _signal(process, signal.SIGTERM):
        give_up_at = time.monotonic() + GRACE_SECONDS
        await wait_until(lambda: _has_ended(process) or time.monotonic() > give_up_at)
        _signal(process, signal.SIGKILL)


def _has_ended(process: Process) -> bool:
    if not _signal(process, 0):
        return True
    # On Linux a dead orphan takes signals until it is reaped, which in a container may be never.
    return sys.platform == "linux" and process.returncode is not None and _all_dead(process.pid)


def _all_dead(group: int) -> bool:
    states = set()
    for pid in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # it has gone meanwhile
            state, _, its_group, *_ = (pid / "stat").read_bytes().rpartition(b") ")[2].split()
            if int(its_group) == group:
                states.add(state)
    return states == {b"Z"}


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
