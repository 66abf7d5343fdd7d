"""What an exception from a model provider says about trying again.

SDKs share no base class, so this reads the attributes that they have in common.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

_MAX_CAUSES = 5


def http_status(error: object) -> int | None:
    for source in _sources(error):
        for name in ("status_code", "status", "code"):
            status = _attribute(source, name)
            if isinstance(status, int) and 400 <= status <= 599:
                return int(status)
    return None


def is_free(error: object) -> bool:
    """A request that the provider refused is not billed."""
    return 400 <= (http_status(error) or 0) <= 499


def is_wait(error: object) -> bool:
    return http_status(error) in (429, 503, 529) and not missing(error)


def missing(error: object) -> str | None:
    """What a person has to supply before a retry can work."""
    status = http_status(error)
    if status == 401:
        return "valid credentials"
    # OpenAI reports an empty account as a 429.
    out_of_quota = any(_attribute(s, "code") == "insufficient_quota" for s in _sources(error))
    return "credit or quota" if status == 402 or (status == 429 and out_of_quota) else None


def retry_after(error: object) -> float | None:
    """The `Retry-After` header in seconds, whether it gave a number or a date."""
    from email.utils import parsedate_to_datetime

    for source in _sources(error):
        lookup = _attribute(_attribute(source, "headers"), "get")
        header = (lookup("retry-after") or lookup("Retry-After")) if callable(lookup) else None
        if header is None:
            continue
        with suppress(TypeError, ValueError):
            return max(float(header), 0) if math.isfinite(float(header)) else None
        with suppress(TypeError, ValueError):
            return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None


def _sources(error: object) -> Iterator[object]:
    for _ in range(_MAX_CAUSES):
        if not isinstance(error, BaseException):
            return
        yield error
        yield _attribute(error, "response")
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def _attribute(source: object, name: str) -> object:
    try:
        return getattr(source, name, None)
    except Exception:  # a property that raises
        return None
