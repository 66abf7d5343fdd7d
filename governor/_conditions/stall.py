"""A stop for runs whose measured progress has ended."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from governor._conditions.contract import Condition
from governor._values.settings import positive_count
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run


class Stall(Condition):
    """Halt after `n` steps in a row without a better `score`. A step with none is no better."""

    _needs_scores = True

    def __init__(self, n: int) -> None:
        self.n = positive_count("Stall(n)", n)

    def check(self, run: Run, step: Step) -> Verdict | None:
        state, score = run.state(self), step.score
        best = state.get("best")
        if score is not None and math.isfinite(score) and (best is None or score > best):
            state.update(best=score, best_step=run.iterations, count=0)
            return None
        count = state["count"] = state.get("count", 0) + 1
        if count < self.n:
            return None
        if best is None:
            return Verdict.halt(
                f"no step has reported a score in {count} steps", evidence={**state}
            )
        reason = f"no score better than {best:g} (step {state['best_step']}) in {count} steps"
        return Verdict.halt(reason, evidence={**state})

    def _on_approval(self, run: Run) -> None:
        run.state(self)["count"] = 0
