"""Checked access to the fields of JSON that another program wrote."""

import json
from datetime import UTC, datetime
from typing import Any

from governor._transcripts.recorded import Malformed
from governor._transcripts.source import quote
from governor._values.step import Usage

Record = dict[str, Any]

MAX_DOLLARS = 1e6
_MAX_AMOUNT = 10**15
_ROLES = ("system", "developer", "user", "assistant", "agent", "tool", "function", "exit")


def child(record: Record, key: str) -> Record:
    """The object under `key`; an empty one if there is none."""
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def string(record: Record, key: str) -> str:
    """The text under `key`, such as a type or an id; empty if there is none."""
    value = record.get(key)
    return str(value) if isinstance(value, str | int) else ""


def objects(value: object, what: str) -> list[Record]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(f"{what} must be a list of objects, not {quote(value)}")
    return value


def is_message(record: Record) -> bool:
    return "role" in record and ("content" in record or isinstance(record.get("tool_calls"), list))


def role_of(message: Record, key: str = "role") -> str:
    """Who speaks; empty for an item that is no message. Skipping a stranger could lose a turn."""
    role = string(message, key).strip().lower()
    if role and role not in _ROLES:
        raise Malformed(f"{key} {quote(message[key])} is none of {', '.join(_ROLES)}")
    return "assistant" if role == "agent" else role


def amount(value: object, what: str, most: float = _MAX_AMOUNT) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise Malformed(f"{what} must be a number from 0 to {most:,.0f}, not {quote(value)}")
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


def text_of(content: object) -> str:
    """The words in a message's content, which is text or a list of blocks."""
    if isinstance(content, list):
        parts = (string(part, "text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str) and part)
    if content is None:
        return ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def result_of(content: object) -> object:
    """A tool's result as text, unless that would hide a part, such as a changing screenshot."""
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        return text_of(content)
    return content


def usage_of(usage: Record, model: str = "") -> Usage | None:
    """Token counts under the names that Anthropic, OpenAI, Codex or ATIF give them."""
    if not usage.keys() & {"input_tokens", "prompt_tokens", "output_tokens", "completion_tokens"}:
        return None
    details = child(usage, "prompt_tokens_details") or child(usage, "input_tokens_details") or usage
    # Only Anthropic leaves cached tokens out of `input_tokens`.
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Usage(
        model=model or None,
        input_tokens=count(usage, "prompt_tokens") or count(usage, "input_tokens") + read + written,
        output_tokens=count(usage, "completion_tokens") or count(usage, "output_tokens"),
        cache_read_tokens=read
        or count(details, "cached_tokens")
        or count(usage, "cached_input_tokens"),
        cache_write_tokens=written
        or count(details, "cache_write_tokens")
        or count(usage, "cache_write_input_tokens"),
    )


def add_usage(first: Usage | None, second: Usage, sign: int = 1) -> Usage:
    """`second` plus `first`, or less `first` when `sign` is -1."""
    if first is None:
        return second
    counts = {
        name: min(max(tokens + sign * getattr(first, name), 0), _MAX_AMOUNT)
        for name, tokens in second
        if name != "model"
    }
    return Usage(model=second.model, **counts)
