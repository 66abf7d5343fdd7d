"""Find our columns among a file's names, however they are spelt."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from governor._transcripts.recorded import COLUMNS, Malformed
from governor._transcripts.source import quote

MEASURES = ("cost", "score", "kept", "error")

_SYNONYMS = {
    "cost": ("costusd",),
    "session_id": ("session", "runid"),
    "time": ("timestamp", "datetime", "ts"),
    "elapsed": ("elapseds", "elapsedseconds", "at"),
}
_PUNCTUATION = re.compile(r"[\W_]+")


class Columns:
    def __init__(self, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        taken = {_plain(name) for name in renamed.values()}
        self._spellings = {
            column: [_plain(renamed[column])]
            if column in renamed
            else [
                name for name in (_plain(column), *_SYNONYMS.get(column, ())) if name not in taken
            ]
            for column in COLUMNS
        }
        self._locate = lru_cache(maxsize=16)(self._search)

    def locate(self, names: Iterable[str]) -> dict[str, list[int]]:
        """The positions in `names` of each of our columns; several if the name is repeated."""
        return self._locate(tuple(names))

    def has_measure(self, found: Iterable[str]) -> bool:
        return any(column in MEASURES for column in found)

    def only_positions(self, found: dict[str, list[int]]) -> dict[str, int]:
        for column, positions in found.items():
            if len(positions) > 1:
                raise Malformed(f"{len(positions)} columns are named {self._name(column)}")
        return {column: positions[0] for column, positions in found.items()}

    def require_renamed(self, found: Iterable[str]) -> None:
        for column in sorted(self._renamed.keys() - found):
            raise Malformed(f"no column is named {self._name(column)}, given for {column}")

    @property
    def none_found(self) -> str:
        wanted = ", ".join(map(self._name, MEASURES))
        return f"it has none of the columns {wanted}; give the names that the file uses"

    def _name(self, column: str) -> str:
        return quote(self._renamed.get(column, column))

    def _search(self, names: tuple[str, ...]) -> dict[str, list[int]]:
        plain = [_plain(name) for name in names]
        found = {}
        for column, spellings in self._spellings.items():
            if spelling := next((name for name in spellings if name in plain), None):
                found[column] = [index for index, name in enumerate(plain) if name == spelling]
        return found


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold() or name.strip()
