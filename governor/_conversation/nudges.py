"""Where nudges stand in a history that the caller keeps, and that therefore never holds them.

A nudge that moved or vanished would change the start of later requests, which forfeits the prompt
cache and makes some providers refuse them. So each is tied to the exchange that it followed.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from governor._conversation.history import Exchange, History
from governor._detection.fingerprints import digest

AddNudge = Callable[[list[Any], str], None]
"""Adds a nudge to the end of a list of messages, and alters no message in place."""


class Placed(NamedTuple):
    text: str
    anchor: str
    position: int


@dataclass
class Nudges:
    placed: list[Placed] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        return [nudge.text for nudge in self.placed]

    def insert(
        self, history: History, new: str | None, add: AddNudge, *, is_stored: bool = False
    ) -> list[Any]:
        """A copy of the messages with their earlier nudges in place, and `new` at the end.

        `is_stored` says that the server keeps the conversation, and the nudge with it.
        """
        due = self._earlier(history)
        if new and (place := (len(history.messages), new)) not in due:
            due.append(place)
            if not is_stored:
                *before, last = history.exchanges()
                self.placed.append(Placed(new, _anchor(last), len(before)))
        nudged: list[Any] = []
        start = 0
        for end, text in sorted(dict.fromkeys(due), key=itemgetter(0)):
            nudged += history.messages[start:end]
            add(nudged, text)
            start = end
        return [*nudged, *history.messages[start:]]

    def _earlier(self, history: History) -> list[tuple[int, str]]:
        """Each nudge of this conversation, after the number of messages that precede it."""
        placed = list(self.placed)  # a snapshot, as other threads add to it
        # Trimming a history moves an exchange towards the front, never away from it.
        reach = max((nudge.position + 1 for nudge in placed), default=0)
        exchanges = list(islice(history.exchanges(), reach))
        found = defaultdict[str, list[int]](list)
        for index, exchange in enumerate(exchanges):
            found[_anchor(exchange)].append(index)
        due = []
        for nudge in placed:
            indexes = found[nudge.anchor]
            if count := bisect_right(indexes, nudge.position):
                due.append((exchanges[indexes[count - 1]].end, nudge.text))
        return due


def _anchor(exchange: Exchange) -> str:
    """Leaves out what callers rewrite as a history ages: tool output and cache marks."""
    calls = [(call.id, call.name, call.arguments) for call in exchange.calls]
    ids = [result.id for result in exchange.results]
    return digest(repr((exchange.text, calls, ids, "" if calls else exchange.user_text)))
