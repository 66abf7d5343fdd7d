"""The reason for which a run ends, as the runtime passes it around."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from governor._values.outcome import Status
from governor._values.verdict import Verdict


@dataclass(frozen=True)
class Stop:
    status: Status
    condition: str | None
    reason: str
    evidence: Mapping[str, Any] = field(default_factory=dict)
    detail: str = ""
    """May quote the agent or an error, so it reaches the caller but no log and no store."""
    yields: bool = False
    """Whether finishing on this same step beats it."""

    @property
    def full_reason(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason

    def verdict(self) -> Verdict:
        return Verdict("halt", self.condition, self.full_reason, None, self.evidence, self.status)
