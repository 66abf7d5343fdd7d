"""Whether decisions are acted on. This is the only file that knows what a dry run is.

A run always decides as if it were enforcing, logs that, and then acts on `mode.apply(decision)`.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from governor._runtime.decision import CONTINUE, DONE, Decision, declared, is_done
from governor._values.step import Step
from governor._values.stop import Kind, Stop

T = TypeVar("T")


class Mode:
    """Enforcing."""

    is_dry_run = False

    def apply(self, decision: Decision, last_word: Step | None = None) -> Decision:
        """What to act on. `last_word` is the step, if no loop of the user's is there to hear it."""
        return decision

    def limits(self, limits: Sequence[T]) -> Sequence[T]:
        """Those that admissions, timers and the store get to see."""
        return limits

    def overlooked(self, find: Callable[[], Stop | None]) -> Stop | None:
        """The limit that would have refused a step, had `limits` not hidden it."""
        return None


class DryRun(Mode):
    """Only `kill()`, an ancestor's stop and the step's own ending get through."""

    is_dry_run = True

    def apply(self, decision: Decision, last_word: Step | None = None) -> Decision:
        if isinstance(decision, Stop) and (decision.origin or decision.kind is Kind.KILL):
            return decision
        if last_word is None:
            return CONTINUE
        return DONE if is_done(last_word) else declared(last_word) or CONTINUE

    def limits(self, limits: Sequence[T]) -> Sequence[T]:
        return ()

    def overlooked(self, find: Callable[[], Stop | None]) -> Stop | None:
        return find()
