"""Where nudges stand in a history that the caller keeps, and that therefore never holds them.

A nudge that moved or vanished would change the start of later requests, which forfeits the prompt
cache and makes some providers refuse them. So each is tied to the exchange that it followed.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from governor_adapters._history import Exchange, History

AddNudge = Callable[[list[Any], str], None]
"""Adds a nudge to the end of a list of messages, and alters no message in place."""


class _Placed(NamedTuple):
    text: str
    anchor: int
    position: int


class Nudges:
    def __init__(self) -> None:
        self._placed: list[_Placed] = []

    def insert(
        self,
        messages: Sequence[Any],
        history: History,
        new: str | None,
        add: AddNudge,
        *,
        is_stored: bool = False,
    ) -> list[Any]:
        """A copy of `messages` with their earlier nudges in place, and `new` at the end.

        `is_stored` says that the server keeps the conversation, and the nudge with it.
        """
        due = self._earlier(history)
        index, last = len(history.exchanges) - 1, history.exchanges[-1]
        if new and new not in due[index]:
            due[index].append(new)
            if not is_stored:
                self._placed.append(_Placed(new, _anchor(last), index))
        nudged: list[Any] = []
        start = 0
        for index, exchange in enumerate(history.exchanges):
            nudged += messages[start : exchange.end]
            start = exchange.end
            for text in due.get(index, ()):
                add(nudged, text)
        return nudged

    def _earlier(self, history: History) -> defaultdict[int, list[str]]:
        due = defaultdict[int, list[str]](list)
        if not self._placed:
            return due
        found = defaultdict[int, list[int]](list)
        for index, exchange in enumerate(history.exchanges):
            found[_anchor(exchange)].append(index)
        for nudge in list(self._placed):
            # Trimming a history moves an exchange towards the front, never away from it.
            indexes = found[nudge.anchor]
            if count := bisect_right(indexes, nudge.position):
                texts = due[indexes[count - 1]]
                if nudge.text not in texts:
                    texts.append(nudge.text)
        return due


def _anchor(exchange: Exchange) -> int:
    """Leaves out what callers rewrite as a history ages: tool output and cache marks."""
    calls = [(call.id, call.name, call.arguments) for call in exchange.calls]
    ids = [result.id for result in exchange.results]
    return hash(repr((exchange.text, calls, ids, "" if calls else exchange.user_text)))
