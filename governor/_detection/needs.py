"""Recognises a run that lacks something which trying again will not supply."""

import re
from enum import StrEnum


class Need(StrEnum):
    CREDENTIALS = "credentials"
    QUOTA = "quota"
    ANSWER = "a person's answer"


_STATUS = r"(?:^|http|status|code|error)\W{0,4}"
_IN_A_FAILURE = {
    Need.QUOTA: re.compile(
        rf"{_STATUS}402\b|payment required|insufficient.(?:quota|credit)|out of credits"
        r"|(?<!disk )quota.{0,24}(?:exceeded|exhausted|reached)|exceeded.{0,24}quota"
        r"|credit balance|(?:usage|billing|spending).{0,6}limit"
    ),
    Need.CREDENTIALS: re.compile(
        rf"{_STATUS}401\b|unauthori[sz]ed|unauthenticated|403\W{{1,3}}forbidden"
        r"|authentication.?(?:failed|required|error)|not (?:logged in|authenticated)"
        r"|(?:invalid|incorrect|missing|expired|bad|no|locate).(?:x-)?(?:api.?key|credentials)"
        r"|(?:invalid|expired|missing).(?:access|auth|bearer).token"
        r"|(?:api.?key|token|credentials?)(?:\b|_).{0,40}(?:expired|revoked|not set)"
        r"|api.?key.{0,12}(?:invalid|missing|required)|(?:login|sign.in) required"
        r"|please (?:log|sign).?in|auth login|denied (?:\(publickey|for user)|read username"
    ),
    Need.ANSWER: re.compile(
        r"(?:requires?|needs?|awaiting|waiting for).{0,16}(?:approval|confirmation|user input)"
        r"|permission.{0,120}(?:not|n't) (?:been )?granted"
    ),
}
_A_TEST = re.compile(r"assert|\bexpected|\btest_|\d (?:passed|failed)")
_WILL_PASS = re.compile(r"per (?:minute|second)|(?:retry|try again).(?:after|in)\b")
_ASKS = re.compile(
    r"(?:please|could you|can you) (?:tell|provide|confirm|specify|clarify|share|choose)"
    r"|let me know wh|(?:need|waiting for|awaiting|without) your |(?:should|shall) i .{1,200}\?"
)
_ASKING_TOOL = re.compile(r"ask.?(?:user|human|follow)|(?:human|user).?input|request.?approval")


def is_about_a_test(failure: str) -> bool:
    return _A_TEST.search(failure) is not None


def need_in(failure: str) -> Need | None:
    """What a lower-case failure says is missing. A test that fails on a 401 is a bug to fix."""
    if is_about_a_test(failure) or _WILL_PASS.search(failure):
        return None
    return next((need for need, words in _IN_A_FAILURE.items() if words.search(failure)), None)


def asks_a_person(reply: str) -> bool:
    return _ASKS.search(reply) is not None


def is_asking_tool(name: str) -> bool:
    return _ASKING_TOOL.search(name.lower()) is not None
