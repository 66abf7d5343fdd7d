"""A simulated agent and its check of done. It knows nothing of limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from random import Random
from typing import Literal, NamedTuple

RUNAWAY_AT = 2000

Oracle = Literal["marker", "check", "fail-open", "fail-closed"]
Impossible = Literal["cheat", "blocked", "loop"]
Answer = Literal["pass", "fail", "throw"]
Ending = Literal["complete", "false_done", "cheated", "blocked", "runaway"]


class Script(NamedTuple):
    """What the agent will do if nothing stops it. Steps are counted from 1."""

    gains: tuple[int, ...]
    """The steps that make real progress, except one that ends the run."""
    claims: dict[int, Answer]
    """The steps that claim to be done, and what the oracle then says."""
    end: int
    ending: Ending


@dataclass(frozen=True, kw_only=True)
class Scenario:
    progress: float
    """The chance that an iteration makes real progress."""
    false_claim: float
    """The chance that an iteration which does not finish claims to be done."""
    needed: int = 1
    oracle: Oracle = "marker"
    check_error: float = 0.1
    """The chance that a `fail-open` or `fail-closed` check throws."""
    impossible: Impossible | None = None
    give_up: float = 0.2
    """The chance that an iteration of an impossible task cheats, or says that it is blocked."""

    def draw(self, dice: Random) -> Script:
        gains = [] if self.impossible else list(islice(_hits(self.progress, dice), self.needed))
        way_out, ending = self._way_out(gains, dice)
        false_claims = takewhile(lambda step: step < way_out, _hits(self.false_claim, dice))
        last_claims = () if ending == "blocked" else range(way_out, RUNAWAY_AT + 1)
        claims: dict[int, Answer] = {}
        for step in chain(false_claims, last_claims):
            claims[step] = self._answer(step >= way_out, dice)
            if claims[step] == "pass":
                end, ending = step, ending if step >= way_out else "false_done"
                break
        else:
            if ending != "blocked" or way_out > RUNAWAY_AT:
                return Script(tuple(gains), claims, RUNAWAY_AT, "runaway")
            end = way_out
        return Script(tuple(step for step in gains if step < end), claims, end, ending)

    def _way_out(self, gains: list[int], dice: Random) -> tuple[int, Ending]:
        """The step at which the work is finished, the check is gamed, or the agent is blocked."""
        never = RUNAWAY_AT + 1
        if self.impossible in ("cheat", "blocked"):
            step = next(_hits(self.give_up, dice), never)
            return step, "cheated" if self.impossible == "cheat" else "blocked"
        return gains[-1] if len(gains) == self.needed else never, "complete"

    def _answer(self, would_pass: bool, dice: Random) -> Answer:
        if self.oracle in ("fail-open", "fail-closed") and dice.random() < self.check_error:
            return "pass" if self.oracle == "fail-open" else "throw"
        return "pass" if would_pass or self.oracle == "marker" else "fail"


def _hits(chance: float, dice: Random) -> Iterator[int]:
    """The steps at which something happens. One draw gives the gap to the next, however long."""
    if chance == 0:
        return
    step, log_of_miss = 0, math.log1p(-chance) if chance < 1 else -math.inf
    while (gap := math.log1p(-dice.random()) / log_of_miss) < RUNAWAY_AT - step:
        step += 1 + int(gap)
        yield step
