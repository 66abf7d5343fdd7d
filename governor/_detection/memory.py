"""Which hashes a run has met lately, and at which steps."""

from typing import Any, NamedTuple
from zlib import crc32

_STEPS_KEPT = 8
_BRIEFLY = 30
_SWEEP_EVERY = 16
_LINES_KEPT = 300
_LINES_READ = 20
_EDGE = 4000


class Sighting(NamedTuple):
    """A hash, how often it has been met, and the first and the latest steps that met it."""

    signature: str
    times: int
    steps: list[int]

    @property
    def previous(self) -> int:
        """The step that met it before this one, or 0."""
        return self.steps[-2] if self.times > 1 else 0


class Memory:
    """One step's view of the tables in a run's state."""

    def __init__(self, state: dict[str, Any], now: int, window: int) -> None:
        self._state, self._now, self._window = state, now, window
        if now - state.setdefault("swept", now) >= _SWEEP_EVERY:
            self._sweep()

    def meet(self, signature: str) -> Sighting:
        """Note a call with its result. These last the whole window, for the sake of long cycles."""
        return self._note("met", signature, self._window)

    def glimpse(self, signature: str) -> Sighting:
        """Note a call, a result or a failure alone. These matter only while they are recent."""
        return self._note("glimpsed", signature, min(self._window, _BRIEFLY))

    def adds_lines(self, text: str) -> bool:
        """Note the first and last lines of `text`, and say whether any was not met lately."""
        head, tail = text[:_EDGE], text[-_EDGE:]
        lines = _encoded(head).split(b"\n", _LINES_READ)[:_LINES_READ]
        if len(lines) == _LINES_READ or len(text) > _EDGE:
            lines += _encoded(tail).rsplit(b"\n", _LINES_READ)[-_LINES_READ:]
        known = self._state.setdefault("lines", [])
        fresh = set(map(crc32, map(bytes.strip, lines))).difference(known)
        known += sorted(fresh)
        del known[:-_LINES_KEPT]
        return bool(fresh)

    def _note(self, table: str, signature: str, span: int) -> Sighting:
        entries = self._state.setdefault(table, {})
        entry = entries.get(signature)
        if entry is None or self._now - entry[-1] > span:
            entry = entries[signature] = [1, self._now]
        elif entry[-1] != self._now:  # a batch is one attempt
            entry[0] += 1
            entry.append(self._now)
            del entry[2 : 1 - _STEPS_KEPT]
        return Sighting(signature, entry[0], entry[1:])

    def _sweep(self) -> None:
        self._state["swept"] = self._now
        for table, span in ("met", self._window), ("glimpsed", min(self._window, _BRIEFLY)):
            entries = self._state.get(table, {}).items()
            oldest = self._now - span
            self._state[table] = {key: entry for key, entry in entries if entry[-1] >= oldest}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
