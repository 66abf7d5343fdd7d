"""Gemini's generateContent, on the Gemini API and on Vertex AI."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic.alias_generators import to_snake

from governor._values.step import Usage
from governor._wire.api import Api, Body, Stream
from governor._wire.errors import GeminiErrors
from governor._wire.fields import as_dict, count, each, get, prompt, string, tool_call, tool_result
from governor._wire.usage import dearest_medium, named, with_options
from governor._wire.values import Message, OutputLimit, Reply, Result

_MODEL_IN_PATH = re.compile(r"/models/([^/:?]+):")
_SEARCHES_BILLED_BY_PROMPT = re.compile(r"gemini-[12]\b")
_HEAD = ("modelVersion", "usageMetadata", "error")


class Gemini(Api):
    history_field = "contents"
    errors = GeminiErrors()

    def asked(self, url: str, body: Body) -> Usage:
        model = _MODEL_IN_PATH.search(url)
        asked = named(super().asked(url, body), model[1] if model else "")
        return with_options(asked, {"service_tier": _field(body, "serviceTier")})

    def is_streamed(self, url: str, body: Body) -> bool:
        return url.partition("?")[0].endswith(":streamGenerateContent")

    def streams_events(self, url: str) -> bool:
        return "alt=sse" in url.partition("?")[2]

    def messages(self, body: Body) -> list[Any]:
        return _listed(body.get("contents"))

    def message(self, message: object) -> Message:
        parts = _listed(get(message, "parts"))
        if _is_models(message):
            return _model(parts)
        responses = [_field(part, "functionResponse") for part in parts]
        rest = [part for part, response in zip(parts, responses, strict=True) if not response]
        return prompt(rest, results=[result(each) for each in responses if each])

    def takes_nudge(self, messages: Sequence[Any]) -> bool:
        return bool(messages) and not _is_models(messages[-1])

    def add_nudge(self, messages: list[Any], text: str, model: str = "") -> None:
        """In a turn of its own: that of the results must have one part for each call."""
        messages.append({"role": "user", "parts": [{"text": text}]})

    def instructions(self, body: Body) -> object:
        return _field(body, "systemInstruction")

    def forces_tool(self, body: Body) -> bool:
        calling = _field(_field(body, "toolConfig"), "functionCallingConfig")
        allowed = each(_field(calling, "allowedFunctionNames"))
        return string(calling, "mode").upper() == "ANY" and len(allowed) == 1

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        config = _field(body, "generationConfig")
        named, choices = (count(_field(config, n)) for n in ("maxOutputTokens", "candidateCount"))
        medium = dearest_medium(_field(config, "responseModalities"))
        return OutputLimit(named or None, choices=choices or 1, medium=medium)

    def limited(self, body: Body, asked: Usage, tokens: int) -> dict[str, Any]:
        config = as_dict(_field(body, "generationConfig"))
        limit = {_spelling(config, "maxOutputTokens"): tokens}
        return {_spelling(body, "generationConfig"): config | limit}

    def stream(self, body: Body) -> Stream:
        return _Chunks(body)

    def said(self, response: object) -> Reply:
        candidate = next(iter(each(response, "candidates")), None)
        searches = len(
            set(filter(None, map(string, each(candidate, "groundingMetadata", "webSearchQueries"))))
        )
        if _SEARCHES_BILLED_BY_PROMPT.search(string(response, "modelVersion")):
            searches = min(searches, 1)
        said = _model(each(candidate, "content", "parts"))
        return said._replace(provider_calls=[*said.provider_calls, *["web_search_call"] * searches])

    def billed(self, said: Reply, response: object, asked: Usage | None = None) -> Reply:
        usage = get(response, "usageMetadata")
        # Vertex AI names the tier as a kind of traffic, such as ON_DEMAND_PRIORITY.
        traffic = (
            string(usage, "trafficType").replace("ON_DEMAND_", "").replace("ON_DEMAND", "standard")
        )
        tier = string(usage, "serviceTier") or traffic
        usual = {"model": get(response, "modelVersion"), "usage": usage, "service_tier": tier}
        return super().billed(said, usual, asked)


GEMINI = Gemini()


def result(function_response: object) -> Result:
    """By convention the response is `{"output": ...}` or `{"error": ...}`."""
    response = as_dict(get(function_response, "response"))
    content = next(iter(response.values())) if len(response) == 1 else response
    if images := each(function_response, "parts"):
        content = [content, *images]
    return tool_result(
        string(function_response, "id"), content, bool(response.get("error")) or None
    )


def _model(parts: Sequence[object]) -> Reply:
    calls = filter(None, (_field(part, "functionCall") for part in parts))
    return Reply(
        "".join(string(part, "text") for part in parts if not get(part, "thought")),
        [tool_call(string(c, "name"), get(c, "args") or {}, string(c, "id")) for c in calls],
        provider_calls=["code_execution" for part in parts if _field(part, "executableCode")],
    )


def _is_models(message: object) -> bool:
    return get(message, "role") in ("model", "assistant")


def _field(value: object, name: str) -> Any:
    """A request may spell a field either way."""
    return get(value, name) or get(value, _snake(name))


def _spelling(value: Body, name: str) -> str:
    return _snake(name) if _snake(name) in value else name


_snake = cache(to_snake)


def _listed(value: object) -> list[Any]:
    """A request may give one object in place of a list."""
    return list(each(value)) or ([value] if value else [])


class _Chunks(Stream):
    def __init__(self, body: Body) -> None:
        self._unfinished = count(_field(_field(body, "generationConfig"), "candidateCount")) or 1
        self._head: dict[str, object] = {}
        self._parts: list[object] = []
        self._grounding: object = None

    def add(self, event: object) -> bool:
        self._head |= {name: found for name in _HEAD if (found := get(event, name))}
        for candidate in each(event, "candidates"):
            self._unfinished -= bool(get(candidate, "finishReason"))
            parts = each(candidate, "content", "parts")
            self.characters += sum(len(string(part, "text")) for part in parts)
            if count(candidate, "index") == 0:
                self._parts += parts
                self._grounding = get(candidate, "groundingMetadata") or self._grounding
        self.is_ending |= self._unfinished <= 0 or bool(get(event, "promptFeedback", "blockReason"))
        return True

    def response(self) -> object:
        candidate = {"content": {"parts": self._parts}, "groundingMetadata": self._grounding}
        return {**self._head, "candidates": [candidate]}
