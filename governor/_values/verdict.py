"""What a condition says about a step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from governor._values.outcome import Status

_NEXT_MOVE = (
    "Make one concrete next move: try something that would tell the possible causes apart, "
    "narrow the task, or stop and say what is missing."
)


@dataclass(frozen=True)
class Verdict:
    """A decision about a run.

    `reason` and `evidence` go to logs and stores, so keep prompts and results out of them.
    `message` is for the model. The run resolves `"suspect"` before `record()` returns.
    """

    action: Literal["continue", "nudge", "halt", "suspect"] = "continue"
    condition: str | None = None
    reason: str = ""
    message: str | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)
    status: Status | None = None
    """How a halt ends the run."""

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not isinstance(self.message, str | None):
            raise TypeError("a verdict's reason and message must be text")
        if not isinstance(self.evidence, dict | Mapping):
            raise TypeError(f"evidence must be a dict, not a {type(self.evidence).__name__}")

    @classmethod
    def halt(
        cls, reason: str, *, evidence: Mapping[str, Any] | None = None, status: str = "halted"
    ) -> "Verdict":
        """End the run. `status` may also be `"exhausted"`, `"failed"` or `"blocked"`."""
        if status not in ("halted", "exhausted", "failed", "blocked"):
            raise ValueError(
                f"status must be 'halted', 'exhausted', 'failed' or 'blocked', not {status!r}"
            )
        return cls("halt", reason=reason, evidence=evidence or {}, status=Status(status))

    @classmethod
    def nudge(
        cls, message: str, *, reason: str = "", evidence: Mapping[str, Any] | None = None
    ) -> "Verdict":
        """Go on, and tell the model `message`."""
        return cls("nudge", reason=reason, message=message, evidence=evidence or {})

    @classmethod
    def suspect(
        cls, reason: str, *, message: str | None = None, evidence: Mapping[str, Any] | None = None
    ) -> "Verdict":
        """Ask the classifier, or nudge with `message` if there is none.

        Suspicions with the same `evidence["signature"]` count as the same evidence.
        """
        message = message or f"This run may be stuck: {reason}. {_NEXT_MOVE}"
        return cls("suspect", reason=reason, message=message, evidence=evidence or {})
