"""Recognises repeats that are meant: those of a wait, and those that the agent counts off."""

import re
from enum import Enum, auto

from governor._detection.arguments import captions_of
from governor._detection.cues import SHORT, WORDY, amount_said
from governor._detection.findings import Finding, Kind
from governor._detection.fingerprints import digest
from governor._detection.memory import Memory
from governor._detection.needs import Need, is_about_a_test
from governor._values.step import ToolCall

REAL_SLEEP = 5  # seconds
_REAL_GAP = 10  # seconds
_WATCHING_GAP = 45  # seconds
_LONG_SILENCE = 120  # seconds
_LARGEST_COUNT = 200
_LONGEST_BARE_SLEEP = 80  # characters

_SLEEP = re.compile(
    r'(?:sleep|(?<!a)wait|pause)(?:[ (]|[^\d\n]{0,24}": "?)(\d{1,6}(?:\.\d{1,6})?)(m\b)?'
)
_NOT_READY = (
    r"\b(?:pending|queued|in.progress|not (?:yet|ready|finished|done)"
    r"|(?:still|process) running|(?:done|ready|finished|completed?)\W{1,3}false)\b"
)
_UNDER_WAY = re.compile(
    rf"{_NOT_READY}|\b(?:waiting|no new|nothing new)\b|(?<!10)\d ?%(?!\])"
    r"|\b(?:runn|process|start|build|deploy|provision|creat|load|work)ing\b(?! [a-z0-9])"
)
_TRY_LATER = re.compile(
    rf"{_NOT_READY}|(?<!line )\b(?:429|50[234]|529)\b(?!:\d)|rate.?limit|too many requests"
    r"|throttl|overloaded|unavailable|temporar(?:il)?y|try again (?:later|in)"
    r"|retry.(?:after|in|later)|per minute|\bbusy\b|starting up"
)
_MEANS_TO_WAIT = re.compile(
    r"^wait|\bwait(?:ing|ed| for| until| an? | \d)|\bpoll(?:ing|_|\b)|back(?:ed|ing)?.?off"
    r"|again in "
)
_NUMBER = re.compile(r"(?<![\d.])\d{1,7}(?!\.?\d)")
_SO_MANY_OF = re.compile(r"(?<!\d)(\d{1,3})(?=[^\d\n.,]{1,8}(\d{1,3})(?!\d))")


class Wait(Enum):
    NONE = auto()
    HASTY = auto()  # the result says "not yet", but no time was left to pass
    REAL = auto()


def seconds_slept(finding: Finding) -> float:
    """How long a call says that it sleeps, as in `sleep 30` or `wait {"seconds": 30}`."""
    found = None if finding.is_edit else _SLEEP.search(finding.call[: 4 * SHORT].lower())
    return float(found[1]) * (60 if found[2] else 1) if found else 0


def bare_sleep(finding: Finding) -> float:
    """The seconds that a call sleeps for, if that is about all it does."""
    is_bare = finding.as_recheck is Kind.ROUTINE and len(finding.call) <= _LONGEST_BARE_SLEEP
    return seconds_slept(finding) if is_bare else 0


def wait_in(finding: Finding, said: str, gap: float, slept_before: float) -> Wait:
    """A wait needs a sleep, or else more than time alone: a slow model makes long gaps too."""
    if finding.refused or finding.need in (Need.CREDENTIALS, Need.QUOTA):
        return Wait.NONE
    slept = max(seconds_slept(finding), slept_before)
    not_yet = _says_not_yet(finding)
    does_wait = slept or "wait" in (finding.tool or "").lower()
    if slept >= REAL_SLEEP or (does_wait and not_yet) or bare_sleep(finding):
        return Wait.REAL
    if gap >= _REAL_GAP and (not_yet or _MEANS_TO_WAIT.search(_edges(f"{finding.tool} {said}"))):
        return Wait.REAL
    if gap >= _REAL_GAP and _did_block(finding, gap):
        return Wait.REAL
    if gap >= _WATCHING_GAP and finding.kind is Kind.NEAR_REPEAT and not finding.failed:
        return Wait.REAL  # figures that are read at intervals are being watched
    return Wait.HASTY if not_yet else Wait.NONE


def is_counted_off(
    finding: Finding, calls: list[ToolCall], said: str, task: str, memory: Memory
) -> bool:
    """Whether the agent numbers this call, as in "run 7 of 20", within a total."""
    if finding.tool is None or finding.refused:
        return False
    words = "\n".join([_edges(said), *(_edges(captions_of(c.arguments)) for c in calls[:4])])
    made, numbers = finding.made, _numbers(words)
    # A count moves on by one. Numbers that come again, or in a row, are a date or a list's items.
    counts = {
        count
        for count in numbers.intersection(range(made.times - 1, made.times + 2))
        if memory.glimpse(digest(f"{made.signature} number {count}")).times == 1
        and not {count - 1, count + 1} <= numbers
    }
    if not counts:
        return False
    stated = {int(total) for count, total in _SO_MANY_OF.findall(words) if int(count) in counts}
    asked = _numbers(_edges(task))
    # Attempts at a failure get numbered too, so there the task must have asked for that total.
    totals = stated & asked if finding.failed else stated or asked
    return any(min(counts) <= total <= _LARGEST_COUNT for total in totals)


def _did_block(finding: Finding, gap: float) -> bool:
    """Whether a call took the time that it names, or took minutes to say next to nothing."""
    if finding.failed or finding.is_edit or finding.tool is None:
        return False
    if amount_said(finding.result[:SHORT]) >= WORDY:
        return False
    named = (each for number in _numbers(finding.call[:SHORT]) for each in (number, number / 1000))
    return gap >= _LONG_SILENCE or any(max(_REAL_GAP, gap / 2) <= each <= gap for each in named)


def _numbers(text: str) -> set[int]:
    return set(map(int, _NUMBER.findall(text)))


def _says_not_yet(finding: Finding) -> bool:
    if finding.is_edit or len(finding.result) > 4 * SHORT:
        return False
    result = _edges(finding.result)
    if finding.failed:
        return bool(_TRY_LATER.search(result)) and not is_about_a_test(result)
    return _UNDER_WAY.search(result) is not None


def _edges(text: str) -> str:
    half = SHORT // 2
    return (text if len(text) <= SHORT else f"{text[:half]} {text[-half:]}").lower()
