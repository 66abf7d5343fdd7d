"""Short stable hashes of what a step did."""

import re
from hashlib import blake2b

from governor._values.clip import clip, clip_text
from governor._values.step import Step

_NOISE = re.compile(
    r"\d\d:\d\d:\d\d(?:\.\d+)?|\b[0-9a-f-]{32,36}\b|\b0x[0-9a-f]+|\b\d[\d.]{0,20} ?m?s\b"
)


def digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def failure_signature(text: str) -> str:
    """A hash of an error's text that ignores timestamps, ids and durations."""
    return digest(_NOISE.sub("#", clip_text(text)))


def step_fingerprint(step: Step) -> str | None:
    """A hash of what the step did, or None for a step with no text and no calls."""
    if not step.calls:
        return digest(step.text) if step.text else None
    calls = (f"{call.name}{clip(call.arguments)}{clip(call.result)}" for call in step.calls)
    return digest("".join(sorted(calls)))
