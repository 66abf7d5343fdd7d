"""The contract of a classifier, and the rule that turns its answer into an action."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from decimal import Decimal
from numbers import Real
from typing import Literal, Protocol, runtime_checkable

from governor._values.step import Usage

Action = Literal["continue", "nudge", "halt"]


@dataclass(frozen=True)
class Classification:
    """What a classifier makes of a run. The first four fields are probabilities."""

    progressing: float
    stuck: float
    looping: float
    repeating: float
    """That the agent makes an identical tool call again and gets an identical result."""
    completion: float = 0.0
    """From 0 (barely begun) to 2 (all but finished). Logged; no threshold reads it."""
    cost: float = 0.0
    """Dollars that the answer cost, charged to the run's budgets."""
    _: KW_ONLY
    cost_estimated: bool = False
    usage: Usage | None = None
    id: str | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        for name in ("progressing", "stuck", "looping", "repeating"):
            _keep_as_float(self, name, most=1)
        _keep_as_float(self, "completion", most=2)
        _keep_as_float(self, "cost", most=math.inf)
        if not isinstance(self.usage, Usage | None):
            raise TypeError(f"usage must be a Usage or None, not {type(self.usage).__name__}")


@runtime_checkable
class Classifier(Protocol):
    """Judges a run from its transcript. It may also have a `thresholds` attribute."""

    async def classify(self, transcript: str) -> Classification:
        """If it raises, the run goes on as if there were no classifier."""


class ClassifierError(Exception):
    """A classifier gave no usable answer. The message is logged, so it holds no key or prompt.

    `status` is the HTTP status, if there was one. `permanent` says that asking again is no use,
    as with a revoked key or spent credits.
    """

    def __init__(self, message: str, *, status: int | None = None, permanent: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.permanent = permanent


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The probabilities from which an answer halts or nudges. The defaults suit classify-1."""

    halt_looping: float = 0.8
    halt_repeating: float = 0.8
    nudge_looping: float = 0.5
    nudge_stuck: float = 0.4

    def __post_init__(self) -> None:
        for field in fields(Thresholds):
            _keep_as_float(self, field.name, most=1)

    def action(self, classification: Classification) -> Action:
        """A halt needs both of its thresholds; a nudge needs either of its own."""
        looping = classification.looping
        if looping >= self.halt_looping and classification.repeating >= self.halt_repeating:
            return "halt"
        if looping >= self.nudge_looping or classification.stuck >= self.nudge_stuck:
            return "nudge"
        return "continue"


def thresholds_of(classifier: object) -> Thresholds:
    """The classifier's own thresholds, since they do not carry over between models."""
    thresholds = getattr(classifier, "thresholds", None)
    if not isinstance(thresholds, Thresholds | None):
        raise TypeError(
            f"a classifier's thresholds must be Thresholds(...), not {type(thresholds).__name__}"
        )
    return thresholds or Thresholds()


def _keep_as_float(frozen: object, name: str, *, most: float) -> None:
    value = getattr(frozen, name)
    wanted = f"a number from 0 to {most}" if most < math.inf else "a finite number, 0 or more"
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
    number = float(value)
    if not (math.isfinite(number) and 0 <= number <= most):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    object.__setattr__(frozen, name, number)
