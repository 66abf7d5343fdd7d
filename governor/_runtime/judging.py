"""From a finished step to one decision. In order of strength:

1. A stop that is already latched, a condition that raised, or an ending that the step declares.
2. The step is done, and verified if there is a check.
3. A kill, an unknown cost, then the first condition that halts.
4. The classifier, if a condition is suspicious.
5. Nudges, all of which reach the model.
"""

import inspect
from collections.abc import Awaitable
from dataclasses import replace

from governor._conditions.contract import Answer, Condition, checked
from governor._runtime import paying, stops
from governor._runtime.core import Core
from governor._runtime.escalating import escalate
from governor._runtime.interrupting import Interrupted, wait_for
from governor._runtime.state import Admission
from governor._runtime.waiting import Waiting
from governor._values.clip import describe
from governor._values.outcome import Status
from governor._values.step import Step
from governor._values.stop import Stop
from governor._values.verdict import Verdict

CONTINUE = Verdict()

_NOT_DONE = {
    "failed": Verdict(
        "nudge",
        "verify",
        "false done: the step said that it was done, but the check did not pass",
        "You said that the task is done, but its check does not pass. Find what is still "
        "missing and fix it, or say what blocks you.",
    ),
    "not_run": Verdict(
        "nudge",
        "verify",
        "the step said that it was done, but the check was not run",
        "You said that the task is done, but its check could not be run, so that is not "
        "confirmed. Make sure that the check can run, or say what blocks it.",
    ),
}


class Judgement:
    """Built under the run's lock, where it asks the conditions up to the first async one."""

    def __init__(self, core: Core, step: Step, admission: Admission) -> None:
        self._core, self._step, self._admission = core, step, admission
        self.check: str | None = None
        self._verdicts: list[tuple[Condition, Verdict]] = []
        self._fault: Stop | None = None
        self._unasked = iter(core.policy.judges if core.state.stop is None else ())
        self._pending = self._ask()

    async def decide(self, waiting: Waiting) -> Verdict | Stop:
        core, state = self._core, self._core.state
        try:
            while self._pending:
                await self._await(waiting, *self._pending)
            decision = state.stop or await self._weigh(waiting)
        except Interrupted:
            decision = CONTINUE
        with state.lock:
            if state.stop is not None:
                return state.stop
            if isinstance(decision, Stop):
                return self._end(decision)
            if decision.action == "nudge" and not core.policy.dry_run:
                state.nudge = decision.message
                state.nudges += 1
        return decision

    def _ask(self) -> tuple[Condition, Awaitable[Answer]] | None:
        for condition in self._unasked:
            try:
                answer = condition.check(self._core.run, self._step)
                if answer is not None and inspect.isawaitable(answer):
                    return condition, answer
                self._note(condition, answer)
            except Exception as error:
                self._note_fault(condition, error)
        return None

    async def _await(
        self, waiting: Waiting, condition: Condition, later: Awaitable[Answer]
    ) -> None:
        try:
            self._note(condition, await wait_for(self._core, waiting, lambda: later))
        except Interrupted:
            raise
        except Exception as error:
            self._note_fault(condition, error)
        with self._core.state.lock:
            self._pending = self._ask()

    def _note(self, condition: Condition, answer: object) -> None:
        verdict = checked(condition, answer)
        if verdict is not None and verdict.action != "continue":
            named = verdict if verdict.condition else replace(verdict, condition=condition._title())
            self._verdicts.append((condition, named))

    def _note_fault(self, condition: Condition, error: Exception) -> None:
        if self._fault is None:
            self._fault = self._first_halt() or stops.guard_raised(condition._title(), error)
            self._fault = replace(self._fault, yields=False)
            if not self._core.policy.dry_run:
                self._core.state.error = error

    async def _weigh(self, waiting: Waiting) -> Verdict | Stop:
        core, step = self._core, self._step
        bill = self._admission.bill
        unknown = paying.unknown_cost(core, bill) if bill.unpriced else None
        is_done = step.done and step.error is None and not step.blocked
        stop = stops.declared(step) or self._fault or stops.denied(step.error)
        if unknown is not None:
            core.reporter.warn_once("unknown_cost", unknown.reason)
            stop = stop or (None if unknown.yields else unknown)
        if stop and not (core.policy.dry_run and is_done):
            return stop
        if is_done:
            self.check = core.state.last_check = await verify(core, waiting)
            if self.check in (None, "passed") or core.policy.dry_run:
                return stops.DONE
        if stop := core.kill() or self._admission.would_stop or unknown or self._first_halt():
            return stop
        if not self._verdicts and self.check is None:
            return CONTINUE
        if halt := await self._resolve_suspicions(waiting):
            return halt
        return self._nudge()

    def _first_halt(self) -> Stop | None:
        for _, verdict in self._verdicts:
            if verdict.action == "halt":
                stop, error = _stop_from(verdict), self._step.error
                if stop.status is Status.FAILED and error is not None:
                    return replace(stop, detail=describe(error))
                return stop
        return None

    async def _resolve_suspicions(self, waiting: Waiting) -> Stop | None:
        suspicions = [verdict for _, verdict in self._verdicts if verdict.action == "suspect"]
        if not suspicions or self._core.policy.classifier is None:
            return None
        halt, cleared = await escalate(self._core, waiting, self._step, suspicions)
        self._verdicts = [(c, v) for c, v in self._verdicts if v not in cleared]
        return _stop_from(halt) if halt else None

    def _nudge(self) -> Verdict:
        nudges = [_NOT_DONE[self.check]] if self.check else []
        with self._core.state.lock:
            for condition, verdict in self._verdicts:
                condition._on_nudge(self._core.run)
                nudges.append(verdict)
        if not nudges:
            return CONTINUE
        message = "\n\n".join(dict.fromkeys(nudge.message or nudge.reason for nudge in nudges))
        return replace(nudges[0], action="nudge", message=message)

    def _end(self, decision: Stop) -> Stop:
        core = self._core
        ancestor = core.ancestor_behind(decision)
        if ancestor and stops.UNKNOWN_COST.items() <= decision.evidence.items():
            ancestor.fail(decision, None)  # or it could start child after child, all uncounted
        if core.policy.dry_run and not (ancestor or self._ends_a_dry_run(decision)):
            return decision
        return core.state.latch(decision)

    def _ends_a_dry_run(self, stop: Stop) -> bool:
        """A kill does. So does the step's own word, unless a decorated loop is there to hear it."""
        own_word = (
            () if self._core.options.is_decorated else (stops.DONE, stops.declared(self._step))
        )
        return stop in (stops.KILLED, *own_word)


def _stop_from(halt: Verdict) -> Stop:
    status = halt.status or Status.HALTED
    return Stop(status, halt.condition, halt.reason, halt.evidence, yields=True)


async def verify(core: Core, waiting: Waiting) -> str | None:
    """`"passed"`, `"failed"` or `"not_run"`; None if the policy has no check of done."""
    check = core.policy.verify
    if check is None:
        return None
    try:
        await core.send(waiting)  # the books must not wait for it
        answer = check(core.run)
        if inspect.isawaitable(answer):
            later = answer
            answer = await wait_for(core, waiting, lambda: later)
        # An exit code or a list of failures is true too. numpy's bool has this name as well.
        if answer and type(answer).__name__ not in ("bool", "bool_"):
            reason = f"verify must return a bool, not a {type(answer).__name__}"
            core.reporter.event("check_not_run", "warning", reason=reason)
            return "not_run"
        return "passed" if answer else "failed"
    except Interrupted:
        raise
    except Exception as error:
        core.reporter.event(
            "check_not_run", "warning", reason=f"verify raised {type(error).__name__}"
        )
        return "not_run"
