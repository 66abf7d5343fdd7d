"""Follow the JSON output of `claude -p` or `codex exec` while the command runs."""

from dataclasses import dataclass

from governor._values.step import Step


@dataclass(frozen=True)
class AgentReport:
    """What one start of the agent did."""

    step: Step
    """Its calls, its final text, its cost or usage, and its error if it failed."""
    http_status: int | None
    """The API's status behind that error, if the agent told it."""


class AgentStream:
    """Use one for all iterations: a resumed Codex thread reports running totals."""

    def feed(self, line: str) -> bool:
        """Take one line of output, and say whether it was an agent's event. Never raises."""
        raise NotImplementedError

    def finish(self) -> AgentReport | None:
        """Report on the lines since the last call; None if no event was among them."""
        raise NotImplementedError
