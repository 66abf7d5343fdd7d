"""Small copies of arbitrary values, so that what a run keeps stays bounded."""

from collections.abc import Mapping
from itertools import islice

MAX_CHARACTERS = 4000
_MAX_DEPTH = 8
_ITEM_WEIGHT = 16


def clip_text(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Keep the start and the end of `text`, where commands and errors say the most."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}[... {len(text) - 2 * half} characters cut ...]{text[-half:]}"


def describe(error: BaseException | str) -> str:
    """An error as bounded text, such as `ValueError: no such file`."""
    if isinstance(error, str):
        return clip_text(error)
    if isinstance(error, BaseExceptionGroup):  # its own text is the same whatever went wrong
        return clip_text("; ".join(dict.fromkeys(map(describe, error.exceptions[:_MAX_DEPTH]))))
    try:
        message = clip_text(str(error))
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def clip(value: object, limit: int = MAX_CHARACTERS) -> object:
    """A JSON-shaped copy of about `limit` characters at most, sharing nothing mutable."""
    if type(value) is str:
        return value if len(value) <= limit else clip_text(value, limit)
    if type(value) is dict and _is_small_and_flat(value, limit):
        return value.copy()
    return None if value is None else _Clipper(limit).copy(value, _MAX_DEPTH)


def _is_small_and_flat(arguments: dict[object, object], room: int) -> bool:
    """Most tool arguments are, and need no walk."""
    for key, item in arguments.items():
        if type(key) is not str or type(item) is not str:
            return False
        room -= len(key) + len(item) + _ITEM_WEIGHT
        if room < 0:
            return False
    return True


class _Clipper:
    def __init__(self, room: int) -> None:
        self.room = room

    def copy(self, value: object, depth: int) -> object:
        self.room -= _ITEM_WEIGHT
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, float):
            return value
        if isinstance(value, int):
            return value if value.bit_length() <= 256 else "<a very large integer>"
        try:
            return self._compound(value, depth)
        except Exception:  # the user's own __repr__ or __iter__
            return f"<{type(value).__name__}>"

    def _compound(self, value: object, depth: int) -> object:
        if isinstance(value, bytes | bytearray):
            return self._text(repr(value[:MAX_CHARACTERS]))
        if not isinstance(value, dict | list | tuple | set | frozenset | Mapping):
            return self._text(repr(value))
        if depth == 0 or self.room <= 0:
            return "..."
        most = self.room // _ITEM_WEIGHT + 1
        if isinstance(value, Mapping):
            return {
                str(self.copy(key, 0)): self.copy(item, depth - 1)
                for key, item in islice(value.items(), most)
                if self.room > -MAX_CHARACTERS // 4  # short fields after a long one still show
            }
        return [self.copy(item, depth - 1) for item in islice(value, most) if self.room > 0]

    def _text(self, text: str) -> str:
        kept = clip_text(text, max(self.room, 80))
        self.room -= len(kept)
        return kept
