"""What every condition is, and how two of them combine."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, Protocol

from governor._values.allowance import Allowance
from governor._values.step import Step
from governor._values.stop import Stop
from governor._values.verdict import Verdict

if TYPE_CHECKING:
    from governor._runtime.run import Run

Answer = Verdict | None


@dataclass(slots=True)
class Progress:
    """What a limit sees of a run."""

    started: int
    """Steps that have ended or are in flight."""
    elapsed: float
    opened_at: float
    """When this process took the run up, by `time.monotonic`."""
    extra_steps: int
    """What approvals have added to the limits."""
    extra_seconds: float


class Recorded(Protocol):
    """What a replay has measured of a recorded run, before it plays it."""

    has_times: bool
    has_content: bool
    """Whether any step has text or tool calls."""
    seconds: float
    usd: float | None
    """None if a step's cost is unknown."""
    dearest_step: float
    most_failures_in_a_row: int

    def __len__(self) -> int: ...

    def around_repeats(self, window: int) -> Iterable[tuple[int, Step]] | None:
        """Numbered steps, less some that are plainly new. None if the file cannot tell which."""


class Condition(ABC):
    """A rule that looks at every step. Many runs share it, so keep state in `run.state(self)`."""

    # The private members are how the built-in conditions tell the runtime what they need.

    _interrupts = False
    """Whether `_before_step` is also polled during a step, to cancel it."""
    _finds_loops = False
    """Whether its halts are of the kind that a person's message can lift."""
    _reads_limits = False
    """Whether it acts on how near the limits are, even if none is reached."""
    _needs_scores = False
    _store_warning: str | None = None
    """What to say if the store does not outlive the process."""

    @abstractmethod
    def check(self, run: Run, step: Step) -> Answer | Awaitable[Answer]:
        """Judge the step that has just ended. It may be plain or async."""

    def __and__(self, other: Condition) -> Condition:
        return Both(self, other) if isinstance(other, Condition) else NotImplemented

    def __or__(self, other: object) -> NoReturn:
        raise TypeError("the argument list is the 'or': write Governor(a, b) instead of a | b")

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def _title(self) -> str:
        """The name under which verdicts and outcomes report this condition."""
        return type(self).__name__

    def _before_step(self, progress: Progress) -> Stop | None:
        """Why no further step may start."""
        return None

    def _steps_left(self, progress: Progress) -> int | None:
        return None

    def _time_left(self, progress: Progress) -> float | None:
        """Seconds until `_before_step` will give a stop."""
        return None

    def _step_timeout(self) -> float | None:
        """Seconds after which one step is a failure."""
        return None

    def _allowance(self, run: Run) -> Allowance | None:
        return None

    def _refusal(self, run: Run, name: str, arguments: object) -> str | None:
        """Text to give the model in place of making this tool call. It must change nothing."""
        return None

    def _on_nudge(self, run: Run) -> None:  # noqa: B027
        """Called when this condition's latest verdict became the run's nudge.

        A suspicion that the classifier clears does not.
        """

    def _on_user_message(self, run: Run) -> None:  # noqa: B027
        """Called when a person's message came too late for the last step's `Step.user`."""

    def _on_approval(self, run: Run) -> None:  # noqa: B027
        """Called when a person lets a paused run go on, so that the same evidence is no stop."""

    def _idle_reason(self, recorded: Recorded, policy: Sequence[Condition]) -> str | None:
        """Why it cannot act on this run, so that a replay may leave it out. It may be empty."""
        return None


class Limit(Condition):
    """A condition that acts before a step starts, and so has nothing to say after it."""

    def check(self, run: Run, step: Step) -> None:
        return None

    def _idle_reason(self, recorded: Recorded, policy: Sequence[Condition]) -> str | None:
        is_idle = self._has_room_for(recorded) and not any(c._reads_limits for c in policy)
        return "the run stays within it" if is_idle else None

    def _has_room_for(self, recorded: Recorded) -> bool:
        """Whether the whole run leaves room under it. Any closer call is left to the replay."""
        return False


class Both(Condition):
    """`a & b`: halts when both halt on the same step, and is silent otherwise."""

    def __init__(self, *parts: Condition) -> None:
        for part in parts:
            if isinstance(part, Limit):
                raise TypeError(
                    f"{part._title()} acts before a step, so it cannot be combined with &. Test "
                    "run.spent, run.elapsed or run.iterations in stop_when(...) instead."
                )
        self.parts = parts

    def check(self, run: Run, step: Step) -> Answer | Awaitable[Answer]:
        # No short cut: each part has to see every step to keep its state.
        answers = [part.check(run, step) for part in self.parts]
        if any(map(inspect.isawaitable, answers)):
            return self._combine_later(run, answers)
        return self._combine(run, answers)

    def _title(self) -> str:
        return " & ".join(part._title() for part in self.parts)

    async def _combine_later(self, run: Run, answers: list[Answer | Awaitable[Answer]]) -> Answer:
        return self._combine(run, [await a if inspect.isawaitable(a) else a for a in answers])

    def _combine(self, run: Run, answers: list[Answer | Awaitable[Answer]]) -> Answer:
        halts = []
        for part, answer in zip(self.parts, answers, strict=True):
            verdict = checked(part, answer)
            if verdict is not None and verdict.action == "halt":
                halts.append((part, verdict))
            elif verdict is not None and verdict.action != "continue":
                part._on_nudge(run)  # or a part that warns before it halts would never halt
        if len(halts) < len(self.parts):
            return None
        return Verdict.halt(
            " and ".join(verdict.reason for _, verdict in halts),
            evidence={part._title(): verdict.evidence for part, verdict in halts},
        )


def declares(condition: Condition, hook: str) -> bool:
    """Whether a condition has a method of its own for this, so that the others need no call."""
    return getattr(type(condition), hook) is not getattr(Limit, hook)


def flattened(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """The conditions, and the parts of those that were combined."""
    for condition in conditions:
        yield condition
        if isinstance(condition, Both):
            yield from flattened(condition.parts)


def unshared(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Copy any condition that is in several combinations, or its state would count steps twice."""
    seen: set[int] = set()

    def own(condition: Condition) -> Condition:
        if isinstance(condition, Both):
            parts = tuple(map(own, condition.parts))
            return condition if parts == condition.parts else Both(*parts)
        is_shared = id(condition) in seen
        seen.add(id(condition))
        return copy.copy(condition) if is_shared else condition

    return tuple(map(own, conditions))


def checked(condition: Condition, answer: object) -> Answer:
    """Refuse answers such as `True`, which would otherwise let a run pass unguarded."""
    if answer is None or isinstance(answer, Verdict):
        return answer
    raise TypeError(
        f"{condition._title()}.check returned a {type(answer).__name__}; return a Verdict or None"
    )
