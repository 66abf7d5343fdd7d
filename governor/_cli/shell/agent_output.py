"""Read what one start of the agent said and did: its step, its cost, and any claim it made."""

import re
from typing import NamedTuple

from governor import Step
from governor._cli.shell.capture import Capture, last_line
from governor._cli.shell.launcher import ending
from governor._transcripts.agent_stream import AgentStream
from governor._values.clip import clip_text

_MAYBE_EVENT = re.compile(r'^[ \t]*[{\[].*?"type".*\n?', re.MULTILINE)
# Only where the agent declares it: test output and prompts mention the word too.
_BLOCKED = re.compile(
    r"(?:^[ \t*_#>`\[-]{0,8}(?:(?i:status)\W{1,6})?|<\w{1,20}>|\bI(?: am|'m) |[a-z][.!] )"
    r"BLOCKED\b(?![=-]\w)(?P<need>[^\n<]{0,1000})",
    re.MULTILINE,
)


class AgentFailure(Exception):
    """The command failed. The runtime reads `status_code` to wait on a 429, or end on a 401."""

    def __init__(self, message: str, status_code: int | None) -> None:
        super().__init__(message)
        self.status_code = status_code


class Attempt(NamedTuple):
    step: Step
    has_marker: bool


class AgentOutput:
    def __init__(self, stream: AgentStream, marker: str | None) -> None:
        self.stdout, self.stderr = Capture(self._sift), Capture()
        self._stream = stream
        self._marker = None if marker is None else _as_whole_word(marker)
        self._has_marker = False
        self._blocked: str | None = None

    def attempt(self, status: int, nudge: str | None) -> Attempt:
        printed, complaints = self.stdout.finish(), self.stderr.finish()
        report = self._stream.finish()
        if report is None:
            # An agent that echoes the nudge has not thereby said anything new.
            text = printed + complaints
            step = Step(text=(text.replace(nudge, "") if nudge else text).strip())
        else:
            step = report.step
            self._listen(step.text)
        changes: dict[str, object] = {"blocked": self._blocked}
        if status or step.error:
            cause = step.error or ": ".join(filter(None, [ending(status), last_line(complaints)]))
            http_status = report.http_status if report else None
            failure = AgentFailure(clip_text(str(cause), 500), http_status)
            changes |= {"error": failure, "text": ""}  # a repeat is for --max-failures to judge
        return Attempt(step.model_copy(update=changes), self._has_marker)

    def _sift(self, block: str) -> str:
        """Take out the agent's events: a marker in a file that it read is no claim."""
        if '"type"' in block:  # far quicker than the pattern
            block = _MAYBE_EVENT.sub(lambda it: "" if self._stream.feed(it[0]) else it[0], block)
        self._listen(block)
        return block

    def _listen(self, said: str) -> None:
        if self._marker and self._marker.search(said):
            self._has_marker = True
        if "BLOCKED" in said and (found := _BLOCKED.search(said)):
            self._blocked = found["need"].strip(" \t\r:*_`].-") or "it said BLOCKED"


def _as_whole_word(marker: str) -> re.Pattern[str]:
    """So that COMPLETE is not found in INCOMPLETE."""
    # The look back comes after the marker, since a pattern that starts with text is found quickly.
    before = rf"(?<![^\W_].{{{len(marker)}}})" if marker[0].isalnum() else ""
    after = r"(?![^\W_])" if marker[-1].isalnum() else ""
    return re.compile(re.escape(marker) + before + after)
