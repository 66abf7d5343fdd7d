"""What a run remembers, and the state machine that decides its phase.

Nothing here does I/O, takes a lock or reads a clock. Every change to a run's phase goes through
`RunState._move` and the table below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from governor._conditions.contract import Condition, flattened
from governor._money.spending import Reservation
from governor._runtime.pause import Extra, Pause, Ruling
from governor._runtime.recent_steps import RecentSteps
from governor._values.allowance import Quote
from governor._values.outcome import Status
from governor._values.step import Step
from governor._values.stop import Kind, Stop


class Phase(Enum):
    RUNNING = auto()
    PAUSED = auto()
    """It would have stopped, but a person may still let it go on. No step starts."""
    HALTING = auto()
    """A condition has halted a decorated loop, which still wins if it returns at once."""
    DONE = auto()
    STOPPED = auto()


class Event(Enum):
    DECIDE = auto()
    """A step was judged, or the work was checked at the end."""
    REFUSE = auto()
    """A step was asked for, and may not start."""
    FAIL = auto()
    """Something went wrong outside any step's judgement, or work in flight was cancelled."""
    RETURN = auto()
    """The loop ended by itself."""
    RESUME_KILLED = auto()
    PAUSE = auto()
    LAPSE = auto()
    """Nobody decided on the pause in time, or no step is left to wait."""
    APPROVE = auto()
    LIFT = auto()
    """A person wrote again after a loop was halted."""


class _Move(Enum):
    TAKE = auto()
    """Adopt the event's stop: done if it is complete, halting if it yields, else stopped."""
    TAKE_FINALLY = auto()
    """As TAKE, but never halting."""
    CONFIRM = auto()
    """Keep the stop that the run has, which no longer yields."""
    WAIT = auto()
    GO_ON = auto()


# An event that a phase does not list changes nothing.
_MOVES = {
    Phase.RUNNING: {
        Event.DECIDE: _Move.TAKE,
        Event.REFUSE: _Move.TAKE_FINALLY,
        Event.FAIL: _Move.TAKE,
        Event.RETURN: _Move.TAKE,
        Event.RESUME_KILLED: _Move.TAKE,
        Event.PAUSE: _Move.WAIT,
    },
    Phase.PAUSED: {
        Event.DECIDE: _Move.TAKE,
        Event.REFUSE: _Move.TAKE_FINALLY,
        Event.FAIL: _Move.TAKE,
        Event.RESUME_KILLED: _Move.TAKE,
        Event.LAPSE: _Move.TAKE,
        Event.APPROVE: _Move.GO_ON,
    },
    Phase.HALTING: {
        Event.REFUSE: _Move.CONFIRM,
        Event.FAIL: _Move.CONFIRM,
        Event.RETURN: _Move.TAKE,
        Event.RESUME_KILLED: _Move.TAKE,
    },
    Phase.DONE: {Event.FAIL: _Move.TAKE, Event.RESUME_KILLED: _Move.TAKE},
    Phase.STOPPED: {Event.RESUME_KILLED: _Move.TAKE, Event.LIFT: _Move.GO_ON},
}


class Tenure(Enum):
    """This process's part in the run, which varies apart from the phase."""

    OPENING = auto()
    """The store has not handed the run over, so what it has must not be replaced."""
    OPEN = auto()
    PARKED = auto()
    """Left open in the store, for another process to go on with."""
    CLOSED = auto()


class Stage(Enum):
    """Where one step is."""

    ADMITTED = auto()
    INHERITED = auto()
    """An earlier process left it open, and the next `admit()` takes it over."""
    COUNTED = auto()
    """It has ended and is paid for, and is being judged."""
    CUT_SHORT = auto()
    """The close counted it while it was still running. It may yet be recorded."""


COUNTED = Stage.COUNTED  # Python 3.11 looks a member up slowly, and each step needs this five times


@dataclass(slots=True, eq=False)
class Admission:
    """Leave for one step to run."""

    reservation: Reservation
    caller: object = None
    """The task or thread that asked for it."""
    thread: int | None = None
    is_managed: bool = False
    """A driver records it, so a `record()` with no ticket is about another step."""
    quote: Callable[[], Quote] | None = None
    stage: Stage = Stage.ADMITTED
    began: float | None = None
    overlooked: Stop | None = None
    """What a dry run let pass."""
    number: int = 0
    user_messages: int = 0
    """How many messages a person had sent before this step."""
    ticket: str = field(init=False)

    def __post_init__(self) -> None:
        self.ticket = self.reservation.ticket


class RunState:
    def __init__(
        self, conditions: tuple[Condition, ...], *, is_decorated: bool, keep_open: bool = False
    ) -> None:
        self._is_decorated, self.is_kept_open = is_decorated, keep_open
        self.phase, self.tenure = Phase.RUNNING, Tenure.OPENING
        self.is_closed = False
        """Parked or closed."""
        self.stop: Stop | None = None
        self.stopped_after = 0.0
        self.pause: Pause | None = None
        self._unapproved: Pause | None = None
        """The last pause, until the run is let go on. A restart is no approval, so it is saved."""
        self.extra = Extra()
        self.in_flight: dict[str, Admission] = {}
        self._cut_short: dict[str, Admission] = {}
        self.iterations = 0
        self.started = 0
        """Steps that have ended or are in flight."""
        self.child_steps = 0
        """Those of its children, if the run's limits cover them."""
        self.steps = RecentSteps()
        self.value: Any = None
        self.error: BaseException | str | None = None
        self.failures_in_a_row = 0
        self.nudge: str | None = None
        self.nudges = 0
        self._unsaid: tuple[str, int] | None = None
        """An approval's message, and how many steps had started before it."""
        self.last_check: str | None = None
        """What `verify` said of the latest step, if no step has begun since."""
        self.user_messages = 0
        self._unheard_message: str | None = None
        self.has_children = False
        self.condition_states: dict[str, dict[str, Any]] = {}
        self._state_names: dict[int, tuple[str, Condition]] = {}
        for condition in flattened(conditions):
            self._name_state(condition)

    # The phase

    def handle(self, event: Event, stop: Stop, now: float) -> Stop:
        """For an event that ends a run. Give the stop that stands."""
        self._move(event, stop, now)
        assert self.stop is not None
        return self.stop

    def wait(self, pause: Pause) -> bool:
        """Say whether the run has now paused."""
        if moved := self._move(Event.PAUSE):
            self.pause = self._unapproved = pause
        return moved

    def lapse(self, now: float) -> None:
        if pause := self.pause:
            self._move(Event.LAPSE, pause.stop, now)
            self._unapproved = pause._replace(name=None)

    def approve(self, ruling: Ruling) -> None:
        if self._move(Event.APPROVE):
            self.extra, self.failures_in_a_row = self.extra.plus(ruling.extra), 0
            if ruling.message:
                self.tell(ruling.message)

    def tell(self, message: str) -> None:
        """An approval's message, for the model."""
        if self._unsaid is None or self._unsaid[0] != message:  # several steps may have waited
            self.nudges += 1
        self.nudge, self._unsaid = message, (message, self.started)

    def lift(self) -> bool:
        return self._move(Event.LIFT)

    def _move(self, event: Event, stop: Stop | None = None, now: float = 0.0) -> bool:
        """Make the move that the table has for this event, and say whether it had one."""
        move = _MOVES[self.phase].get(event)
        if move is None:
            return False
        if move is _Move.CONFIRM:
            self.phase = Phase.STOPPED
        elif move is _Move.WAIT:
            self.phase = Phase.PAUSED
        elif move is _Move.GO_ON:
            self.phase, self.stop, self._unapproved = Phase.RUNNING, None, None
        else:
            assert stop is not None
            if stop.status is Status.COMPLETE:
                self.phase, self._unapproved = Phase.DONE, None
            elif stop.yields and self._is_decorated and move is _Move.TAKE:
                self.phase = Phase.HALTING
            else:
                self.phase = Phase.STOPPED
            self.stop, self.stopped_after = stop, now
            self.error = self.error if stop.error is None else stop.error
        self.pause = None
        return True

    @property
    def was_stopped(self) -> bool:
        return self.phase in (Phase.HALTING, Phase.STOPPED)

    @property
    def is_in_an_outage(self) -> bool:
        return self.stop is not None and self.stop.kind is Kind.OUTAGE

    def lasting_pause(self) -> Pause | None:
        """The pause as the store is to keep it. It outlives a shutdown and an outage."""
        pause, stop = self._unapproved, self.stop
        is_open = stop is None or stop.status is Status.CANCELLED or self.is_in_an_outage
        return pause if pause is None or is_open else pause._replace(name=None)

    # The tenure

    def open(self) -> None:
        self.tenure = Tenure.OPEN

    def resume(
        self,
        iterations: int,
        nudges: int,
        nudge: str | None,
        user_messages: int,
        condition_states: dict[str, dict[str, Any]],
        in_flight: Iterable[Admission],
        extra: Extra,
        child_steps: int,
    ) -> None:
        self.extra, self.child_steps = extra, child_steps
        self.nudges, self.nudge, self.user_messages = nudges, nudge, user_messages
        self.condition_states.update(condition_states)
        self.in_flight = {admission.ticket: admission for admission in in_flight}
        self.iterations, self.started = iterations, iterations + len(self.in_flight)

    def stop_keeping_open(self) -> None:
        self.is_kept_open = False

    def close(self) -> None:
        self.tenure, self.is_closed = Tenure.PARKED if self.is_kept_open else Tenure.CLOSED, True

    # Steps

    def begin(self, admission: Admission, now: float | None, overlooked: Stop | None) -> None:
        """`now` is None for a step that has already run."""
        admission.began, admission.overlooked, self.last_check = now, overlooked, None
        self.in_flight[admission.ticket] = admission
        self.started += 1

    def take_over(self, caller: object) -> Admission | None:
        for admission in self.in_flight.values():
            if admission.stage is Stage.INHERITED:
                admission.stage, admission.caller = Stage.ADMITTED, caller
                return admission
        return None

    def unrecorded(self) -> list[Admission]:
        return [each for each in self.in_flight.values() if each.stage is not COUNTED]

    def find(self, ticket: str | None, caller: Callable[[], object]) -> Admission | None:
        """The step that a caller means: the one named, else its own newest, else the oldest."""
        if ticket is not None:
            admission = self.in_flight.get(ticket) or self._cut_short.get(ticket)
            return None if admission is None or admission.stage is COUNTED else admission
        steps, oldest = self._cut_short if self.is_closed else self.in_flight, None
        asker = caller() if len(steps) > 1 else None
        for admission in reversed(steps.values()):
            if not admission.is_managed and admission.stage is not COUNTED:
                if admission.caller is asker:
                    return admission
                oldest = admission
        return oldest

    def count(self, admission: Admission, step: Step, is_judged: bool = True) -> None:
        """A step has ended. It stays in flight while it is judged, until `finish`."""
        if self._cut_short.pop(admission.ticket, None) is None:
            self.iterations += 1
        admission.stage, admission.number = COUNTED, self.iterations
        admission.user_messages = self.user_messages
        self.user_messages += bool(step.user)
        if is_judged:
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

    def finish(self, admission: Admission) -> None:
        self.in_flight.pop(admission.ticket, None)

    def expect_late_record(self, admission: Admission) -> None:
        self._cut_short[admission.ticket] = replace(admission, stage=Stage.CUT_SHORT)

    def hear_of_steps(self, started: int, *, have_ended: bool) -> None:
        """The store's count, which includes forked workers' steps."""
        self.started = max(self.started, started)
        if have_ended:
            self.iterations = max(self.iterations, started)

    def count_child_step(self) -> None:
        self.child_steps += 1

    # The rest

    def read_nudge(self) -> str | None:
        if self._unsaid and self.started > self._unsaid[1]:
            self._unsaid = None
        return self.nudge

    def take_unsaid_message(self) -> str | None:
        """An approval's message that no later step has read, and so is the next nudge as well."""
        unsaid, self._unsaid = self._unsaid, None
        return unsaid[0] if unsaid else None

    def set_nudge(self, message: str | None, *, is_new: bool) -> None:
        self.nudge = message
        self.nudges += is_new

    def note_check(self, check: str | None) -> None:
        self.last_check = check

    def note_child(self) -> None:
        self.has_children = True

    def hear(self, message: str) -> None:
        """A person's message that came too late for the last step's `Step.user`."""
        self.user_messages += 1
        self._unheard_message = message
        self.steps.add_user_message(message)

    def take_unheard_message(self) -> str | None:
        message, self._unheard_message = self._unheard_message, None
        return message

    def state_of(self, condition: Condition) -> dict[str, Any]:
        known = self._state_names.get(id(condition))
        name = known[0] if known else self._name_state(condition)
        return self.condition_states.setdefault(name, {})

    def _name_state(self, condition: Condition) -> str:
        """Name a state by class and rank, so that it is found again under an edited policy."""
        kind = type(condition).__name__
        rank = sum(type(other).__name__ == kind for _, other in self._state_names.values())
        return self._state_names.setdefault(id(condition), (f"{kind}#{rank}", condition))[0]
