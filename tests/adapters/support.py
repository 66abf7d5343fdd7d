"""What the adapters' tests share: a governor that keeps its events, a tool, and scripts."""

import itertools
import json
import ssl
from dataclasses import replace

import pytest

from governor import Budget, Condition, Governor
from tests.adapters.provider import PRICES, Say

STUCK = Say(calls=[("read_file", {"path": "missing.txt"})])
DONE = Say("done")

_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them is slow


def read_file(path: str) -> str:
    """Read a file."""
    return f"Error: no such file: {path}" if path.startswith("missing") else f"text of {path}"


def reads(*paths):
    return Say(calls=[("read_file", {"path": path}) for path in paths])


def busy():
    """A script that never repeats itself and never ends."""
    names = itertools.cycle(["alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta"])
    return lambda request: reads(next(names))


def greedy():
    """As `busy`, with a token for each four bytes of the request and the longest reply allowed."""
    work = busy()

    def script(request):
        sent, written = len(json.dumps(request.body)) // 4, request.output_limit or 100_000
        return replace(work(request), fresh=sent, cached=0, output=written)

    return script


def budget(usd=0.35, **options):
    return Budget(usd, prices=PRICES, **options)


class Refuses(Condition):
    """Stands in for a loop detector that has come to refuse one call."""

    def __init__(self, arguments):
        self.arguments = arguments

    def check(self, run, step):
        return None

    def _refusal(self, run, name, arguments):
        return "Refused." if (name, arguments) == ("read_file", self.arguments) else None


class Watched(Condition):
    """A governor, with the steps and the events of its runs."""

    def __init__(self, *conditions, **options):
        self.steps, self.events = [], []
        self.governor = Governor(
            self, *conditions, log=False, on_event=self.events.append, **options
        )

    def check(self, run, step):
        self.steps.append(step)

    def named(self, name):
        return [event for event in self.events if event["event"] == name]

    @property
    def ending(self):
        (ending,) = self.named("run_ended")
        return ending


def client_of(sdk, provider, *, is_async=False, **options):
    module, httpx2 = pytest.importorskip(sdk), pytest.importorskip("httpx2")
    name = {"openai": "OpenAI", "anthropic": "Anthropic"}[sdk]
    http = httpx2.AsyncClient if is_async else httpx2.Client
    return getattr(module, f"Async{name}" if is_async else name)(
        base_url=provider.url + ("/v1" if sdk == "openai" else ""),
        api_key="test",
        http_client=http(verify=_NO_CERTIFICATES, trust_env=False),
        **options,
    )
