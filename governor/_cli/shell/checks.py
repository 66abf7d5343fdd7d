"""The user's own shell commands: `--until`, the proof of done, and `--score`."""

import math
import re

from governor._cli.output import say
from governor._cli.shell.capture import Capture, last_line
from governor._cli.shell.launcher import Launcher, ending

_CANNOT_RUN = {126: "it is not executable", 127: "a command was not found"}
_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?"
)


class CheckNotRun(Exception):
    """Raised from `verify`, which the log then shows as a check that was not run."""


class Check:
    def __init__(self, line: str) -> None:
        self._line = line
        self._has_passed = False
        self._obstacle: str | None = None

    async def passes(self, launcher: Launcher) -> bool:
        status = await launcher.shell(self._line)
        self._has_passed = status == 0
        self._obstacle = f"it ended on {ending(status)}" if status < 0 else _CANNOT_RUN.get(status)
        if self._obstacle:
            say(f"warning: --until could not run, so it has not passed: {self._obstacle}")
        return self._has_passed

    def verify(self, run: object) -> bool:
        """The latest answer, for `Governor(verify=)`."""
        if self._obstacle:
            raise CheckNotRun(self._obstacle)
        return self._has_passed


async def measure(launcher: Launcher, line: str) -> float | None:
    """The number on the last line that the command prints. `grep -c` prints 0 and exits 1."""
    printed = Capture()
    status = await launcher.shell(line, keep_stdout=printed.add)
    last = last_line(printed.finish())
    numbers = [float(spelt.replace(",", "")) for spelt in _NUMBER.findall(last)]
    if len(numbers) == 1 and math.isfinite(numbers[0]):
        return numbers[0]
    say(
        f"warning: no score, since the last line from --score must hold one number and was "
        f"{last[:80]!r} ({ending(status)})"
    )
    return None
