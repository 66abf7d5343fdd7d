"""The condition that notices a run going round in circles."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from governor._conditions.contract import Condition, Recorded
from governor._detection import judge
from governor._detection.settings import Settings
from governor._values.settings import positive_count, positive_number
from governor._values.step import Step
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run


class LoopDetector(Condition):
    """Nudges a run that repeats itself, and halts it if the repeats go on.

    Args:
        patience: Higher waits for more evidence. At 1, one call with one result is nudged the
            third time and halted the fifth.
        block_after: Refuse this many identical calls in a row, whatever their results.
        cycle_after: Nudge after this many turns in a row with the same tools, whatever their
            arguments, and halt on the next.
        idle_tools: Status tools. Three turns of nothing else draw a nudge, and nine a halt.
        window: How many steps back a repeat is looked for.
        exempt_tools: Tools whose calls are never evidence and never refused.
        ignore_arguments: Names of arguments that make no difference to a call.
    """

    _finds_loops = True

    def __init__(
        self,
        patience: float = 1.0,
        *,
        block_after: int | None = None,
        cycle_after: int | None = None,
        idle_tools: Iterable[str] = (),
        window: int = 100,
        exempt_tools: Iterable[str] = (),
        ignore_arguments: Iterable[str] = (),
    ) -> None:
        self._settings = Settings(
            patience=positive_number("patience", patience),
            window=positive_count("window", window),
            block_after=_repeats("block_after", block_after),
            cycle_after=_repeats("cycle_after", cycle_after),
            idle_tools=_names("idle_tools", idle_tools),
            exempt_tools=_names("exempt_tools", exempt_tools),
            ignore_arguments=_names("ignore_arguments", ignore_arguments),
        )
        if both := self._settings.idle_tools & self._settings.exempt_tools:
            raise ValueError(f"{min(both)!r} is in idle_tools and in exempt_tools; keep it in one")

    @property
    def patience(self) -> float:
        return self._settings.patience

    def check(self, run: Run, step: Step) -> Verdict | None:
        can_ask = run.governor._policy.classifier is not None
        return judge.judge(
            run.state(self), self._settings, step, run.iterations, task=run.task, can_ask=can_ask
        )

    def reset(self, run: Run) -> None:
        """Forget the evidence so far, as when the run turns to a new task."""
        run.state(self).clear()

    def _idle_reason(self, recorded: Recorded, policy: Sequence[Condition]) -> str | None:
        if not recorded.has_content:
            return "the file records no text or tool calls"
        settings, state = self._settings, judge.State()
        steps = recorded.around_repeats(settings.window)
        if steps is None or settings.block_after or settings.cycle_after or settings.idle_tools:
            return None
        # New steps and higher scores only wear evidence down: with them it would say no more.
        unscored = ((number, step.model_copy(update={"score": None})) for number, step in steps)
        return None if any(judge.judge(state, settings, s, n) for n, s in unscored) else ""

    def _on_approval(self, run: Run) -> None:
        self.reset(run)

    def _refusal(self, run: Run, name: str, arguments: object) -> str | None:
        return judge.refusal(run.state(self), self._settings, name, arguments)

    def _on_nudge(self, run: Run) -> None:
        judge.note_nudge(run.state(self), self._settings)

    def _on_user_message(self, run: Run) -> None:
        judge.note_message(run.state(self), self._settings)


def _repeats(name: str, value: object) -> int | None:
    if value is None:
        return None
    count = positive_count(name, value)
    if count < 2:
        raise ValueError(f"{name} must be 2 or more, since a first call repeats nothing")
    return count


def _names(name: str, value: Iterable[str]) -> frozenset[str]:
    names: list[str] = (
        [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    )
    for each in names:
        if not isinstance(each, str):
            raise TypeError(f"{name} takes names, such as ['status'], not {each!r}")
    return frozenset(names)
