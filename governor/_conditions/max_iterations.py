"""A cap on steps."""

from governor._conditions.contract import Limit, Progress, Recorded
from governor._values.outcome import Status
from governor._values.settings import positive_count
from governor._values.stop import Kind, Shortfall, Stop


class MaxIterations(Limit):
    """At most `n` steps run."""

    def __init__(self, n: int) -> None:
        self.n = positive_count("MaxIterations(n)", n)

    def _before_step(self, progress: Progress) -> Stop | None:
        limit, started = self.n + progress.extra_steps, progress.started
        if started < limit:
            return None
        return Stop(
            Status.EXHAUSTED,
            self._title(),
            f"reached the limit of {limit} step{'s' * (limit != 1)}",
            {"limit": limit, "iterations": started},
            kind=Kind.LIMIT,
            shortfall=Shortfall("steps", started + 1 - limit),
        )

    def _has_room_for(self, recorded: Recorded) -> bool:
        return len(recorded) < self.n

    def _steps_left(self, progress: Progress) -> int:
        return self.n + progress.extra_steps - progress.started
