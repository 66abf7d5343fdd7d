"""Names for a model's reply, by which a later request shows which conversation it continues.

Each is a hash that can be made from the reply, and again from the client's copy of it.
"""

from collections.abc import Sequence

from governor._conversation.history import History, hashed
from governor._detection.fingerprints import digest
from governor._values.step import ToolCall
from governor._wire.values import Reply

_SHORTEST_RANDOM_ID = 16
"""Some servers number their calls, as in `call_0`, or give no id."""


def names_of(reply: Reply, response_id: str, history: History, scope: str) -> list[str]:
    """`response_id` is empty unless the server keeps the reply. `scope` sets callers apart."""
    names = [_name(scope, response_id)] if response_id else []
    if by_id := _by_id(reply.calls):
        names.append(by_id)
    elif reply.calls or reply.text:
        names += _by_content(reply.text, reply.calls, history, scope, len(history.messages))
    return names


def names_in(history: History, previous_id: str, scope: str) -> list[str]:
    """What the reply that a request follows may be called, the surest first."""
    if previous_id:
        return [_name(scope, previous_id)]
    text, calls = history.latest.text, history.latest.calls
    if not (text or calls):
        return []
    # A client may make up ids for calls that had none.
    by_content = _by_content(text, calls, history, scope, history.latest_start)
    return [*filter(None, [_by_id(calls)]), *by_content]


def _by_id(calls: Sequence[ToolCall]) -> str | None:
    first = calls[0].id if calls else None
    return _name(first) if first and len(first) >= _SHORTEST_RANDOM_ID else None


def _by_content(
    text: str, calls: Sequence[ToolCall], history: History, scope: str, place: int
) -> list[str]:
    """With its place in the conversation, and without it for a client that drops old turns."""
    opening = next(history.exchanges()).user_text
    said = [(call.name, call.arguments) for call in hashed(calls)] or "".join(text.split())
    return [_name(scope, opening, said, place), _name(scope, opening, said)]


def _name(*parts: object) -> str:
    text = repr(parts)
    return digest(text) + digest(f"{text}.")  # one digest would collide among millions of replies
