"""The same conversation gives the same steps, costs and verdicts, live and from its transcript."""

import json

import pytest

from governor import Condition, Governor, read_runs
from tests.adapters.agents import governed
from tests.adapters.provider import MODEL, Provider, Say
from tests.adapters.support import STUCK, budget, client_of, reads

REMINDER = "<system-reminder>The date is day {n}.</system-reminder>"
OWN_KEY = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.04}}
SEARCHED = Say("I looked it up.", provider_calls=["web_search"])


def result_of(path):
    return "Exit code: 1\nno such file" if path.startswith("missing") else f"text of {path}"


# Each turn is the model's reply, and what is then said in the user's role.
CONVERSATIONS = {
    "healthy": [
        (reads("a", "b"), None),
        (Say("Next.", reads("c").calls), None),
        (Say("Done"), None),
    ],
    "a loop": [(STUCK, None)] * 20,
    "a script says continue": [(STUCK, "continue")] * 20,
    "a script says continue to words": [(Say("I cannot do that."), "continue")] * 20,
    "a harness adds reminders": [(STUCK, REMINDER.format(n="I" * n)) for n in range(20)],
    "a person steers": [(reads("a"), f"Try {'again ' * n}") for n in range(8)]
    + [(Say("Done"), None)],
    "a reported cost": [(Say(calls=reads(p).calls, usage=OWN_KEY), None) for p in "abc"]
    + [(Say("Done", usage=OWN_KEY), None)],
    "the budget runs out": [(reads("x" * n), None) for n in range(1, 30)],
    "ids are missing": [(Say(calls=reads("a", "missing").calls, id=""), None)] * 20,
    "the provider runs a tool": [(SEARCHED, "And the other one?"), (SEARCHED, None)],
}


def chat(reply):
    message = reply["choices"][0]["message"]
    calls = [(c["id"], c["function"]["arguments"]) for c in message.get("tool_calls", ())]
    results = [
        {"role": "tool", "tool_call_id": id, "content": result_of(**json.loads(arguments))}
        for id, arguments in calls
    ]
    return [message], results


def responses(reply):
    return reply["output"], [
        {
            "type": "function_call_output",
            "call_id": item["call_id"],
            "output": result_of(**json.loads(item["arguments"])),
        }
        for item in reply["output"]
        if item["type"] == "function_call"
    ]


def messages(reply):
    results = [
        {"type": "tool_result", "tool_use_id": block["id"], "content": result_of(**block["input"])}
        for block in reply["content"]
        if block["type"] == "tool_use"
    ]
    said = [{"role": "assistant", "content": reply["content"]}]
    return said, [{"role": "user", "content": results}] if results else []


class Seen(Condition):
    """A governor, and what it made of each step."""

    def __init__(self):
        self.steps, self.judged = [], []
        self.governor = Governor(self, budget(2.05), log=False, on_event=self._note)

    def check(self, run, step):
        self.steps.append((step.text, step.calls))

    def _note(self, event):
        fields = ("cost", "tokens", "action", "condition", "fingerprint", "status", "spent")
        if event["event"] in ("iteration", "run_ended"):
            self.judged.append({name: event.get(name) for name in fields})


@pytest.fixture(scope="module")
def provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.mark.parametrize("name", CONVERSATIONS)
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("api", [chat, responses, messages])
def test_steps_costs_and_verdicts_are_equal(provider, tmp_path, api, stream, name):
    sdk = "anthropic" if api is messages else "openai"
    client, turns = governed(sdk, client_of(sdk, provider)), CONVERSATIONS[name]
    provider.says(*(say for say, _ in turns))
    history = [{"role": "user", "content": "Go."}]
    transcript = list(history)

    def ask():
        request = {"model": MODEL, "stream": stream}
        if api is responses:
            return client.responses.create(**request, input=history)
        endpoint = client.messages if api is messages else client.chat.completions
        return endpoint.create(**request, messages=history, max_tokens=2000)

    live, replayed = Seen(), Seen()
    with live.governor.start_sync(task="Go.") as run:
        for _, words in turns:
            list(ask())
            reply = provider.last_reply
            (*said, last), heard = api(reply)
            heard += [{"role": "user", "content": words}] if words else []
            history += [*said, last, *heard]
            transcript += [*said, last | {"model": MODEL, "usage": reply["usage"]}, *heard]

    path = tmp_path / "conversation.json"
    path.write_text(json.dumps(transcript))
    (recorded,) = read_runs(path)
    with replayed.governor.start_sync(task=recorded.task) as again:
        for step in recorded.steps:
            again.record(step, ticket=again.admit())
        if run.outcome.status == "exhausted":
            again.admit()

    assert replayed.steps == live.steps
    assert replayed.judged == live.judged
    is_loop = any(word in name for word in ("loop", "script", "harness", "missing"))
    expected = "halted" if is_loop else "exhausted" if "budget" in name else "complete"
    assert run.outcome.status == expected
