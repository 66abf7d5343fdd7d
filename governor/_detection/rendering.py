"""Any value as text that is the same in every process."""

import pickle
from collections.abc import Container, Mapping
from hashlib import sha256
from itertools import islice
from operator import itemgetter
from types import ModuleType

_MOST_ITEMS = 200
_ITEMS_AT_EACH_END = 10
_MOST_PARTS = 3000  # about 200 short rows
_PLAIN = (list, tuple, dict)


class Outline(str):
    """A value's text, less the middle of each long list or dict, and all past the first rows."""

    left_out: list[object]

    def completed(self) -> str:
        """The outline and a hash of what it leaves out, which takes a pass over all of that."""
        try:
            # The quickest pass that survives cycles and shared parts. Nothing ever loads it.
            middles = pickle.dumps(self.left_out, protocol=5)
        except Exception:
            middles = render(self.left_out).encode(errors="surrogatepass")
        return f"{self}{sha256(middles).hexdigest()}"


class _Mark(str):
    """Punctuation on the work list, told apart from the value's own strings."""

    __slots__ = ()


def render(value: object, ignored: Container[str] = ()) -> str:
    """All of `value`, with mappings and sets in sorted order and the `ignored` keys left out."""
    return value if type(value) is str else _text(value, ignored, None)


def outline(value: object) -> str:
    """What `render` gives, or an `Outline` if `value` holds very many items."""
    if type(value) is str:
        return value
    left_out: list[object] = []
    text = _text(value, (), left_out)
    if left_out:
        text = Outline(text)
        text.left_out = left_out
    return text


def _text(value: object, ignored: Container[str], left_out: list[object] | None) -> str:
    try:
        return "" if value is None else _walk(value, ignored, left_out)
    except Exception:  # the user's own __iter__ or __hash__
        return type(value).__name__


def _walk(root: object, ignored: Container[str], left_out: list[object] | None) -> str:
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
        elif left_out is not None and len(parts) > _MOST_PARTS and type(value) in _PLAIN:
            left_out.append(value)
        else:
            visited[id(value)] = value  # held, so that its id is not reused
            if left_out is not None:
                value = _shortened(value, left_out)
            pending += reversed(_contents(value, ignored))
    return "".join(parts)


def _shortened(value: object, left_out: list[object]) -> object:
    if not isinstance(value, _PLAIN) or len(value) <= _MOST_ITEMS:
        return value
    left_out.append(value)
    kept, size = _ITEMS_AT_EACH_END, _Mark(f"({len(value)} items) ")
    if isinstance(value, dict):
        items = value.items()
        return [dict(islice(items, kept)), size, dict(islice(reversed(items), kept))]
    return [*value[:kept], size, *value[-kept:]]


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
