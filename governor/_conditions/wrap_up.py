"""A warning to the model shortly before a limit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from governor._conditions.contract import Condition
from governor._values.settings import positive_count
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run


class WrapUp(Condition):
    """Nudge the model once to hand back its best answer, when only `steps` more steps fit."""

    _reads_limits = True

    def __init__(self, steps: int = 2) -> None:
        self.steps = positive_count("WrapUp(steps)", steps)

    def check(self, run: Run, step: Step) -> Verdict | None:
        state, left = run.state(self), run.steps_left
        if left is None or left > self.steps:
            state.clear()  # a raised limit or a new period earns a new warning
            return None
        if state or not left:
            return None
        state["warned"] = True
        room = "about 1 more step" if left == 1 else f"about {left} more steps"
        return Verdict.nudge(
            f"This run will be stopped after {room}. Start nothing new: wrap up, give your best "
            "answer so far, and say what is left to do.",
            reason=f"the limits leave room for {room}",
            evidence={"steps_left": left},
        )
