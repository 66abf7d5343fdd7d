"""The last few steps of a run, cut down so that its memory stays bounded."""

from collections import deque
from typing import Any

from governor._values.clip import clip, clip_text, describe
from governor._values.step import Step

_STEPS_KEPT = 50
_CALLS_KEPT = 32
_NAME_LENGTH = 200


class RecentSteps:
    def __init__(self) -> None:
        self._built: deque[Step] = deque(maxlen=_STEPS_KEPT)
        # Most steps are never read again, so they wait as plain fields.
        self._unbuilt: deque[dict[str, Any]] = deque(maxlen=_STEPS_KEPT)

    def add(self, step: Step) -> None:
        fields = step.__dict__.copy()
        for name in ("text", "value", "blocked", "user"):
            if fields[name] is not None:
                fields[name] = clip(fields[name])
        if step.error is not None:
            fields["error"] = describe(step.error)
        fields["calls"] = [
            {
                "name": clip_text(call.name, _NAME_LENGTH),
                "arguments": clip(call.arguments),
                "result": clip(call.result),
                "error": call.error and clip(call.error),
                "id": call.id and clip_text(call.id, _NAME_LENGTH),
            }
            for call in step.calls[:_CALLS_KEPT]
        ]
        self._unbuilt.append(fields)

    def add_user_message(self, message: str) -> None:
        if self.read():
            self._built[-1] = self._built[-1].model_copy(update={"user": clip_text(message)})

    def read(self) -> tuple[Step, ...]:
        while self._unbuilt:
            self._built.append(Step(**self._unbuilt.popleft()))
        return tuple(self._built)
