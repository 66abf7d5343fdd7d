"""Asking the classifier about a suspicion: seldom, within the budget, and never to a run's harm."""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import anyio

from governor._detection.fingerprints import digest, step_fingerprint
from governor._escalation.classifier import (
    Classification,
    Classifier,
    ClassifierError,
    thresholds_of,
)
from governor._money.spending import Reservation, Spending
from governor._runtime.events import Events
from governor._runtime.waiting import Interrupted, Work
from governor._values.errors import StoreError
from governor._values.money import exact
from governor._values.step import Step
from governor._values.verdict import Verdict

_TIMEOUT_SECONDS = 60
_ASKS_PER_EVIDENCE = 2
_FIRST_CALL_RESERVE = exact(0.001)


@dataclass
class Escalations:
    """What the classifier has been asked in this run. Evidence is known by its hash."""

    calls: int = 0
    times_sent: dict[str, int] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)
    largest_cost: int = 0
    has_given_up: bool = False


class Occasion(NamedTuple):
    """The step that raised the suspicion, and the means to ask about it."""

    step: Step
    number: int
    transcript: Callable[[], str]
    reserve: Callable[[Reservation, int], Awaitable[bool]]
    wait_for: Callable[[Work[Classification]], Awaitable[Classification]]


@dataclass
class Escalator:
    classifier: Classifier | None
    most_calls: int
    spending: Spending
    events: Events
    asked: Escalations = field(default_factory=Escalations)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def resume(self, asked: Escalations) -> None:
        self.asked = asked

    async def resolve(
        self, suspicions: list[Verdict], occasion: Occasion
    ) -> tuple[Verdict | None, list[Verdict]]:
        """The classifier's halt, if any, and the suspicions that it has cleared, now or before."""
        asked, classifier = self.asked, self.classifier
        assert classifier is not None
        keyed = [(_key(suspicion, occasion.step), suspicion) for suspicion in suspicions]
        fresh = {
            key: s
            for key, s in keyed
            if key not in asked.cleared and asked.times_sent.get(key, 0) < _ASKS_PER_EVIDENCE
        }
        halt = None
        if fresh and not asked.has_given_up and asked.calls < self.most_calls:
            suspicion = next(iter(fresh.values()))
            was_asked, answer = await self._ask_within_budget(classifier, suspicion, occasion)
            action = answer and thresholds_of(classifier).action(answer)
            for key in fresh if was_asked else ():
                sent = asked.times_sent.get(key, 0) + 1
                asked.times_sent[key] = sent if answer else _ASKS_PER_EVIDENCE
                if action == "continue":
                    asked.cleared.append(key)
            if answer and action == "halt":
                reason = (
                    f"{suspicion.reason}, and the classifier puts looping at {answer.looping:.0%}"
                )
                evidence = {**suspicion.evidence, **_probabilities(answer)}
                halt = Verdict("halt", "classifier", reason, evidence=evidence)
        return halt, [suspicion for key, suspicion in keyed if key in asked.cleared]

    async def _ask_within_budget(
        self, classifier: Classifier, suspicion: Verdict, occasion: Occasion
    ) -> tuple[bool, Classification | None]:
        asked, reservation = self.asked, self.spending.new_reservation()
        cost, is_estimated = 0, False
        try:
            if not await occasion.reserve(reservation, asked.largest_cost or _FIRST_CALL_RESERVE):
                return False, None
            with self._lock:
                if asked.calls >= self.most_calls:
                    return False, None
                asked.calls += 1
            # Until it answers, assume that it is billed like the dearest call so far.
            cost, is_estimated = asked.largest_cost, True
            if answer := await self._ask(classifier, suspicion, occasion):
                cost, is_estimated = exact(answer.cost), answer.cost_estimated
                asked.largest_cost = max(asked.largest_cost, cost)
            return True, answer
        except StoreError:
            return False, None
        finally:
            reservation.cost.add_exactly(cost, is_estimated=is_estimated)
            self.spending.release(reservation)

    async def _ask(
        self, classifier: Classifier, suspicion: Verdict, occasion: Occasion
    ) -> Classification | None:
        transcript = occasion.transcript()

        async def classify() -> Classification:
            with anyio.fail_after(_TIMEOUT_SECONDS):
                answer = await classifier.classify(transcript)
            if not isinstance(answer, Classification):
                raise ClassifierError(
                    f"classify() gave a {type(answer).__name__}, not a Classification"
                )
            return answer

        log = partial(
            self.events.emit,
            "escalation",
            iteration=occasion.number,
            condition=suspicion.condition,
            reason=suspicion.reason,
        )
        try:
            answer = await occasion.wait_for(classify)
        except BaseException as error:
            is_ours = isinstance(error, ClassifierError)  # another's message may quote the steps
            is_permanent = isinstance(error, ClassifierError) and error.permanent
            self.asked.has_given_up |= is_permanent
            problem = str(error) if is_ours else type(error).__name__
            log("error" if is_permanent else "warning", action=None, cost=None, error=problem)
            if isinstance(error, Interrupted) or not isinstance(error, Exception):
                raise
            return None
        usage = answer.usage and answer.usage.model_dump(include={"input_tokens", "output_tokens"})
        log(
            action=thresholds_of(classifier).action(answer),
            **_probabilities(answer),
            cost=answer.cost,
            estimated=answer.cost_estimated,
            usage=usage,
            id=answer.id,
            model=answer.model,
        )
        return answer


def _key(suspicion: Verdict, step: Step) -> str:
    """`Verdict.suspect` promises that equal signatures count as the same evidence."""
    evidence = suspicion.evidence.get("signature") or (suspicion.reason, step_fingerprint(step))
    return digest(ascii((suspicion.condition, evidence)))


def _probabilities(answer: Classification) -> dict[str, float]:
    names = ("progressing", "stuck", "looping", "repeating", "completion")
    return {name: getattr(answer, name) for name in names}
