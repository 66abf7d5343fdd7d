"""Pydantic AI's messages and usage, in the wire layer's terms."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequestAttempt,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.settings import ModelSettings

from governor import Usage
from governor._conversation.estimates import Ask
from governor._conversation.history import History
from governor._wire.chat import limit_in, with_limit
from governor._wire.fields import count, each, get, prompt, tool_call
from governor._wire.messages import limit_beside, thinking_below
from governor._wire.routes import provider_at
from governor._wire.usage import usage_of, with_hidden_output, with_options
from governor._wire.values import Message, Reply, Result


def ask_of(request: ModelRequestContext) -> Ask:
    def sent() -> object:
        parts = [message.parts for message in request.messages]
        return [parts, {"tools": request.model_request_parameters}]

    model, settings = _first_model(request), _settings(request)
    extra, asked = settings.get("extra_body"), Usage(model=model.model_name)
    limit = limit_beside(settings.get("anthropic_thinking"), limit_in(settings, extra))
    # Each option has a common name, and one for each provider, as in `openai_service_tier`.
    for prefix in ("", f"{model.system}_"):
        options = {name: settings.get(prefix + name) for name in ("service_tier", "speed")}
        asked = with_options(asked, options)
    return Ask(with_options(asked, extra), sent, limit)


def limited(request: ModelRequestContext, tokens: int) -> ModelRequestContext:
    settings: dict[str, object] = {**(request.model_settings or {}), "max_tokens": tokens}
    if limit_in(extra := _settings(request).get("extra_body")):
        settings["extra_body"] = with_limit(extra, tokens)
    if thinking := thinking_below(_settings(request).get("anthropic_thinking"), tokens):
        settings["anthropic_thinking"] = thinking
    return replace(request, model_settings=cast(ModelSettings, settings))


def _first_model(request: ModelRequestContext) -> Any:
    """A fallback has several."""
    return getattr(request.model, "models", [request.model])[0]


def _settings(request: ModelRequestContext) -> dict[str, Any]:
    return {**(_first_model(request).settings or {}), **(request.model_settings or {})}


class Attempts:
    """The attempts at one request that were billed and then rejected, as by a fallback."""

    def __init__(self, ctx: RunContext[Any]) -> None:
        self._ctx = ctx
        self._paid: list[object] = []
        self._asked, self._total = Usage(), _counts(ctx.usage)
        self._unlisted: list[Reply] = []

    def begin(self, asked: Usage) -> None:
        """An error may not list the earlier attempts, but the run's total has grown by them."""
        total = _counts(self._ctx.usage)
        if self._asked.model and (usage := usage_of(total - self._total, self._asked)):
            self._unlisted.append(Reply(usage=usage))
        self._asked, self._total = asked, total

    def before(self, response: ModelResponse) -> list[Reply]:
        """Those that have not been paid for yet. The caller pays for them and for `response`."""
        attempts = response.failed_attempts or []
        unpaid = self._unpaid(attempts)
        self._paid += [response.usage, *(attempt.usage for attempt in attempts)]
        self._asked, self._unlisted = Usage(), []
        return unpaid

    def before_failure(self, error: BaseException) -> list[Reply]:
        listed = each(error, "attempts") or each(error, "_pydantic_ai_failed_attempts")
        return self._unpaid(listed) or self._unlisted

    def cut_by(self, error: BaseException) -> Reply | None:
        """What a stream had given when it broke."""
        cut = get(error, "_pydantic_ai_partial_response")
        if self._ctx.messages and get(self._ctx.messages[-1], "state") == "interrupted":
            cut = self._ctx.messages[-1]
        return reply_of(cut) if get(cut, "parts") or get(cut, "usage", "total_tokens") else None

    def _unpaid(self, attempts: Sequence[ModelRequestAttempt]) -> list[Reply]:
        usages = (
            _usage(attempt.usage, Usage(model=attempt.model_name, provider=attempt.provider_name))
            for attempt in attempts
            if attempt.usage and not any(attempt.usage is paid for paid in self._paid)
        )
        return [Reply(usage=usage) for usage in usages if usage]


def history_of(messages: Sequence[ModelMessage]) -> History:
    return History(list(messages), _message)


def _message(message: ModelMessage) -> Message:
    if isinstance(message, ModelResponse):
        return _said(message)
    results = [
        Result(part.tool_call_id, part.content, part.outcome not in ("success", "skipped"))
        for part in message.parts
        if isinstance(part, ToolReturnPart)
    ]
    contents = [part.content for part in message.parts if isinstance(part, UserPromptPart)]
    return prompt([block for c in contents for block in each(c) or [c]], results=results)


def takes_only_results(messages: Sequence[ModelMessage]) -> bool:
    """Whether a tool of the provider's is still running, so that it would refuse a nudge."""
    reply = next((each for each in reversed(messages) if isinstance(each, ModelResponse)), None)
    kinds = [part.part_kind for part in reply.parts] if reply else []
    return kinds.count("builtin-tool-call") > kinds.count("builtin-tool-return")


def _said(response: ModelResponse) -> Reply:
    calls = [tool_call(c.tool_name, c.args or {}, c.tool_call_id) for c in response.tool_calls]
    return Reply(response.text or "", calls)


def reply_of(response: ModelResponse) -> Reply:
    details, cost = response.provider_details, response.usage.cost
    provider = response.pricing_provider or provider_at(response.provider_url or "")
    asked = Usage(model=response.model_name, provider=provider or response.provider_name)
    # Pydantic AI fills in the list price as the cost, which must not outrank `Budget(prices=)`.
    is_reported = cost is not None and (get(details, "cost") or cost != _list_price(response))
    return _said(response)._replace(
        usage=_usage(response.usage, with_options(asked, details)),
        cost=float(cost or 0) if is_reported else None,
    )


def _usage(usage: object, asked: Usage) -> Usage | None:
    return usage_of(with_hidden_output(_counts(usage), 0), asked)


def _counts(usage: object) -> Counter[str]:
    """They have genai-prices' names already."""
    names = (name for name in vars(usage) if name.endswith(("_tokens", "_searches")))
    return Counter({name: count(usage, name) for name in names})


def _list_price(response: ModelResponse) -> object:
    with suppress(LookupError, ValueError, AssertionError):
        return response.cost().total_price
    return None
