"""What the readers take, give and raise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from governor._values.step import Step

FORMATS = (
    "anthropic-messages",
    "atif",
    "bracket",
    "claude-code",
    "codex-exec",
    "codex-rollout",
    "csv",
    "gemini-cli",
    "gemini-contents",
    "gemini-stream",
    "governor",
    "json-rows",
    "mini-swe-agent",
    "openai-chat",
    "openai-responses",
    "runs",
)
KNOWN_FORMATS = f"The known formats are {', '.join(FORMATS)}"
COLUMNS = ("cost", "score", "kept", "error", "session_id", "time", "elapsed", "iteration")
"""What a home-made log may say about an iteration."""


@dataclass(frozen=True, kw_only=True)
class RecordedRun:
    """One run read from a file."""

    id: str
    task: str = field(default="", repr=False)
    format: str
    steps: Sequence[Step] = field(repr=False)
    """It can be read any number of times, and may be kept on disk rather than in memory."""
    outcome: str | None = None
    """`"success"`, `"exhausted"` or `"failed"`, if the file says."""
    ended: str | None = None
    """How the run stopped, in the file's own words."""


class TranscriptError(ValueError):
    """A file cannot be read. The message names the file, the line and the cause."""


class Malformed(Exception):
    """A cause, raised where the file and the line are not known. `Source` adds them."""
