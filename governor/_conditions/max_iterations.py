"""A cap on steps."""

from governor._conditions.contract import Limit, Progress
from governor._values.outcome import Status
from governor._values.settings import positive_count
from governor._values.stop import Kind, Stop


class MaxIterations(Limit):
    """At most `n` steps run."""

    def __init__(self, n: int) -> None:
        self.n = positive_count("MaxIterations(n)", n)

    def _before_step(self, progress: Progress) -> Stop | None:
        if progress.started < self.n:
            return None
        evidence = {"limit": self.n, "iterations": progress.started}
        reason = f"reached the limit of {self.n} step{'s' * (self.n != 1)}"
        return Stop(Status.EXHAUSTED, self._title(), reason, evidence, kind=Kind.LIMIT)

    def _steps_left(self, progress: Progress) -> int:
        return self.n - progress.started
