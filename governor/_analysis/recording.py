"""A recorded run, measured once so that any number of policies can be tried on it."""

import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import NamedTuple

from governor._analysis.pricing import Pricing
from governor._transcripts.logged_steps import LoggedStep, LoggedSteps
from governor._transcripts.recorded import RecordedRun
from governor._values.http_errors import missing
from governor._values.step import Step

LATEST = 1e15
"""Seconds. Times are held below it, so that their sums stay finite."""


class Extent(NamedTuple):
    """The size of some steps. What the file does not say is None."""

    steps: int = 0
    seconds: float | None = None
    usd: float | None = None

    def plus(self, other: "Extent") -> "Extent":
        return Extent(
            self.steps + other.steps, _add(self.seconds, other.seconds), _add(self.usd, other.usd)
        )


def _add(first: float | None, second: float | None) -> float | None:
    return first if second is None else round((first or 0) + second, 9)


class Recording:
    """Keeps two numbers for each step; the steps themselves may stay on disk."""

    def __init__(self, run: RecordedRun, pricing: Pricing, *, is_paid_for: bool = False) -> None:
        """A run `is_paid_for` if another recording holds its cost, as a sub-agent's parent does."""
        self.run, self.pricing = run, pricing
        self.costs = array("d")
        """NaN where it is unknown."""
        self._clock = array("d", [0])
        self.calls = self.unpriced = self.estimated = self._last_priced = 0
        self.has_times = self.has_content = self.is_blocked = False
        self.most_failures_in_a_row = failures = 0
        now = 0.0
        steps: Iterable[Step | LoggedStep] = (
            run.steps.logged if isinstance(run.steps, LoggedSteps) else run.steps
        )
        for number, step in enumerate(steps, 1):
            cost, is_estimated = 0.0 if is_paid_for else step.cost, False
            if cost is None and step.usage:
                cost, is_estimated = pricing.price(step.usage)
            self.estimated += is_estimated
            if cost is None:
                self.unpriced += 1
            else:
                self._last_priced = number
            self.costs.append(math.nan if cost is None else cost)
            if step.at is not None:
                self.has_times, now = True, max(now, min(step.at, LATEST))
            self._clock.append(now)
            failures = 0 if step.error is None else failures + 1
            if failures or step.text or step.calls or step.blocked:
                self.calls += len(step.calls)
                self.has_content |= bool(step.text or step.calls)
                self.most_failures_in_a_row = max(self.most_failures_in_a_row, failures)
                self.is_blocked |= bool(step.blocked or (failures and missing(step.error)))
        self.whole, self.seconds = self.after(0), now
        self.usd = None if self.unpriced else self.whole.usd
        self.dearest_step = max(self.costs, default=0.0)

    def __len__(self) -> int:
        return len(self.costs)

    def after(self, number: int) -> Extent:
        """The steps that follow this one."""
        seconds = round(self._clock[-1] - self._clock[number], 6) if self.has_times else None
        is_priced = self._last_priced > number or self._last_priced == len(self) > 0
        usd = self.spent(number, len(self)) if is_priced else None
        return Extent(len(self) - number, seconds, usd)

    def spent(self, start: int, end: int) -> float:
        """The known cost of the steps after `start`, up to `end`."""
        costs = memoryview(self.costs)[start:end]
        return round(math.fsum(filterfalse(math.isnan, costs)), 9)

    def around_repeats(self, window: int) -> Iterable[tuple[int, Step]] | None:
        """Only in our own log are steps either the same or wholly unlike."""
        steps = self.run.steps
        return steps.around_repeats(window) if isinstance(steps, LoggedSteps) else None

    def steps(self) -> Iterator[Step]:
        for number, (step, cost) in enumerate(zip(self.run.steps, self.costs, strict=True), 1):
            if step.cost is None and not math.isnan(cost):  # looking a price up again is slow
                step = step.model_copy(update={"cost": cost})
            if step.done and number < len(self):  # the run went on, so the claim did not stand
                step = step.model_copy(update={"done": False})
            yield step
