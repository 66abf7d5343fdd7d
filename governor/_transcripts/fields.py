"""Checked access to the fields of JSON that another program wrote."""

import json
from datetime import UTC, datetime
from typing import Any

from governor._transcripts.recorded import Malformed
from governor._transcripts.source import quote
from governor._values.step import Usage
from governor._wire.fields import each, get, string, text_of
from governor._wire.usage import TOTALS, together, tokens

Record = dict[str, Any]

MAX_DOLLARS = 1e6
_MAX_AMOUNT = 10**15
_SHORT_REQUEST = 100_000
_MOST_REQUESTS = 1000
_ROLES = ("system", "developer", "user", "assistant", "agent", "model", "tool", "function", "exit")


def child(record: Record, key: str) -> Record:
    """The object under `key`; an empty one if there is none."""
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def objects(value: object, what: str) -> list[Record]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(f"{what} must be a list of objects, not {quote(value)}")
    return value


def is_message(record: Record) -> bool:
    has_calls = isinstance(record.get("tool_calls"), list)
    return "role" in record and ("content" in record or has_calls or has_gemini_parts(record))


def has_gemini_parts(record: Record) -> bool:
    """Other programs' messages have `parts` too, but each of those names its `type`."""
    return "parts" in record and not any(get(part, "type") for part in each(record, "parts"))


def role_of(message: Record, key: str = "role") -> str:
    """Who speaks; empty for an item that is no message. Skipping a stranger could lose a turn."""
    role = string(message, key).strip().lower()
    if role and role not in _ROLES:
        raise Malformed(f"{key} {quote(message[key])} is none of {', '.join(_ROLES)}")
    return "assistant" if role in ("agent", "model") else role


def amount(value: object, what: str, most: float = _MAX_AMOUNT) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        given = f"{'the text ' * isinstance(value, str)}{quote(value)}"
        raise Malformed(f"{what} must be a number from 0 to {most:,.0f}, not {given}")
    return value


def dollars(record: Record, key: str) -> float | None:
    return amount(record.get(key), key, MAX_DOLLARS)


def count(record: Record, key: str) -> int:
    return int(amount(record.get(key), key) or 0)


def instant(value: object) -> float | None:
    """Seconds since 1970, from that number or from an ISO timestamp."""
    if not isinstance(value, str):
        return amount(value, "a timestamp")
    try:
        return epoch_seconds(datetime.fromisoformat(value))
    except ValueError:
        raise Malformed(f"{quote(value)} is not an ISO timestamp") from None


def epoch_seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def as_text(value: object) -> str:
    """A free-form value, such as a task or an error."""
    return text_of(value) or (json.dumps(value, ensure_ascii=False) if value else "")


def checked_usage(usage: Record) -> Record:
    """The wire layer passes over a wrong count, which in a file deserves an error."""
    dollars(usage, "cost")
    for key, value in usage.items():
        if key.endswith("_tokens_details"):
            checked_usage(child(usage, key))
        elif key.endswith("_tokens") and key.isidentifier():
            amount(value, key[:60])
    return usage


def usage_in(record: Record, key: str, model: str = "") -> Usage | None:
    """Codex's `total_tokens` is no sum: it jumps to the window's size when the context is full."""
    counts = checked_usage(child(record, key)) | {"total_tokens": None}
    return tokens(counts, Usage(model=model or None))


def add_usage(first: Usage | None, second: Usage, sign: int = 1) -> Usage:
    """`second` plus `first`, or less `first` when `sign` is -1."""
    if first is None:
        return second
    counts = {
        name: min(max(getattr(second, name) + sign * getattr(first, name), 0), _MAX_AMOUNT)
        for name in TOTALS
    }
    return Usage(model=second.model).model_copy(update=counts)


def as_requests(total: Usage | None) -> Usage | None:
    """A sum over requests in equal parts, so that it is not priced as one long request."""
    if total is None or total.input_tokens <= _SHORT_REQUEST:
        return total
    parts = min(-(-total.input_tokens // _SHORT_REQUEST), _MOST_REQUESTS)
    shares = (
        {name: (getattr(total, name) + index) // parts for name in TOTALS} for index in range(parts)
    )
    return together([Usage(model=total.model).model_copy(update=share) for share in shares])
