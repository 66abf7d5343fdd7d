"""Tell whether an iteration changed the git working tree."""

import hashlib
import os
import stat
import subprocess
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

import anyio.to_thread

from governor._cli.shell.launcher import STDERR, STDOUT

_LARGEST_FILE_READ = 4_000_000
_STATES_REMEMBERED = 50
_GIT_SECONDS = 30


class WorkingTree:
    """`own_files` are those that we write ourselves, which are no progress of the agent's."""

    def __init__(self, own_files: Iterable[str]) -> None:
        self._own_files: list[int | str] = [STDOUT, STDERR, *own_files]
        self._seen: deque[str | None] = deque(maxlen=_STATES_REMEMBERED)

    async def remember(self) -> None:
        self._seen.append(await self._state())

    async def is_new(self) -> bool:
        """Going back to a state that it was in before is a loop too."""
        state = await self._state()
        return state is not None and state not in self._seen

    async def _state(self) -> str | None:
        return await anyio.to_thread.run_sync(self._fingerprint, ".", abandon_on_cancel=True)

    def _fingerprint(self, folder: str) -> str | None:
        """None outside a repository."""
        if not (root := os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).rstrip("\n")):
            return None
        digest = hashlib.blake2b(_git(root, "rev-parse", "HEAD^{tree}"))
        own = set()
        for file in self._own_files:
            with suppress(OSError):
                own.add(_identity(os.stat(file)))
        changes = _git(root, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
        for name in sorted(entry[3:] for entry in changes.split(b"\0") if entry):
            path = os.path.join(root, os.fsdecode(name))
            try:
                found = os.lstat(path)
                if _identity(found) not in own:
                    digest.update(name + self._content(path, found).encode())
            except OSError:  # deleted, or not ours to read
                digest.update(name)
        return digest.hexdigest()

    def _content(self, path: str, found: os.stat_result) -> str:
        if stat.S_ISDIR(found.st_mode) and os.path.exists(os.path.join(path, ".git")):
            return self._fingerprint(path) or ""
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_FILE_READ:
            return f"{found.st_size} {found.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "blake2b").hexdigest()


def _identity(found: os.stat_result) -> tuple[int, int]:
    return found.st_dev, found.st_ino


def _git(folder: str, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-C", folder, *arguments]
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return b""
