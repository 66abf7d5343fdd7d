"""Putting one step to the conditions, and the work to `verify`. All of this is the user's code."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from governor._conditions.contract import Answer, Condition, checked, declares
from governor._runtime.decision import Said, first_halt, guard_raised
from governor._runtime.events import Events
from governor._runtime.waiting import Interrupted, Work
from governor._values.step import Step
from governor._values.stop import Stop

if TYPE_CHECKING:
    from governor._runtime.run import Run

WaitFor = Callable[[Work[Any]], Awaitable[Any]]


class Hearing:
    """The conditions' verdicts on one step. Every condition is asked, even after a halt."""

    def __init__(
        self, conditions: Iterable[Condition], run: "Run", step: Step, message: str | None
    ) -> None:
        """`message` is what a person said through `admit(user=)`."""
        self._unasked, self._run, self.step = iter(conditions), run, step
        self._message = None if step.user else message
        self._pending: tuple[Condition, Awaitable[Answer]] | None = None
        self.verdicts: list[Said] = []
        self.fault: Stop | None = None

    @property
    def is_waiting(self) -> bool:
        return self._pending is not None

    def ask(self) -> None:
        """Ask the conditions up to the next async one."""
        self._pending = None
        for condition in self._unasked:
            step = self.step
            if self._message and not declares(condition, "_on_user_message"):
                step = step.model_copy(update={"user": self._message})
            try:
                answer = condition.check(self._run, step)
                if answer is not None and inspect.isawaitable(answer):
                    self._pending = condition, answer
                    return
                self._note(condition, answer)
            except Exception as error:
                self._note_fault(condition, error)

    async def await_answer(self, wait_for: WaitFor) -> None:
        assert self._pending is not None
        condition, later = self._pending
        try:
            self._note(condition, await wait_for(lambda: later))
        except Interrupted:
            raise
        except Exception as error:
            self._note_fault(condition, error)

    def _note(self, condition: Condition, answer: object) -> None:
        verdict = checked(condition, answer)
        if verdict is not None and verdict.action != "continue":
            named = verdict if verdict.condition else replace(verdict, condition=condition._title())
            self.verdicts.append(Said(condition, named))

    def _note_fault(self, condition: Condition, error: Exception) -> None:
        if self.fault is None:
            stop = first_halt(self.step, self.verdicts) or guard_raised(condition._title(), error)
            self.fault = replace(stop, yields=False, error=error)


async def check_work(verify: Callable[[], object], wait_for: WaitFor, events: Events) -> str:
    """`"passed"`, `"failed"` or `"not_run"`."""
    try:
        answer = verify()
        if inspect.isawaitable(later := answer):
            answer = await wait_for(lambda: later)
        # An exit code or a list of failures is true too. numpy's bool has this name as well.
        if not answer or type(answer).__name__ in ("bool", "bool_"):
            return "passed" if answer else "failed"
        reason = f"verify must return a bool, not a {type(answer).__name__}"
    except Interrupted:
        raise
    except Exception as error:
        reason = f"verify raised {type(error).__name__}"
    events.emit("check_not_run", "warning", reason=reason)
    return "not_run"
