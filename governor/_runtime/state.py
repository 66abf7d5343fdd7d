"""A run's state machine. It does no I/O and never waits; callers hold `lock` to change it.

                 admit                                  close
    (open) ◀───────────────▶ steps in flight ───────────────────────▶ (closed)
       │         record            │                                     ▲
       │ a limit refuses           │ a step is done, or a condition halts │
       └────────────────────▶  (stopped) ─────────────────────────────────┘

`stop` is latched: the first one stands, and no step is admitted after it. Steps that are already in
flight are still recorded, even after the close. There are two exceptions to the latch:

- A condition's halt *yields* to a decorated loop that returns without asking for another step.
- `complete` gives way to whatever then goes wrong before the run is closed.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from governor._conditions.contract import Condition, flattened
from governor._runtime.bill import Bill
from governor._runtime.recent import RecentSteps
from governor._values.outcome import Status
from governor._values.step import Step
from governor._values.stop import Stop

_GENTLE_REFUSALS = 1000


@dataclass(slots=True, eq=False)
class Admission:
    """Leave for one step to run."""

    ticket: str
    caller: object = None
    """The task or thread that asked for it."""
    managed: bool = False
    """The runtime itself records it, so a `record()` with no ticket is about another step."""
    inherited: bool = False
    """An earlier process left it open, and the next `admit()` takes it over."""
    is_taken: bool = False
    """A `record()` has claimed it."""
    is_counted: bool = False
    thread: int = field(default_factory=threading.get_ident)
    began: float | None = None
    user_messages: int = 0
    """How many messages a person had sent before this step."""
    would_stop: Stop | None = None
    """What a dry run let pass."""
    bill: Bill = field(default_factory=Bill)


@dataclass
class Escalations:
    """What the classifier has been asked in this run. Evidence is known by its hash."""

    calls: int = 0
    times_sent: dict[str, int] = field(default_factory=dict)
    cleared: list[str] = field(default_factory=list)
    largest_cost: int = 0
    has_given_up: bool = False


class RunState:
    def __init__(self, conditions: tuple[Condition, ...]) -> None:
        self.lock = threading.RLock()
        self._clock: Callable[[], float] = time.monotonic
        self.opened_at = self._origin = self._clock()
        self.stop: Stop | None = None
        self.stopped_after = 0.0
        self.is_closed = False
        self.in_flight: dict[str, Admission] = {}
        self.cut_short: dict[str, Admission] = {}
        """Steps that the close counted while they were still running."""
        self.between_steps: Bill | None = None
        """Charges made with no step in flight. They belong to a step recorded without `admit()`."""
        self.iterations = 0
        self._counted_in_flight = 0
        self.steps = RecentSteps()
        self.value: Any = None
        self.error: BaseException | str | None = None
        self.failures_in_a_row = 0
        self.nudge: str | None = None
        self.nudges = 0
        self.last_check: str | None = None
        """What `verify` said of the latest step, if no step has begun since."""
        self.escalations = Escalations()
        self.user_messages = 0
        self.condition_states: dict[str, dict[str, Any]] = {}
        self._state_names: dict[int, tuple[str, Condition]] = {}
        self._refused: list[object] = []
        for condition in flattened(conditions):
            self._name_state(condition)

    @property
    def elapsed(self) -> float:
        return self._clock() - self._origin

    def advance_clock(self, elapsed: float) -> None:
        """A resumed or replayed run is older than this process has seen."""
        self._origin = min(self._origin, self._clock() - elapsed)

    def stop_clock(self, at: float = 0.0) -> None:
        """From now on time passes only as steps say, as in a replay or once the run has closed."""
        self._clock, self._origin = lambda: at, 0.0

    @property
    def started(self) -> int:
        return self.iterations + len(self.in_flight) - self._counted_in_flight

    @property
    def was_stopped(self) -> bool:
        return self.stop is not None and self.stop.status is not Status.COMPLETE

    def latch(self, stop: Stop) -> Stop:
        """Stop the run unless it has stopped already, and give the stop that stands."""
        return self.stop or self.overrule(stop)

    def overrule(self, stop: Stop) -> Stop:
        self.stopped_after, self.stop = self.elapsed, stop
        return stop

    def go_wrong(self, stop: Stop) -> Stop:
        """As `latch`, for something that happened after the run may have been done."""
        if self.stop is None or self.stop.status is Status.COMPLETE:
            return self.overrule(stop)
        return self.make_final()

    def make_final(self) -> Stop:
        """From now on the stop no longer yields."""
        assert self.stop is not None
        if self.stop.yields:
            self.stop = replace(self.stop, yields=False)
        return self.stop

    def refuse(self, caller: object) -> bool:
        """Note a refusal, and say whether an earlier one has evidently been swallowed."""
        if caller in self._refused or len(self._refused) >= _GENTLE_REFUSALS:
            return True
        self._refused.append(caller)
        return False

    def begin(self, admission: Admission) -> None:
        admission.began, self.last_check = self.elapsed, None
        self.in_flight[admission.ticket] = admission

    def find(self, ticket: str | None, caller: object) -> Admission | None:
        """The step that a caller means: the one named, else its own newest, else the oldest."""
        if ticket is not None:
            admission = self.in_flight.get(ticket) or self.cut_short.get(ticket)
            return None if admission is None or admission.is_taken else admission
        oldest = None
        for admission in reversed((self.cut_short if self.is_closed else self.in_flight).values()):
            if not admission.managed and not admission.is_taken:
                if admission.caller is caller:
                    return admission
                oldest = admission
        return oldest

    def count(self, admission: Admission, step: Step) -> None:
        """A step has ended. Its admission stays in flight, with its hold, until `release`."""
        admission.is_taken = admission.is_counted = True
        if self.cut_short.pop(admission.ticket, None) is None:
            self.iterations += 1
        self.in_flight[admission.ticket] = admission
        self._counted_in_flight += 1
        admission.user_messages = self.user_messages
        self.user_messages += bool(step.user)
        self.steps.add(step)

    def take_result(self, step: Step) -> None:
        """What only a step that came to its own end can change."""
        self.nudge = None
        if step.error is None:
            self.value, self.failures_in_a_row = step.value, 0
        else:
            self.error = step.error
            self.value = self.value if step.value is None else step.value
            self.failures_in_a_row += 1

    def release(self, admission: Admission) -> None:
        del self.in_flight[admission.ticket]
        self._counted_in_flight -= admission.is_counted

    def state_of(self, condition: Condition) -> dict[str, Any]:
        known = self._state_names.get(id(condition))
        name = known[0] if known else self._name_state(condition)
        return self.condition_states.setdefault(name, {})

    def _name_state(self, condition: Condition) -> str:
        """Name a state by class and rank, so that it is found again under an edited policy."""
        kind = type(condition).__name__
        with self.lock:
            rank = sum(type(other).__name__ == kind for _, other in self._state_names.values())
            return self._state_names.setdefault(id(condition), (f"{kind}#{rank}", condition))[0]
