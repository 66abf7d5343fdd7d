"""Small pieces that many tests share."""

import functools
import inspect
import itertools

import anyio
import pytest

from governor import Classification, Governor, Step, ToolCall

_numbers = itertools.count()


def on_both_loops(test):
    """Run an async test on asyncio and on trio."""

    @functools.wraps(test)
    def run(*args, backend, **kwargs):
        anyio.run(functools.partial(test, *args, **kwargs), backend=backend)

    signature = inspect.signature(test)
    backend = inspect.Parameter("backend", inspect.Parameter.KEYWORD_ONLY)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), backend])
    del run.__wrapped__
    return pytest.mark.parametrize("backend", ["asyncio", "trio"])(run)


def quiet(*conditions, **settings):
    return Governor(*conditions, **{"log": False, "backoff": 0, **settings})


def new_step(**fields):
    """A step unlike any other."""
    n = next(_numbers)
    call = ToolCall(name="read_file", arguments={"path": f"part_{n}.py"}, result=f"def part_{n}()")
    return Step(**{"calls": [call], **fields})


def same_step(**fields):
    call = ToolCall(name="run_tests", arguments={"path": "tests"}, result="1 failed", error=True)
    return Step(calls=[call], **fields)


def script(*items):
    """A step function that returns or raises each item in turn, and then the last for ever."""
    remaining = itertools.chain(items, itertools.repeat(items[-1]))

    async def step(run):
        item = next(remaining)
        if isinstance(item, BaseException):
            raise item
        return item() if callable(item) else item

    return step


def costing(cost):
    return script(lambda: new_step(cost=cost))


async def hang(run=None):
    await anyio.sleep(60)
    raise AssertionError("the step was never cancelled")


class Events(list):
    """An `on_event` listener that keeps what it hears."""

    __call__ = list.append

    def named(self, name):
        return [event for event in self if event["event"] == name]


class HttpError(Exception):
    def __init__(self, status_code, **headers):
        super().__init__(f"HTTP {status_code}")
        self.status_code = status_code
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class ScriptedClassifier:
    ANSWERS = {  # noqa: RUF012
        "looping": {"progressing": 0.01, "stuck": 0.03, "looping": 0.96, "repeating": 0.9},
        "stuck": {"progressing": 0.2, "stuck": 0.5, "looping": 0.3, "repeating": 0.2},
        "progressing": {"progressing": 0.9, "stuck": 0.05, "looping": 0.05, "repeating": 0.1},
    }

    def __init__(self, answer, cost=0.0):
        self.answer, self.cost, self.transcripts = answer, cost, []

    async def classify(self, transcript):
        self.transcripts.append(transcript)
        if self.answer == "down":
            raise ConnectionError(f"could not send {transcript}")
        if self.answer == "hang":
            await hang()
        if self.answer == "nonsense":
            return {"looping": 7}
        return Classification(**self.ANSWERS[self.answer], completion=1, cost=self.cost)
