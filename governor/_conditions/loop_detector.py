"""The condition that notices a run going round in circles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from governor._conditions.contract import Condition
from governor._detection.fingerprints import step_fingerprint
from governor._values.settings import positive_count, positive_number
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run


class LoopDetector(Condition):
    """Nudges a run that repeats itself, and halts it if the repeats go on."""

    def __init__(
        self,
        patience: float = 1.0,
        *,
        block_after: int | None = None,
        cycle_after: int | None = None,
        idle_tools: Iterable[str] = (),
        window: int = 30,
        exempt_tools: Iterable[str] = (),
        ignore_arguments: Iterable[str] = (),
    ) -> None:
        self.patience = positive_number("patience", patience)
        self.window = positive_count("window", window)

    def check(self, run: Run, step: Step) -> Verdict | None:
        state, signature = run.state(self), step_fingerprint(step)
        if signature is None:
            return None
        state["seen"] = seen = [*state.get("seen", ()), signature][-self.window :]
        count = seen.count(signature)
        if step.user:
            self.reset(run)
        if count < 3:
            return None
        tools = ", ".join(call.name for call in step.calls) or "the model"
        reason = f"{tools} returned the same result {count} times"
        evidence = {"signature": signature, "count": count}
        if count < 5 * self.patience:
            return Verdict.suspect(reason, evidence=evidence)
        if state.get("nudged"):
            return Verdict.halt(reason, evidence=evidence)
        return Verdict.nudge(f"{reason}. Change something.", reason=reason, evidence=evidence)

    def reset(self, run: Run) -> None:
        """Forget the evidence so far, as when the run starts on a new task."""
        run.state(self).clear()

    def _on_nudge(self, run: Run) -> None:
        run.state(self)["nudged"] = True
