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
    SAME_FAILURE = auto()  # a new call met a known failure
    SAME_FAILURE_ELSEWHERE = auto()  # the same, but about another path or id
    SAME_ERROR = auto()  # a new call's failure states a known error amid new output
    SAME_RESULT = auto()  # a new call gave a known result
    NOTHING_FOUND = auto()  # a reworded call found nothing again
    FAMILIAR = auto()  # a new call gave only known lines, or a known kind of error
    FAILED_RECHECK = auto()  # a known call failed as before, after something new was tried
    RECHECK = auto()  # a known call answered as before, after something new was tried
    ROUTINE = auto()  # the same, but the answer is only that all is well
    NEW_FILE_EDIT = auto()  # an edit to a file that was not edited lately
    CHANGE = auto()  # any other new call with only a receipt for its result
    FAILED_REPEAT = auto()  # a known call failed as before, with nothing new in between
    REPEAT = auto()  # a known call answered as before, with nothing new in between
    REMARK = auto()  # a new reply without calls, or a call that only thinks aloud


REPEATS = frozenset({Kind.REPEAT, Kind.FAILED_REPEAT})
NOTHING_TRIED = REPEATS | {Kind.FAILED_RECHECK, Kind.RECHECK, Kind.ROUTINE, Kind.REMARK}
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
    tool: str | None = None
    """None for a reply without calls."""
    call: str = ""
    result: str = ""
    failed: bool = False
    is_edit: bool = False
    refused: bool = False
    need: Need | None = None
