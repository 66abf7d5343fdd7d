"""A cap on time."""

from datetime import timedelta

from governor._conditions.contract import Limit, Progress
from governor._values.outcome import Status
from governor._values.settings import positive_number
from governor._values.stop import Kind, Stop


class Deadline(Limit):
    """End the run after `seconds`. A single step that takes longer than `step` is a failure."""

    _interrupts = True

    def __init__(
        self, seconds: float | timedelta | None = None, *, step: float | timedelta | None = None
    ) -> None:
        if seconds is None and step is None:
            raise ValueError("Deadline needs seconds, step= or both, as in Deadline(600, step=60)")
        self.seconds = _seconds("Deadline(seconds)", seconds)
        self.step = _seconds("Deadline(step=)", step)

    def _before_step(self, progress: Progress) -> Stop | None:
        if self.seconds is None or progress.elapsed < self.seconds:
            return None
        evidence = {"limit": self.seconds, "elapsed": round(progress.elapsed, 3)}
        reason = f"reached the deadline of {self.seconds:g} s"
        return Stop(Status.EXHAUSTED, self._title(), reason, evidence, kind=Kind.LIMIT)

    def _time_left(self, progress: Progress) -> float | None:
        return None if self.seconds is None else self.seconds - progress.elapsed

    def _step_timeout(self) -> float | None:
        return self.step

    def _steps_left(self, progress: Progress) -> int | None:
        elapsed = progress.elapsed
        if self.seconds is None or not progress.started or not elapsed:
            return None
        return int((self.seconds - elapsed) * progress.started / elapsed)


def _seconds(name: str, time: float | timedelta | None) -> float | None:
    number = time.total_seconds() if isinstance(time, timedelta) else time
    return None if number is None else positive_number(name, number)
