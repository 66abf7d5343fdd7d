"""The demo's three scripted agents. Their models are make-believe; the governor is the real one."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from governor import SyncRun, ToolCall

MAX_STEPS = 60
_FAILURE = "FAILED test_invoice_total: expected 108.00, got 107.99 (1 failed in 0.{}s)"


class Scene(NamedTuple):
    name: str
    title: str
    task: str
    calls: Callable[[SyncRun], Iterator[ToolCall]]
    """One call for each step. The last one, if there is a last, finishes the task."""


def price(step: int) -> float:
    """Each step costs more than the last, since the model is sent the whole history again."""
    return round(0.010 + 0.002 * step, 3)


def _call(name: str, argument: str, result: str, *, error: bool = False) -> ToolCall:
    key = "command" if name == "run_command" else "path"
    return ToolCall(name=name, arguments={key: argument}, result=result, error=error)


def looping(run: object = None) -> Iterator[ToolCall]:
    yield _call("read_file", "billing/invoice.py", "total = sum(round(line) for line in lines)")
    for attempt in count():
        took = 41 + attempt * 7 % 30
        yield _call("run_command", "pytest tests/billing", _FAILURE.format(took), error=True)


def fix_after_advice() -> Iterator[ToolCall]:
    yield _call("read_file", "billing/tax.py", "rate = 0.08")
    yield _call("edit_file", "billing/invoice.py", "the total is now rounded once")
    yield _call("run_command", "pytest tests/billing", "14 passed in 0.48s")


def _healthy(run: SyncRun) -> Iterator[ToolCall]:
    yield _call("run_command", "pytest tests/billing", _FAILURE.format(44), error=True)
    yield _call("edit_file", "billing/tax.py", "tax is now a Decimal")
    yield _call("run_command", "pytest tests/billing", _FAILURE.format(52), error=True)
    yield _call("edit_file", "billing/invoice.py", "the total is now rounded once")
    yield _call("run_command", "pytest tests/billing", "14 passed in 0.48s")


def _stuck(run: SyncRun) -> Iterator[ToolCall]:
    flags = ("--user", "--no-cache-dir", "--upgrade", "--force-reinstall", "--no-deps", "--pre")
    full = "ERROR: could not install packages: [Errno 28] No space left on device"
    for attempt in count():
        if run.nudge:
            break
        flag = flags[attempt] if attempt < len(flags) else f"--retries {attempt}"
        yield _call("run_command", f"pip install -r requirements.txt {flag}", full, error=True)
    yield _call("run_command", "du -sh build dist", "38G build, 2M dist")
    yield _call("run_command", "make clean", "removed build/")
    yield _call(
        "run_command", "pip install -r requirements.txt", "Successfully installed 12 packages"
    )


SCENES = (
    Scene("loop", "An agent that reruns one failing test", "Fix the billing test", looping),
    Scene("healthy", "An agent that makes progress", "Fix the billing test", _healthy),
    Scene("stuck", "A stuck agent that heeds the nudge", "Install the requirements", _stuck),
)
