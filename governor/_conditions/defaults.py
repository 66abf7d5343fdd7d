"""The conditions that a governor has unless it is told otherwise."""

from governor._conditions.contract import Condition, flattened
from governor._conditions.loop_detector import LoopDetector
from governor._conditions.max_iterations import MaxIterations
from governor._conditions.repeated_failure import RepeatedFailure


def with_defaults(given: tuple[Condition, ...]) -> tuple[Condition, ...]:
    present = list(flattened(given))
    return given + tuple(
        default
        for default in (MaxIterations(500), RepeatedFailure(5), LoopDetector())
        if not any(isinstance(condition, type(default)) for condition in present)
    )
