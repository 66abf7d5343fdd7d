"""What each failure of a Decisions server means, and how often it is worth another try.

A server's own message is never repeated, not even in part: it may quote the transcript or the key.
"""

from dataclasses import dataclass

from governor._escalation.classifier import ClassifierError

MAX_RETRIES = 2
_TIMEOUTS = (408, 504, 524)
_MEANINGS = {
    400: "the request is malformed or too long",
    401: "the API key is missing, wrong or revoked",
    402: "the credits or the key's limit are spent, or the key is wrong",
    403: "a permission, guardrail or moderation rule refused the request",
    404: "the model or the URL is unknown",
    413: "the request is too large",
    422: "the provider refused the content",
    429: "a rate limit was reached",
    500: "the server had an internal fault",
    502: "the provider is down or replied badly",
    503: "no provider is available",
    529: "the provider is overloaded",
    **dict.fromkeys(_TIMEOUTS, "the request timed out"),
}


@dataclass(frozen=True)
class Failure:
    """One attempt that brought no answer."""

    error: ClassifierError
    retries: int = 0
    retry_after: float | None = None


def failure_in(status: int, body: object, retry_after: str | None) -> Failure | None:
    """The failure that a reply reports, if any. `body` is its JSON, or None."""
    if status == 200:
        if _field(body, "error") is None:
            return None
        # The provider failed after the headers had gone out.
        code = _field(body, "error", "code")
        status = code if isinstance(code, int) and 400 <= code <= 599 else 502
    wait = _seconds(retry_after)
    meaning = _MEANINGS.get(status, "the server gave no answer")
    permanent = status in (401, 402)
    limit = _field(body, "error", "metadata", "limit_source")
    if status == 402 and limit == "openrouter_in_flight_budget":
        meaning, permanent = "the budget for requests in flight is full", False
        retries = 0 if wait is None else MAX_RETRIES
    elif status in _TIMEOUTS:
        retries = 1
    else:
        retries = MAX_RETRIES if status == 429 or status >= 500 else 0
    message = f"the classifier failed with HTTP {status}: {meaning}"
    return Failure(ClassifierError(message, status=status, permanent=permanent), retries, wait)


def _field(body: object, *path: str) -> object:
    for name in path:
        body = body.get(name) if isinstance(body, dict) else None
    return body


def _seconds(retry_after: str | None) -> float | None:
    try:
        seconds = float(retry_after or "")
    except ValueError:
        return None
    return seconds if seconds >= 0 else None
