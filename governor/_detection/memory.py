"""Which hashes a run has met lately, and at which steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_STEPS_KEPT = 8
_BRIEFLY = 30  # steps
_SWEEP_EVERY = 32  # steps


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
        self.state, self.now, self._window = state, now, window
        self._briefly = window if window < _BRIEFLY else _BRIEFLY
        if "swept" not in state:
            state.update(swept=now, met={}, glimpsed={})
        elif now - state["swept"] >= _SWEEP_EVERY:
            self._sweep()

    def meet(self, signature: str) -> Sighting:
        """Note a call with its result. These last the whole window, for the sake of long cycles."""
        return _note(self.state["met"], signature, self.now, self._window)

    def glimpse(self, signature: str) -> Sighting:
        """Note a call, a result or a failure alone. These matter only while they are recent."""
        return _note(self.state["glimpsed"], signature, self.now, self._briefly)

    def note_attempt(self) -> None:
        self.state["tried"] = self.now

    def tried_since(self, step: int) -> bool:
        """Whether the run has made a call for the first time since that step."""
        tried: int = self.state.get("tried", 0)
        return tried > step

    def _sweep(self) -> None:
        state = self.state
        state["swept"] = self.now
        state.pop("lines", None)  # version 0.1.0 saved these in place of phrases
        for table, span in ("met", self._window), ("glimpsed", self._briefly):
            oldest = self.now - span
            state[table] = {key: met for key, met in state[table].items() if met[-1] >= oldest}


def _note(entries: dict[str, list[int]], signature: str, now: int, span: int) -> Sighting:
    entry = entries.get(signature)
    if entry is None or now - entry[-1] > span:
        entries[signature] = [1, now]
        return Sighting(signature, 1, [now])
    if entry[-1] != now:  # a batch is one attempt
        entry[0] += 1
        entry.append(now)
        del entry[2 : 1 - _STEPS_KEPT]
    return Sighting(signature, entry[0], entry[1:])


def memory_of_only(
    state: dict[str, Any], calls: Iterable[str], outcomes: Iterable[str]
) -> dict[str, Any]:
    """The tables of a run that had met no calls but these."""
    met, glimpsed, drift = state["met"], state["glimpsed"], state.get("drift", {})
    return {
        "swept": state["swept"],
        "recent_phrases": state.get("recent_phrases", {}),
        "met": {each: met[each] for each in outcomes if each in met},
        "glimpsed": {each: glimpsed[each] for each in calls if each in glimpsed},
        "drift": {each: drift[each] for each in calls if each in drift},
    }
