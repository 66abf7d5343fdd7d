"""Which run, which of its steps, and which task or thread the calling code is in."""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING

from governor._runtime.state import Admission

if TYPE_CHECKING:
    from governor._runtime.controller import Controller

current: ContextVar[Controller | None] = ContextVar("run", default=None)
enclosing: ContextVar[tuple[str, ...]] = ContextVar("steps", default=())
"""The tickets of the steps that a driver has opened around the calling code."""
last_admitted: ContextVar[str | None] = ContextVar("step", default=None)
"""The ticket from the latest `admit()` in this task, or in the one that started it."""


def innermost_run() -> Controller | None:
    run = current.get()
    while run and not run.holds_its_context:
        run = run.parent
    return run


def required_run() -> Controller:
    if run := innermost_run():
        return run
    raise RuntimeError(
        "no run is open here. Decorate the loop with @governor, or put it inside "
        "`async with governor.start()` or `with governor.start_sync()`. A new thread has to "
        "be given the run's context, as asyncio.to_thread and contextvars.copy_context() do."
    )


def caller() -> object:
    """The current task, or else the current thread."""
    # Every step asks, so the usual cases raise nothing.
    asyncio, trio = sys.modules.get("asyncio"), sys.modules.get("trio")
    try:
        if asyncio and (loop := asyncio._get_running_loop()):
            return asyncio.current_task(loop) or threading.current_thread()
        if trio:
            return trio.lowlevel.current_task()
    except (AttributeError, RuntimeError):  # still being imported, or not running
        pass
    return threading.current_thread()


def is_inside(admission: Admission, asker: object) -> bool:
    """Whether the calling code is part of that step, which therefore cannot end before it."""
    return (
        admission.caller in (asker, None)
        or admission.ticket == last_admitted.get()
        or admission.ticket in enclosing.get()
    )
