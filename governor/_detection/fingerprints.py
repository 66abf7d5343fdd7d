"""Short hashes of what a step did. They are the same in every process."""

from hashlib import sha256
from zlib import crc32

from governor._detection.arguments import essence, parsed
from governor._detection.findings import REFUSED
from governor._detection.noise import without_noise
from governor._detection.rendering import Outline, outline
from governor._values.clip import clip
from governor._values.step import Step, ToolCall


def digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:12]


def checksum(text: str) -> str:
    """Several times quicker than a digest, and enough to tell a run's recent results apart."""
    return f"{crc32(text.encode('utf-8', 'surrogatepass')):08x}{len(text):x}"


def short_hash(text: str) -> int:
    """Small to save, for the many words and fields of one text."""
    return crc32(text.encode("utf-8", "surrogatepass")) >> 8


def failure_signature(text: str) -> str:
    """A hash of an error's text that ignores timestamps, ids and durations."""
    return digest(without_noise(text, failure=True))


def call_text(name: str, arguments: object, ignored: frozenset[str]) -> str:
    return f"{name} {essence(parsed(arguments), ignored)}"


def call_signature(name: str, arguments: object, ignored: frozenset[str] = frozenset()) -> str:
    return digest(call_text(name, arguments, ignored))


def result_text(call: ToolCall) -> str:
    """The call's error and result. It is an `Outline` if the result holds very many items."""
    result = outline(call.result)
    if isinstance(call.error, str) and call.error:
        return f"{call.error}\n{completed(result)}"
    return result


def completed(result: str) -> str:
    return result.completed() if isinstance(result, Outline) else result


def step_fingerprint(step: Step) -> str | None:
    """A hash of the step's calls and results, or else of its text. None if it has neither."""
    if step.calls:
        return _batch_signature(step.calls, frozenset())
    return digest(without_noise(step.text)) if step.text else None


def was_refused(step: Step) -> bool:
    """Whether each call's result is the detector's own refusal of a repeat."""
    return bool(step.calls) and all(
        REFUSED in f"{clip(call.error)}{clip(call.result)}" for call in step.calls
    )


def batch_as_one(calls: list[ToolCall], ignored: frozenset[str]) -> ToolCall:
    """One call that stands for a batch too large to remember call by call."""
    made = sorted(call_signature(call.name, call.arguments, ignored) for call in calls)
    name = min(call.name for call in calls)
    return ToolCall(name=name, arguments="".join(made), result=_batch_signature(calls, ignored))


def _batch_signature(calls: list[ToolCall], ignored: frozenset[str]) -> str:
    outcomes = (
        call_signature(call.name, call.arguments, ignored)
        + digest(without_noise(completed(result_text(call)), failure=bool(call.error)))
        for call in calls
    )
    return digest("".join(sorted(outcomes)))
