"""Any value as text that is the same in every process."""

from collections.abc import Container, Mapping
from operator import itemgetter
from types import ModuleType


class _Mark(str):
    """Punctuation on the work list, told apart from the value's own strings."""

    __slots__ = ()


def render(value: object, ignored: Container[str] = ()) -> str:
    """All of `value`, with mappings and sets in sorted order and the `ignored` keys left out."""
    if type(value) is str:
        return value
    if value is None:
        return ""
    try:
        return _walk(value, ignored)
    except Exception:  # the user's own __iter__ or __hash__
        return type(value).__name__


def _walk(root: object, ignored: Container[str]) -> str:
    # A work list, not recursion, and each container once: depth and cycles cost nothing extra.
    parts: list[str] = []
    visited: dict[int, object] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if type(value) is _Mark:
            parts.append(value)
        elif isinstance(value, str):
            parts += ('"', value, '", ')
        elif isinstance(value, int) and value.bit_length() > 256:
            parts.append(f"{value:x}, ")  # Python refuses to print long integers in decimal
        elif value is None or isinstance(value, int | float):
            parts.append(f"{value}, ")
        elif isinstance(value, bytes | bytearray | memoryview):
            parts.append(bytes(value).decode(errors="surrogateescape"))
        elif id(value) in visited:
            parts.append("..., ")
        else:
            visited[id(value)] = value  # held, so that its id is not reused
            pending += reversed(_contents(value, ignored))
    return "".join(parts)


def _contents(value: object, ignored: Container[str]) -> list[object]:
    if isinstance(value, dict | Mapping):
        contents: list[object] = [_Mark("{")]
        fields = [(render(key), item) for key, item in value.items() if key not in ignored]
        for key, item in sorted(fields, key=itemgetter(0)):
            contents += (_Mark(f'"{key}": '), item)
        return [*contents, _Mark("}\n")]
    if isinstance(value, list | tuple):
        return [_Mark("["), *value, _Mark("]")]
    if isinstance(value, set | frozenset):
        return [sorted(map(render, value))]
    if isinstance(value, ModuleType) or callable(value):
        return [getattr(value, "__name__", None)]  # their attributes lead to the whole program
    try:
        shown = repr(value)
    except Exception:
        shown = "<"
    if not shown.startswith("<"):
        return [_Mark(shown)]
    # Angle brackets mean that the repr is a label or an address, and not the value.
    return [_Mark(f"{type(value).__name__} "), object.__getstate__(value)]
