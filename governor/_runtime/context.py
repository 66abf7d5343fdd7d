"""Which run, and which of its steps, the calling code is inside."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from governor._runtime.state import Admission

if TYPE_CHECKING:
    from governor._runtime.core import Core

current: ContextVar[Core | None] = ContextVar("run", default=None)
enclosing: ContextVar[tuple[Admission, ...]] = ContextVar("steps", default=())
"""The steps that `run()` or a decorator has opened around the calling code."""
last_admitted: ContextVar[Admission | None] = ContextVar("step", default=None)
"""From the latest `admit()` in this task, or in the one that started it."""


def open_run() -> Core | None:
    """The innermost run around the calling code.

    A task or thread that outlives a stopped run is still inside it, and so is refused its steps.
    """
    core = current.get()
    while core and core.state.is_closed and (core.lingers or not core.state.was_stopped):
        core = core.parent
    return core


def encloses(admission: Admission, asker: object) -> bool:
    """Whether the calling code is part of that step, which therefore cannot end before it."""
    return (
        admission.caller in (asker, None)
        or admission is last_admitted.get()
        or admission in enclosing.get()
    )
