"""A cap on time."""

from collections.abc import Sequence
from datetime import timedelta

from governor._conditions.contract import Condition, Limit, Progress, Recorded
from governor._values.outcome import Status
from governor._values.settings import positive_seconds
from governor._values.stop import Kind, Shortfall, Stop


class Deadline(Limit):
    """End the run after `seconds`. A single step that takes longer than `step` is a failure."""

    _interrupts = True

    def __init__(
        self, seconds: float | timedelta | None = None, *, step: float | timedelta | None = None
    ) -> None:
        if seconds is None and step is None:
            raise ValueError("Deadline needs seconds, step= or both, as in Deadline(600, step=60)")
        self.seconds = None if seconds is None else positive_seconds("Deadline(seconds)", seconds)
        self.step = None if step is None else positive_seconds("Deadline(step=)", step)

    def _before_step(self, progress: Progress) -> Stop | None:
        if self.seconds is None or progress.elapsed < self.seconds + progress.extra_seconds:
            return None
        limit = self.seconds + progress.extra_seconds
        return Stop(
            Status.EXHAUSTED,
            self._title(),
            f"reached the deadline of {limit:g} s",
            {"limit": limit, "elapsed": round(progress.elapsed, 3)},
            kind=Kind.LIMIT,
            shortfall=Shortfall("seconds", progress.elapsed - limit),
        )

    def _time_left(self, progress: Progress) -> float | None:
        return self.seconds and self.seconds + progress.extra_seconds - progress.elapsed

    def _idle_reason(self, recorded: Recorded, policy: Sequence[Condition]) -> str | None:
        if not recorded.has_times:
            return "the file records no times"
        return super()._idle_reason(recorded, policy)

    def _has_room_for(self, recorded: Recorded) -> bool:
        return self.step is None and recorded.seconds < (self.seconds or 0)

    def _step_timeout(self) -> float | None:
        return self.step

    def _steps_left(self, progress: Progress) -> int | None:
        left = self._time_left(progress)
        if left is None or not progress.started or not progress.elapsed:
            return None
        return int(left * progress.started / progress.elapsed)
