"""Asking the classifier about a suspicion: seldom, within the budget, and never to a run's harm."""

from functools import partial

import anyio

from governor._detection.fingerprints import digest, step_fingerprint
from governor._escalation.classifier import (
    Classification,
    Classifier,
    ClassifierError,
    thresholds_of,
)
from governor._escalation.transcript import render
from governor._runtime.admitting import lineage
from governor._runtime.bill import Basis, Bill
from governor._runtime.core import Core
from governor._runtime.interrupting import Interrupted, wait_for
from governor._runtime.waiting import Waiting, caller
from governor._values.errors import StoreError
from governor._values.money import NOTHING, USD, Amount, exact
from governor._values.step import Step
from governor._values.verdict import Verdict

_TIMEOUT_SECONDS = 60
_ASKS_PER_EVIDENCE = 2
_FIRST_CALL_RESERVE = exact(0.001)


async def escalate(
    core: Core, waiting: Waiting, step: Step, suspicions: list[Verdict]
) -> tuple[Verdict | None, list[Verdict]]:
    """The classifier's halt, if any, and the suspicions that it has cleared, now or before."""
    record, classifier = core.state.escalations, core.policy.classifier
    assert classifier is not None
    keyed = [(_key(suspicion, step), suspicion) for suspicion in suspicions]
    fresh = {
        key: s
        for key, s in keyed
        if key not in record.cleared and record.times_sent.get(key, 0) < _ASKS_PER_EVIDENCE
    }
    halt = None
    if fresh and not record.has_given_up:
        suspicion = next(iter(fresh.values()))
        was_asked, answer = await _ask_within_budget(core, waiting, classifier, suspicion)
        action = answer and thresholds_of(classifier).action(answer)
        with core.state.lock:
            for key in fresh if was_asked else ():
                sent = record.times_sent.get(key, 0) + 1
                record.times_sent[key] = sent if answer else _ASKS_PER_EVIDENCE
                if action == "continue":
                    record.cleared.append(key)
        if answer and action == "halt":
            reason = f"{suspicion.reason}, and the classifier puts looping at {answer.looping:.0%}"
            evidence = {**suspicion.evidence, **_probabilities(answer)}
            halt = Verdict("halt", "classifier", reason, evidence=evidence)
    return halt, [suspicion for key, suspicion in keyed if key in record.cleared]


def _key(suspicion: Verdict, step: Step) -> str:
    evidence = suspicion.evidence.get("signature") or (suspicion.reason, step_fingerprint(step))
    return digest(ascii((suspicion.condition, evidence)))


async def _ask_within_budget(
    core: Core, waiting: Waiting, classifier: Classifier, suspicion: Verdict
) -> tuple[bool, Classification | None]:
    state, wallet, record = core.state, core.wallet, core.state.escalations
    if record.calls >= core.policy.max_escalations or core.interruption():
        return False, None
    largest = record.largest_cost
    ticket, bill, due, answer = core.ticket(), Bill(), NOTHING, None
    size = (largest or _FIRST_CALL_RESERVE if wallet.is_limited(USD) else 0, 0)
    reserve = partial(wallet.reserve, ticket, bill, size, lineage(core, caller()), is_step=False)
    try:
        if await core.call(waiting, reserve):
            return False, None
        with state.lock:
            if record.calls >= core.policy.max_escalations:
                return False, None
            record.calls += 1
            transcript = render(core.options.task, state.steps.read())
        # Until it answers, assume that it is billed like the last call.
        due, bill.basis[USD] = Amount(largest), Basis.ESTIMATED
        answer = await _ask(core, waiting, classifier, transcript, suspicion)
        if answer is not None:
            due = Amount(exact(answer.cost))
            bill.basis[USD] = Basis.ESTIMATED if answer.cost_estimated else Basis.REPORTED
            record.largest_cost = max(largest, due.usd)
        return True, answer
    except StoreError:
        return False, None
    finally:
        wallet.post(ticket, bill, due)


async def _ask(
    core: Core, waiting: Waiting, classifier: Classifier, transcript: str, suspicion: Verdict
) -> Classification | None:
    async def classify() -> Classification:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            answer = await classifier.classify(transcript)
        if not isinstance(answer, Classification):
            raise ClassifierError(
                f"classify() gave a {type(answer).__name__}, not a Classification"
            )
        return answer

    log = partial(
        core.reporter.event,
        "escalation",
        iteration=core.state.iterations,
        condition=suspicion.condition,
        reason=suspicion.reason,
    )
    try:
        answer = await wait_for(core, waiting, classify)
    except BaseException as error:
        is_ours = isinstance(error, ClassifierError)  # another's message may quote the transcript
        is_permanent = isinstance(error, ClassifierError) and error.permanent
        if is_permanent:
            core.state.escalations.has_given_up = True
        problem = str(error) if is_ours else type(error).__name__
        log("error" if is_permanent else "warning", action=None, cost=None, error=problem)
        if isinstance(error, Interrupted) or not isinstance(error, Exception):
            raise
        return None
    log(
        action=thresholds_of(classifier).action(answer),
        **_probabilities(answer),
        cost=answer.cost,
        estimated=answer.cost_estimated,
        usage=answer.usage and answer.usage.model_dump(include={"input_tokens", "output_tokens"}),
        id=answer.id,
        model=answer.model,
    )
    return answer


def _probabilities(answer: Classification) -> dict[str, float]:
    names = ("progressing", "stuck", "looping", "repeating", "completion")
    return {name: getattr(answer, name) for name in names}
