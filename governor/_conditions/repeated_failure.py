"""A stop for steps that keep failing in one way."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from governor._conditions.contract import Condition, Recorded
from governor._detection.fingerprints import failure_signature
from governor._values.clip import describe
from governor._values.errors import caused_by
from governor._values.http_errors import is_wait
from governor._values.settings import positive_count
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run

_WAIT_SECONDS = 300


class RepeatedFailure(Condition):
    """Fail the run when `n` steps in a row fail alike, or at once on a `permanent` exception."""

    def __init__(
        self, n: int, *, permanent: type[Exception] | Iterable[type[Exception]] = ()
    ) -> None:
        self.n = positive_count("RepeatedFailure(n)", n)
        self.permanent = tuple(permanent) if isinstance(permanent, Iterable) else (permanent,)
        if not all(isinstance(t, type) and issubclass(t, BaseException) for t in self.permanent):
            raise TypeError(
                f"permanent= lists exception types, such as [PermissionError], not {permanent!r}"
            )

    def check(self, run: Run, step: Step) -> Verdict | None:
        state, error = run.state(self), step.error
        if error is None:
            state.clear()
            return None
        kind = "error" if isinstance(error, str) else type(error).__name__
        if caused_by(error, self.permanent):
            reason = f"step {run.iterations} raised {kind}, which is permanent"
            return Verdict.halt(reason, evidence={"error": kind}, status="failed")
        if is_wait(error):
            now = step.at or 0.0
            if now - state.setdefault("waiting_since", now) < _WAIT_SECONDS:
                return None
        else:
            state.pop("waiting_since", None)

        signature = failure_signature(describe(error))
        if state.get("signature") != signature:
            state.update(signature=signature, count=0, first=run.iterations)
        state["count"] += 1
        if state["count"] < self.n:
            return None
        steps = [state["first"], run.iterations]
        return Verdict.halt(
            f"the same {kind} ended {state['count']} steps in a row, steps {steps[0]}-{steps[1]}",
            evidence={"signature": signature, "count": state["count"], "steps": steps},
            status="failed",
        )

    def _idle_reason(self, recorded: Recorded, policy: Sequence[Condition]) -> str | None:
        most = recorded.most_failures_in_a_row
        may_overrun = recorded.has_times and any(each._step_timeout() for each in policy)
        if most >= self.n or may_overrun or (most and self.permanent):
            return None
        return f"at most {most} failed in a row" if most else "no step failed"

    def _on_approval(self, run: Run) -> None:
        run.state(self).clear()
