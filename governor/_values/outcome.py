"""How a run ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from governor._values.step import Step


class Status(StrEnum):
    """The ways in which a run can end. Each compares equal to its string."""

    COMPLETE = "complete"
    HALTED = "halted"
    EXHAUSTED = "exhausted"
    FAILED = "failed"
    BLOCKED = "blocked"
    KILLED = "killed"
    CANCELLED = "cancelled"

    @property
    def exit_code(self) -> int:
        """The exit code that the command line gives for this ending."""
        return _EXIT_CODES[self]


_EXIT_CODES = {
    Status.COMPLETE: 0,
    Status.HALTED: 3,
    Status.EXHAUSTED: 4,
    Status.FAILED: 5,
    Status.BLOCKED: 6,
    Status.KILLED: 7,
    Status.CANCELLED: 130,
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Why a run ended, what it cost, and the work that it had done by then."""

    status: Status
    run_id: str = ""
    condition: str | None = None
    reason: str = ""
    evidence: Mapping[str, Any] = field(default_factory=dict)
    value: Any = field(default=None, repr=False)
    error: BaseException | str | None = field(default=None, repr=False)
    iterations: int = 0
    spent: float = 0.0
    elapsed: float = 0.0
    nudges: int = 0
    escalations: int = 0
    steps: tuple[Step, ...] = field(default=(), repr=False)

    @property
    def needs_human(self) -> bool:
        """Whether the run lacks something that only a person can supply."""
        return self.status is Status.BLOCKED
