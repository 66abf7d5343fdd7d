"""Which hashes a run has met lately, and at which steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from governor._detection import envelope
from governor._detection.drift import Drift
from governor._detection.novelty import Novelty, novelty_of

_STEPS_KEPT = 8
_BRIEFLY = 30  # steps
_SWEEP_EVERY = 16  # steps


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
            state.update(swept=now, met={}, glimpsed={})
        elif now - state["swept"] >= _SWEEP_EVERY:
            self._sweep()

    def meet(self, signature: str) -> Sighting:
        """Note a call with its result. These last the whole window, for the sake of long cycles."""
        return self._note(self._state["met"], signature, self._window)

    def glimpse(self, signature: str) -> Sighting:
        """Note a call, a result or a failure alone. These matter only while they are recent."""
        return self._note(self._state["glimpsed"], signature, self._briefly)

    def novelty(self, call: str, result: str) -> Novelty:
        return novelty_of(call, result, self._state)

    def unwrapped(self, result: str, tool: str, call: str) -> str:
        return envelope.unwrapped(result, tool, call, self._state)

    def note_attempt(self) -> None:
        self._state["tried"] = self._now

    def tried_since(self, step: int) -> bool:
        """Whether the run has made a call for the first time since that step."""
        tried: int = self._state.get("tried", 0)
        return tried > step

    @property
    def drift(self) -> Drift:
        return Drift(self._state, self._now)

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
        state.pop("lines", None)  # version 0.1.0 saved these in place of phrases
        for table, span in ("met", self._window), ("glimpsed", self._briefly):
            oldest = self._now - span
            state[table] = {key: met for key, met in state[table].items() if met[-1] >= oldest}


def memory_of_only(
    state: dict[str, Any], calls: Iterable[str], outcomes: Iterable[str]
) -> dict[str, Any]:
    """The tables of a run that had met nothing but these hashes."""
    met, glimpsed = state["met"], state["glimpsed"]
    return {
        "swept": state["swept"],
        "met": {each: met[each] for each in outcomes if each in met},
        "glimpsed": {each: glimpsed[each] for each in calls if each in glimpsed},
    }
