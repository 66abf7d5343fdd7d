"""How much each finding weighs towards a halt, and how progress wears the evidence down.

The unit is one exact repeat. At the default patience, a sum of 2 draws a nudge and 4 a halt.
"""

from math import inf
from typing import NamedTuple

from governor._detection.findings import Kind

Levels = dict[str, float]


class Signal(NamedTuple):
    name: str
    halts_from: tuple[int, int] | None = None
    """The occurrence from which it may halt a run, as a base and a share of the patience.

    None for a signal that only supports others, and draws no verdict itself.
    """
    ceiling: float = inf
    """For signals that healthy work shows for long stretches."""
    unbroken: float = 0
    """What each step adds, past any ceiling, for as long as there is no progress at all."""


REPEAT = Signal("repeat", halts_from=(2, 2))
_NEAR_REPEAT = REPEAT._replace(halts_from=(5, 2))
_SAME_FAILURE = Signal("same_failure", halts_from=(1, 2))
_SAME_RESULT = Signal("same_result", halts_from=(3, 4))
_RESHUFFLE = _SAME_RESULT._replace(halts_from=(0, 2))
_EXPERIMENTS = Signal("experiments", halts_from=(3, 2), ceiling=2.5, unbroken=4 / 24)
_WIDE_FAILURE = Signal("wide_failure", halts_from=(3, 2), ceiling=2, unbroken=4 / 16)
_NOTHING_FOUND = Signal("nothing_found", halts_from=(4, 2), ceiling=3, unbroken=4 / 32)
_RECHECK = Signal("recheck", ceiling=1.25)
LONG_WAIT = Signal("long_wait", halts_from=(2, 2), unbroken=4 / 50)

ADDS = {
    Kind.REPEAT: (REPEAT, 1.0),
    Kind.FAILED_REPEAT: (REPEAT, 1.3),
    Kind.NEAR_REPEAT: (_NEAR_REPEAT, 1.4),
    Kind.SAME_FAILURE: (_SAME_FAILURE, 0.75),
    Kind.FAILED_RECHECK: (_SAME_FAILURE, 0.85),
    Kind.SAME_ERROR: (_SAME_FAILURE, 0.75),
    Kind.SAME_RESULT: (_SAME_RESULT, 1.5),
    Kind.RESHUFFLE: (_RESHUFFLE, 2.0),
    Kind.FAILED_EXPERIMENT: (_EXPERIMENTS, 2.5),
    Kind.EXPERIMENT: (_EXPERIMENTS, 0.8),
    Kind.SAME_FAILURE_ELSEWHERE: (_WIDE_FAILURE, 1.5),
    Kind.NOTHING_FOUND: (_NOTHING_FOUND, 0.8),
    Kind.RECHECK: (_RECHECK, 1.0),
    Kind.ROUTINE: (_RECHECK, 1.0),
}

# The share of `repeat`, and of every other signal, that remains after a step of each kind.
_REMAINS = {
    Kind.ADVANCE: (0.0, 0.5),
    Kind.DISCOVERY: (0.95, 0.95),
    Kind.NEW_FAILURE: (1.0, 0.925),
    Kind.NEW_FILE_EDIT: (0.6, 0.6),
    Kind.CHANGE: (0.6, 0.8),
    Kind.REMARK: (0.9, 1.0),
}
_NEGLIGIBLE = 0.05


def updated(levels: Levels, kind: Kind) -> Levels:
    """The level of each signal after a step of this kind."""
    if levels and kind in _REMAINS:
        of_repeat, of_others = _REMAINS[kind]
        faded = (
            (name, level * (of_repeat if name == REPEAT.name else of_others))
            for name, level in levels.items()
        )
        levels = {name: level for name, level in faded if level > _NEGLIGIBLE}
    if kind in ADDS:
        signal, weight = ADDS[kind]
        levels = {**levels, signal.name: min(levels.get(signal.name, 0) + weight, signal.ceiling)}
    return levels
