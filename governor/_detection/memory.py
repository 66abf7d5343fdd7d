"""Which hashes a run has met lately, and at which steps."""

from array import array
from dataclasses import dataclass
from typing import Any
from zlib import crc32

_STEPS_KEPT = 8
_BRIEFLY = 30  # steps
_SWEEP_EVERY = 16  # steps
_LINES_AT_EACH_END = 20
_CHARACTERS_AT_EACH_END = 2000
_LINES_KEPT = 300
_LINE_WIDTH = 9  # eight hex digits and a space


@dataclass(slots=True)
class Sighting:
    """A hash, how often it has been met, and the first and the latest steps that met it."""

    signature: str
    times: int
    steps: list[int]

    @property
    def previous(self) -> int:
        """The step that met it before this one, or 0."""
        return self.steps[-2] if self.times > 1 else 0


class Memory:
    """One step's view of the tables in a run's state. An entry is `[times, *steps]`."""

    def __init__(self, state: dict[str, Any], now: int, window: int) -> None:
        self._state, self._now, self._window = state, now, window
        self._briefly = min(window, _BRIEFLY)
        if "swept" not in state:
            state.update(swept=now, met={}, glimpsed={}, lines="")
        elif now - state["swept"] >= _SWEEP_EVERY:
            self._sweep()

    def meet(self, signature: str) -> Sighting:
        """Note a call with its result. These last the whole window, for the sake of long cycles."""
        return self._note(self._state["met"], signature, self._window)

    def glimpse(self, signature: str) -> Sighting:
        """Note a call, a result or a failure alone. These matter only while they are recent."""
        return self._note(self._state["glimpsed"], signature, self._briefly)

    def adds_lines(self, text: str) -> bool:
        """Note the first and last lines of `text`, and say whether any was not met lately."""
        most, reach = _LINES_AT_EACH_END, _CHARACTERS_AT_EACH_END
        lines = text[:reach].encode(errors="surrogatepass").split(b"\n", most)
        if len(lines) > most or len(text) > reach:
            ending = text[-reach:].encode(errors="surrogatepass")
            lines[most:] = ending.rsplit(b"\n", most)[-most:]
        # One string of hex is quicker to search, and smaller to save, than a list.
        hashes = array("I", set(map(crc32, map(bytes.strip, lines)))).tobytes().hex(" ", 4)
        known = self._state["lines"]
        if all(map(known.__contains__, hashes.split())):
            return False
        self._state["lines"] = f"{known} {hashes}"[-_LINE_WIDTH * _LINES_KEPT :]
        return True

    def _note(self, entries: dict[str, list[int]], signature: str, span: int) -> Sighting:
        now, entry = self._now, entries.get(signature)
        if entry is None or now - entry[-1] > span:
            entries[signature] = [1, now]
            return Sighting(signature, 1, [now])
        if entry[-1] != now:  # a batch is one attempt
            entry[0] += 1
            entry.append(now)
            del entry[2 : 1 - _STEPS_KEPT]
        return Sighting(signature, entry[0], entry[1:])

    def _sweep(self) -> None:
        state = self._state
        state["swept"] = self._now
        for table, span in ("met", self._window), ("glimpsed", self._briefly):
            oldest = self._now - span
            state[table] = {key: met for key, met in state[table].items() if met[-1] >= oldest}
