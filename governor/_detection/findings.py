"""The ways in which a call can relate to what the run did before."""

from dataclasses import dataclass
from enum import IntEnum, auto

from governor._detection.memory import Sighting
from governor._detection.needs import Need

REFUSED = "was not run because it repeats an earlier call"
"""In every refusal, so that one is recognised when it comes back as a result."""


class Kind(IntEnum):
    """What a call turned out to be. A batch is judged by the first of these that it holds."""

    ADVANCE = auto()  # a known call gave a new result
    DISCOVERY = auto()  # a new call gave a new result
    NEW_FAILURE = auto()  # a new call failed in a new way
    FAILED_EXPERIMENT = auto()  # a call in new words met a known failure
    SAME_FAILURE = auto()  # a variant of a known call met a known failure
    SAME_FAILURE_ELSEWHERE = auto()  # a call about another path or id met a known failure
    SAME_ERROR = auto()  # a variant's failure states a known error amid new output
    EXPERIMENT = auto()  # a call in mostly new words gave a known result
    SAME_RESULT = auto()  # a variant of a known call gave a known result
    RESHUFFLE = auto()  # a known call gave the known result of another
    NOTHING_FOUND = auto()  # a reworded call found nothing again
    FAILED_RECHECK = auto()  # a known call failed as before, after something new was tried
    RECHECK = auto()  # a known call answered as before, after something new was tried
    ROUTINE = auto()  # the same, but the answer is only that all is well
    NEW_FILE_EDIT = auto()  # an edit to a file that was not edited lately
    CHANGE = auto()  # any other new call with only a receipt for its result
    NEAR_REPEAT = auto()  # a repeat, but for fields that were learned to be noise
    FAILED_REPEAT = auto()  # a known call failed as before, with nothing new in between
    REPEAT = auto()  # a known call answered as before, with nothing new in between
    REMARK = auto()  # a new reply, a thought, or a call that only jitters: nothing was tried


EXACT_REPEATS = frozenset({Kind.REPEAT, Kind.FAILED_REPEAT})
REPEATS = EXACT_REPEATS | {Kind.NEAR_REPEAT}
RECHECKS = frozenset({Kind.RECHECK, Kind.ROUTINE})
NOTHING_TRIED = REPEATS | RECHECKS | {Kind.FAILED_RECHECK, Kind.REMARK}
CHANGES = frozenset({Kind.NEW_FILE_EDIT, Kind.CHANGE})
PROGRESS = CHANGES | {Kind.ADVANCE, Kind.DISCOVERY, Kind.NEW_FAILURE}


@dataclass(slots=True)
class Finding:
    """What one comparison showed. It lives for one step, so it may hold text."""

    kind: Kind
    seen: Sighting
    """The thing that recurred, if any did."""
    echoes: int
    """How often this result or error has come, from this call or from others."""
    as_recheck: Kind
    """What a repeat counts as if something new was tried since the call was last made."""
    new_in_call: float
    """The share of the call's phrases that the run had not met."""
    new_in_result: float
    made: Sighting
    """The call alone, whatever its results."""
    outcome: Sighting
    """The call with this result."""
    result: str
    tool: str | None = None
    """None for a reply without calls."""
    call: str = ""
    failed: bool = False
    is_edit: bool = False
    refused: bool = False
    need: Need | None = None
