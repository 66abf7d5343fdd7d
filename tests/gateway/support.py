"""A gateway in the test's own process, and an agent that speaks each format with no SDK."""

import asyncio
import json
import uuid
from typing import NamedTuple

import pytest

from governor._cli.serving import rules_from
from governor._config.schema import checked
from governor._gateway.server import Gateway
from governor._gateway.sessions import Sessions
from governor._gateway.upstreams import Upstreams
from tests.adapters.provider import MODEL, PRICES
from tests.adapters.support import read_file

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": f"/v1beta/models/{MODEL}:generateContent",
}
NUDGE = "You may be in a loop"
each_format = pytest.mark.parametrize("api", PATHS)
each_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


class _Reachable:
    def post(self, path, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.post(self.url + path, data=data, headers=headers, allow_redirects=False)


class Running(_Reachable):
    """It has a budget of its own in the store, which `balance` reads."""

    def __init__(self, http, upstream, settings):
        self.http, self.events, self.url = http, [], None
        options = {name: settings.pop(name) for name in ("token", "patience_s") if name in settings}
        nudges, self.key = settings.pop("nudges", True), uuid.uuid4().hex
        budgets = [{"usd": 1000, "key": self.key}, *settings.pop("budgets", [])]
        settings = checked({"prices": PRICES, "budgets": budgets, **settings})
        rules = rules_from(settings, nudges=nudges, on_event=self.events.append)
        self.governor, self.sessions = rules.session, Sessions(rules)
        upstreams = Upstreams({"model": upstream})
        patience = options.get("patience_s", 60)
        self.gateway = Gateway(self.sessions, upstreams, options.get("token"), patience)

    def named(self, name):
        return [event for event in self.events if event["event"] == name]

    @property
    def balance(self):
        (balance,) = self.governor.balances_sync(key=self.key)
        return balance


class Remote(_Reachable):
    def __init__(self, http, process):
        self.http, self.process, self.url = http, process, process.url


class Answer(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def events(self):
        lines = [line[6:] for line in self.text.splitlines() if line.startswith("data: {")]
        return [json.loads(line) for line in lines]

    @property
    def message(self):
        """That of the error, in a body or in a stream."""
        found = self.events or [json.loads(self.text)]
        return next(each["error"]["message"] for each in found if each.get("error"))


async def answer_to(request):
    async with request as response:
        return Answer(response.status, response.headers, await response.text())


class Agent:
    """It takes the model's replies from `provider`, so that it need not parse streams."""

    def __init__(self, provider, api="chat", stream=False, task="Fix it", **headers):
        self.provider, self.api, self.stream, self.headers = provider, api, stream, headers
        self.history, self.fields = [], {}
        self.say(task)

    def say(self, text):
        said = {"parts": [{"text": text}]} if self.api == "gemini" else {"content": text}
        self.history.append({"role": "user", **said})

    def send(self, gateway):
        path, body = PATHS[self.api], {"model": MODEL, "stream": self.stream}
        if self.api == "gemini":
            body = {"contents": self.history}
            path = path.replace(
                ":generateContent",
                ":streamGenerateContent?alt=sse" * self.stream or ":generateContent",
            )
        else:
            body["input" if self.api == "responses" else "messages"] = self.history
        return gateway.post(f"/model{path}", body | self.fields, **self.headers)

    async def step(self, gateway):
        before = len(self.provider.requests)
        answer = await answer_to(self.send(gateway))
        if answer.status == 200 and len(self.provider.requests) > before:
            self.history += getattr(self, f"_{self.api}")(self.provider.last_reply)
        return answer

    async def until_refused(self, *gateways):
        for number in range(20):
            if (answer := await self.step(gateways[number % len(gateways)])).status != 200:
                return answer
        raise AssertionError("it was never refused")

    def _chat(self, reply):
        yield (message := reply["choices"][0]["message"])
        for call in message.get("tool_calls", ()):
            result = read_file(**json.loads(call["function"]["arguments"]))
            yield {"role": "tool", "tool_call_id": call["id"], "content": result}

    def _responses(self, reply):
        yield from reply["output"]
        for call in (item for item in reply["output"] if item["type"] == "function_call"):
            result = read_file(**json.loads(call["arguments"]))
            yield {"type": "function_call_output", "call_id": call["call_id"], "output": result}

    def _messages(self, reply):
        yield {"role": "assistant", "content": reply["content"]}
        if results := [
            {"type": "tool_result", "tool_use_id": use["id"], "content": read_file(**use["input"])}
            for use in reply["content"]
            if use["type"] == "tool_use"
        ]:
            yield {"role": "user", "content": results}

    def _gemini(self, reply):
        yield (content := reply["candidates"][0]["content"])
        if results := [
            {
                "functionResponse": {
                    "name": c["name"],
                    "response": {"output": read_file(**c["args"])},
                }
            }
            for part in content["parts"]
            if (c := part.get("functionCall"))
        ]:
            yield {"role": "user", "parts": results}


async def eventually(check):
    async with asyncio.timeout(20):
        while not (found := check()):
            await asyncio.sleep(0.005)
    return found
