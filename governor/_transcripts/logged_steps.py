"""The steps of the governor's own log, which holds hashes in place of arguments and results."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple, overload

from governor._transcripts.spool import Spooled
from governor._values.step import Step, ToolCall, Usage

# The detector masks digits and hex as noise, and reads meaning into words.
_CONSONANTS = bytes.maketrans(b"0123456789abcdef", b"ghjklmnpqrstvwxz")
_STEPS_BEFORE_A_REPEAT = 2


class LoggedStep(NamedTuple):
    """It is far quicker to make than a `Step`, and can be measured like one."""

    calls: Sequence[str]
    text: str
    """The fingerprint."""
    error: str | None
    cost: float | None
    tokens: float | None
    score: float | None
    done: bool
    at: float | None
    usage: None = None
    """A log names no model, so its tokens have no price."""
    blocked: None = None

    def whole(self) -> Step:
        work = stand_in(self.text)
        return Step(
            text="" if self.calls else work,
            calls=[ToolCall(name=n, arguments=work[:16], result=work[16:]) for n in self.calls],
            error=self.error,
            cost=self.cost,
            usage=None if self.tokens is None else Usage(input_tokens=int(self.tokens)),
            score=self.score,
            done=self.done,
            at=self.at,
        )


@dataclass(frozen=True)
class LoggedSteps(Sequence[Step]):
    logged: Spooled[LoggedStep]

    def __len__(self) -> int:
        return len(self.logged)

    def __iter__(self) -> Iterator[Step]:
        return map(LoggedStep.whole, self.logged)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | Sequence[Step]:
        return self.logged.map(LoggedStep.whole)[index]

    def around_repeats(self, window: int) -> Iterator[tuple[int, Step]]:
        """By their numbers, the steps that recur within `window` and those just before them.

        Each of the others is unlike any step near it, in every part.
        """
        recent: deque[LoggedStep] = deque()
        latest: dict[str, int] = {}
        wanted: set[int] = set()
        oldest = 1

        def leave() -> Iterator[tuple[int, Step]]:
            nonlocal oldest
            step = recent.popleft()
            if latest.get(step.text) == oldest:
                del latest[step.text]
            if oldest in wanted:
                wanted.remove(oldest)
                yield oldest, step.whole()
            oldest += 1

        for number, step in enumerate(self.logged, 1):
            if step.text:
                if (before := latest.get(step.text)) and number - before <= window:
                    wanted.update([before], range(number - _STEPS_BEFORE_A_REPEAT, number + 1))
                latest[step.text] = number
            recent.append(step)
            if len(recent) > window + _STEPS_BEFORE_A_REPEAT:
                yield from leave()
        while recent and wanted:
            yield from leave()


def stand_in(signature: str) -> str:
    """Text that is the same for equal hashes, and unlike in every part for different ones."""
    if not signature:
        return ""
    digest = blake2b(signature.encode(errors="surrogatepass"), digest_size=16)
    return digest.hexdigest().encode().translate(_CONSONANTS).decode()
