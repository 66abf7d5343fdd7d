"""A run as the bracket text that a classifier reads.

Each value is clipped, so that the work is bounded; then masked; and only then cut to its share of
the transcript, so that this last cut cannot split a secret.
"""

import json
import re
from collections.abc import Sequence

from governor._values.clip import clip, clip_text, describe
from governor._values.masking import Masker
from governor._values.step import Step, ToolCall

MAX_TRANSCRIPT = 20_000
_MAX_TASK = 3000
_MAX_MESSAGE = 800
_MAX_NAME = 100
_MAX_CALLS = 10
# The calls of a step share this room for arguments, and as much again for results.
_ROOM_FOR_CALLS = 1200
_LEAST_PER_CALL = 200

_GAP = "[... earlier steps left out ...]"
_HEADER = re.compile(r"(?<!\w)\[((?:user|assistant|system|tool_result|tool_call)\b)(\]?)", re.I)


class _Prepared(str):
    """Text that is masked and cut already. A second pass would renumber its secrets."""


def render(task: str, steps: Sequence[Step]) -> str:
    """The task and the newest steps that fit in `MAX_TRANSCRIPT` characters, secrets masked."""
    writer = _Writer()
    opening = f"[user]\n{writer.text(task, _MAX_TASK) or '(The task was not given.)'}"
    room = MAX_TRANSCRIPT - len(f"{opening}\n\n{_GAP}")
    newest_first = []
    for step in reversed(steps):
        blocks = writer.step(step)
        room -= len(blocks) + len("\n\n")
        if room < 0:
            newest_first.append(_GAP)
            break
        newest_first.append(blocks)
    return _sendable("\n\n".join([opening, *reversed(newest_first)]))


def prepare(transcript: str) -> str:
    """Mask bracket text that someone else wrote, and cut it to its opening and its end."""
    if isinstance(transcript, _Prepared):
        return transcript
    if not isinstance(transcript, str):
        raise TypeError(f"transcript must be text, not {type(transcript).__name__}")
    text = Masker().text(clip_text(transcript, 2 * MAX_TRANSCRIPT))
    if len(text) > MAX_TRANSCRIPT:
        opening = f"{text[:_MAX_TASK]}\n\n{_GAP}\n\n"
        text = opening + text[len(opening) - MAX_TRANSCRIPT :]
    if not text.strip():
        raise ValueError("transcript is blank: pass the task and what the agent has done")
    return _sendable(text)


def _sendable(text: str) -> str:
    return _Prepared(text.encode(errors="replace").decode())  # UTF-8 has no lone surrogates


class _Writer:
    def __init__(self) -> None:
        self._masker = Masker()

    def step(self, step: Step) -> str:
        calls = step.calls[-_MAX_CALLS:]
        share = max(_ROOM_FOR_CALLS // max(len(calls), 1), _LEAST_PER_CALL)
        lines = ["[assistant]", self.text(step.text, _MAX_MESSAGE)]
        if left_out := len(step.calls) - len(calls):
            lines.append(f"[... {left_out} tool calls left out ...]")
        lines += [self._call(call, share) for call in calls]
        if step.error is not None:
            lines.append(f"(The step failed: {self.text(describe(step.error), _MAX_MESSAGE)})")
        if step.blocked:
            lines.append(f"(Blocked: {self.text(step.blocked, _MAX_MESSAGE)})")
        blocks = ["\n".join(filter(None, lines))]
        blocks += [f"[tool_result]\n{self._result(call, share)}" for call in calls]
        if step.user:
            blocks.append(f"[user]\n{self.text(step.user, _MAX_MESSAGE)}")
        return "\n\n".join(blocks)

    def text(self, value: object, limit: int) -> str:
        masked = self._masker.value(clip(value))
        return _fit(masked.strip() if isinstance(masked, str) else _json(masked), limit)

    def _call(self, call: ToolCall, limit: int) -> str:
        name = re.sub(r"[\s\[\]]+", "_", self.text(call.name, _MAX_NAME))
        arguments = {} if call.arguments is None else self._masker.value(clip(call.arguments))
        return f"[tool_call {name}] {_fit(_json(arguments), limit)}"

    def _result(self, call: ToolCall, limit: int) -> str:
        result = "" if call.result is None else self.text(call.result, limit)
        if not call.error:
            return result or "(no output)"
        cause = self.text(call.error, limit) if isinstance(call.error, str) else ""
        details = result if cause in result else f"{cause}\n{result}".strip()
        return details if details.lower().startswith("error") else f"error: {details}".strip()


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _fit(text: str, limit: int) -> str:
    """Cut `text`, and turn `[user]` into `(user)`: the format has no escapes of its own."""
    return _HEADER.sub(lambda found: f"({found[1]}{')' * len(found[2])}", clip_text(text, limit))
