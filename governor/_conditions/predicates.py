"""Conditions made from a function."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from governor._conditions.contract import Answer, Condition
from governor._values.settings import takes
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run

Predicate = Callable[["Run", Step], object]


def stop_when(predicate: Predicate, reason: str | None = None) -> Condition:
    """Halt when `predicate(run, step)`, plain or async, is true."""
    return _When("stop_when", predicate, reason, Verdict.halt)


def suspect_when(predicate: Predicate, reason: str | None = None) -> Condition:
    """Ask the classifier, or nudge if there is none, when `predicate(run, step)` is true."""
    return _When("suspect_when", predicate, reason, Verdict.suspect)


class _When(Condition):
    def __init__(
        self, title: str, predicate: Predicate, reason: str | None, make: Callable[[str], Verdict]
    ) -> None:
        if not takes(predicate, 2):
            raise TypeError(f"{title} needs a function of two arguments: lambda run, step: ...")
        name = getattr(predicate, "__name__", "<lambda>")
        self._name, self._predicate = title, predicate
        self._verdict = make(
            reason or f"{'the predicate' if name == '<lambda>' else name} was true"
        )

    def check(self, run: Run, step: Step) -> Answer | Awaitable[Answer]:
        answer = self._predicate(run, step)
        if inspect.isawaitable(answer):
            return self._later(answer)
        return self._verdict if answer else None

    async def _later(self, answer: Awaitable[object]) -> Answer:
        return self._verdict if await answer else None

    def _title(self) -> str:
        return self._name
