"""The exceptions that users raise or catch."""

from typing import Any

from governor._values.outcome import Outcome


class Stopped(Exception):
    """The governor ended the run; `outcome` says why and holds the work done so far."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"{outcome.status}: {outcome.reason}")
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopped, (self.outcome,)

    @staticmethod
    def find(error: BaseException) -> "Stopped | None":
        """The `Stopped` in `error`, however deep a framework wrapped it in groups and causes."""
        pending, seen = [error], set()
        while pending:
            current = pending.pop()
            if isinstance(current, Stopped):
                return current
            if id(current) in seen:
                continue
            seen.add(id(current))
            if isinstance(current, BaseExceptionGroup):
                pending += reversed(current.exceptions)
            if current.__cause__ is not None:
                pending.append(current.__cause__)
        return None


class PermanentError(Exception):
    """Raise it from a step to end the run as failed at once."""


class ApprovalError(ValueError):
    """An approval was not taken. The message says why, or what to add."""


class MissingLabel(LookupError):
    """A budget's key names a label that the run lacks. The message quotes only the policy."""


class StoreError(Exception):
    """A store cannot be used. The message names the cause and never holds a password."""


def caused_by(error: object, kinds: tuple[type[BaseException], ...]) -> bool:
    """Whether `error` is of one of these kinds, or is a group with one in it."""
    if isinstance(error, BaseExceptionGroup) and kinds:
        return error.subgroup(kinds) is not None
    return isinstance(error, kinds)


def is_cancellation(error: BaseException) -> bool:
    """Whether `error` ends work from outside, as a cancellation or Ctrl-C does."""
    if isinstance(error, SystemExit):
        return not error.code
    return not isinstance(error, Exception)
