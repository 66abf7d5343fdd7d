"""What a model provider's error says about trying again.

SDKs share no base class, so this reads the attributes that they have in common.
"""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

_MAX_CAUSES = 5
_MAX_PARTS = 20
_START_OF_MESSAGE = 400
"""Further on, a message may quote the request."""

# An error inside a stream comes with HTTP 200, and names the status that it would have had.
_STATUS_OF_CODE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "slow_down": 503,
    "overloaded_error": 529,
}
_CODE_FIELDS = ("code", "error_code", "type", "reason")
_NO_MONEY_CODE = re.compile(
    r"insufficient_(?:quota|balance|credit|funds)|credit_balance|(?:spend|usage)_limit_"
    r"|billing_(?:error|hard_limit|not_active|disabled)|budget_exceeded|exceeded_current_quota"
    r"|usage_not_included|blocked_api_access|payment_required|arrearage",
    re.IGNORECASE,
)
# Not "quota" or "billing" alone: Gemini says both of a limit that lifts within a minute.
_NO_MONEY_WORDS = re.compile(
    r"credit balance (?:is )?too low|credits? (?:are|is) depleted|used all available credits"
    r"|doesn't have any credits|insufficient (?:account )?(?:balance|credits)|out of credits"
    r"|(?:reached|exceeded|hit) (?:your|its) (?:[\w-]+ ){0,4}(?:usage|spend|spending) (?:limit|cap)"
    r"|(?:key|budget) limit exceeded|budget has been exceeded|requires billing to be enabled"
    r"|billing hard limit|^quota exceeded\. check your plan",
    re.IGNORECASE,
)
_STATUS_IN_TEXT = re.compile(
    r"\b(?:status(?: code)?|API Error|HTTP)\W{1,3}([45]\d\d)\b", re.IGNORECASE
)


class ProviderFailure(str):
    """The text of an error that a provider sent as data, or that a transcript records.

    It is read as an SDK's exception is. Any other text that a step gives as its error is not.
    """

    body: object
    status_code: int | None

    def __new__(
        cls, text: str, body: object = None, status: int | None = None
    ) -> "ProviderFailure":
        failure, named = super().__new__(cls, text), _STATUS_IN_TEXT.search(text)
        failure.body = body or {"message": text}
        failure.status_code = status or (int(named[1]) if named else None)
        return failure


def sent_status(error: object) -> int | None:
    """The status that the error came with."""
    for source in (*_sources(error), *_parts(error)):
        for name in ("status_code", "status", "code"):
            status = _field(source, name)
            if isinstance(status, int) and 400 <= status <= 599:
                return int(status)
    return None


def http_status(error: object) -> int | None:
    """The status that the error came with, or that it stands for."""
    if status := sent_status(error):
        return status
    if _is_out_of_money(error):
        return 402
    return next(filter(None, map(_STATUS_OF_CODE.get, _codes(list(_parts(error))))), None)


def is_free(error: object) -> bool:
    """A request that the provider refused is not billed."""
    return 400 <= (http_status(error) or 0) <= 499 or _is_out_of_money(error)


def is_wait(error: object) -> bool:
    return http_status(error) in (429, 503, 529) and not missing(error)


def missing(error: object) -> str | None:
    """What a person has to supply before a retry can work."""
    status = http_status(error)
    if status == 402 or (status and _is_out_of_money(error)):
        return "credit or quota"
    return "valid credentials" if status == 401 else None


def retry_after(error: object) -> float | None:
    """The `Retry-After` header in seconds, whether it gave a number or a date."""
    from email.utils import parsedate_to_datetime

    for source in _sources(error):
        lookup = getattr(_field(source, "headers"), "get", None)
        header = (lookup("retry-after") or lookup("Retry-After")) if callable(lookup) else None
        if header is None:
            continue
        with suppress(TypeError, ValueError):
            return max(float(header), 0) if math.isfinite(float(header)) else None
        with suppress(TypeError, ValueError):
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None


def _is_out_of_money(error: object) -> bool:
    parts = list(_parts(error))
    messages = (_field(part, name) or part for part in parts for name in ("message", "error"))
    return any(map(_NO_MONEY_CODE.search, _codes(parts))) or any(
        _NO_MONEY_WORDS.search(message, 0, _START_OF_MESSAGE)
        for message in messages
        if isinstance(message, str)
    )


def _codes(parts: list[object]) -> list[str]:
    codes = (_field(part, name) for part in parts for name in _CODE_FIELDS)
    return [code for code in codes if isinstance(code, str)]


def _parts(error: object) -> Iterator[object]:
    """What the provider sent, and the objects within that. Other exceptions have no parts."""
    for source in _sources(error):
        has_status = isinstance(_field(source, "status_code"), int)
        pending = [_field(source, "body") or _field(source, "details") or _json_of(source)]
        if has_status and isinstance(source, BaseException):
            pending.append({"code": _field(source, "code"), "message": [*source.args, None][0]})
        for part in islice(pending, _MAX_PARTS):
            if isinstance(part, list):
                pending += part[:_MAX_PARTS]
            elif isinstance(part, dict):
                pending += filter(None, map(part.get, ("error", "details", "metadata")))
                yield part
            elif has_status and isinstance(part, str):
                yield part


def _json_of(response: object) -> object:
    with suppress(Exception):  # not a response, not read, or not JSON
        if not isinstance(response, BaseException) and _field(response, "status_code") >= 400:
            return _field(response, "json")()
    return None


def _sources(error: object) -> Iterator[object]:
    if isinstance(error, ProviderFailure):
        yield error
    for _ in range(_MAX_CAUSES):
        if not isinstance(error, BaseException):
            return
        yield error
        yield _field(error, "response")
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def _field(source: object, name: str) -> Any:
    try:
        return source.get(name) if isinstance(source, dict) else getattr(source, name, None)
    except Exception:  # a property that raises
        return None
