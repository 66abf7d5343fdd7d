"""How much each finding weighs, and how progress wears the evidence down.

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

    None for a signal that only supports others: no verdict falls on its steps.
    """
    ceiling: float = inf
    """For signals that healthy work shows for long stretches."""
    unbroken: float = 0
    """What each step adds, past any ceiling, for as long as there is no progress at all."""


_REPEAT = Signal("repeat", halts_from=(2, 2))
_SAME_FAILURE = Signal("same_failure", halts_from=(1, 2))
_WIDE_FAILURE = Signal("wide_failure", halts_from=(4, 2), ceiling=2, unbroken=4 / 16)
_SAME_RESULT = Signal("same_result", halts_from=(1, 4))
_NOTHING_FOUND = Signal("nothing_found", halts_from=(4, 2), ceiling=2, unbroken=4 / 32)
_RECHECK = Signal("recheck", ceiling=1)
_FAMILIAR = Signal("familiar", ceiling=2)
LONG_WAIT = Signal("long_wait", halts_from=(2, 2), unbroken=4 / 50)

ADDS = {
    Kind.REPEAT: (_REPEAT, 1.0),
    Kind.FAILED_REPEAT: (_REPEAT, 1.3),
    Kind.SAME_FAILURE: (_SAME_FAILURE, 0.75),
    Kind.FAILED_RECHECK: (_SAME_FAILURE, 0.7),
    Kind.SAME_ERROR: (_SAME_FAILURE, 0.6),
    Kind.SAME_FAILURE_ELSEWHERE: (_WIDE_FAILURE, 0.4),
    Kind.SAME_RESULT: (_SAME_RESULT, 0.5),
    Kind.NOTHING_FOUND: (_NOTHING_FOUND, 0.6),
    Kind.RECHECK: (_RECHECK, 0.8),
    Kind.ROUTINE: (_RECHECK, 0.3),
    Kind.FAMILIAR: (_FAMILIAR, 1.5),
}

# What is left of `repeat`, and of every other signal, after a step of each kind.
_LEAVES = {
    Kind.ADVANCE: (0.0, 0.7),
    Kind.DISCOVERY: (0.7, 0.95),
    Kind.NEW_FILE_EDIT: (0.5, 0.75),
    Kind.CHANGE: (0.5, 0.85),
    Kind.FAMILIAR: (0.5, 1.0),
    Kind.REMARK: (0.9, 1.0),
}
_NEGLIGIBLE = 0.05


def updated(levels: Levels, kind: Kind) -> Levels:
    """The level of each signal after a step of this kind."""
    if levels and kind in _LEAVES:
        of_repeat, of_others = _LEAVES[kind]
        faded = (
            (name, level * (of_repeat if name == _REPEAT.name else of_others))
            for name, level in levels.items()
        )
        levels = {name: level for name, level in faded if level > _NEGLIGIBLE}
    if kind in ADDS:
        signal, weight = ADDS[kind]
        levels = {**levels, signal.name: min(levels.get(signal.name, 0) + weight, signal.ceiling)}
    return levels
