"""What the gateway answers in place of an upstream."""

from governor._values.clip import clip_text
from governor._values.stop import Kind, Stop
from governor._wire.errors import Errors


class Problem(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, f"governor: {message}"
        self.code: str | None = None
        self.headers = {} if status >= 500 else {"x-should-retry": "false"}


def refusal(stop: Stop, errors: Errors, *, can_be_lifted: bool = False) -> Problem:
    if stop.kind is Kind.OUTAGE:
        return store_down(stop.reason)
    advice = ". Send a new message to go on." if can_be_lifted else ""
    problem = Problem(errors.stop_status, f"{stop.status}: {reason_for(stop)}{advice}")
    problem.code = f"governor_{stop.status}"
    problem.headers["x-governor-status"] = str(stop.status)
    return problem


def store_down(reason: object) -> Problem:
    return Problem(503, f"the request was not sent, because the store is down: {reason}")


def reason_for(stop: Stop) -> str:
    """The runtime's advice names Python's arguments."""
    if stop.kind is not Kind.UNKNOWN_COST:
        return clip_text(stop.reason)
    cause = stop.reason.partition("; give ")[0]
    return f"{cause}; give --reserve, or add a model that has no price to [prices] in a policy file"
