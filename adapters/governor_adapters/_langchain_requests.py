"""What a LangChain request may cost, and the changes that a run makes to it."""

from collections.abc import Mapping
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from governor._conversation.conversation import conversation_of
from governor._conversation.estimates import Ask
from governor._conversation.nudges import Nudges
from governor._wire.chat import LIMIT_NAMES, limit_in, with_limit
from governor._wire.fields import count, each, get
from governor._wire.messages import limit_beside, thinking_below
from governor._wire.usage import with_options
from governor_adapters._agent_run import AgentRun
from governor_adapters._langchain_messages import asked_of, history_of, nudge_after


def ask_of(request: ModelRequest[Any]) -> Ask:
    def sent() -> object:
        messages = [[m.content, each(m, "tool_calls")] for m in request.messages]
        tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
        return [request.system_prompt, messages, {"tools": tools}, request.response_format]

    model, settings = request.model, request.model_settings
    extra = _extra_body(request)
    named = limit_in(settings if limit_in(settings) else model, extra)
    limit = limit_beside(_thinking(request), named)
    limit = limit._replace(choices=count(settings, "n") or count(model, "n") or 1)
    can_be_limited = any(name in type(model).model_fields for name in LIMIT_NAMES)
    asked = with_options(with_options(asked_of(model), settings), extra)
    return Ask(asked, sent, limit, can_be_limited)


def limited(request: ModelRequest[Any], tokens: int) -> ModelRequest[Any]:
    changes: dict[str, Any] = dict.fromkeys(LIMIT_NAMES, tokens)
    if thinking := thinking_below(_thinking(request), tokens):
        changes["thinking"] = thinking
    if limit_in(extra := _extra_body(request)):
        changes["extra_body"] = with_limit(extra, tokens)

    def among(names: Mapping[str, object]) -> dict[str, Any]:
        return {name: value for name, value in changes.items() if name in names}

    model, settings = request.model, request.model_settings
    return request.override(
        model=model.model_copy(update=among(type(model).model_fields)),
        model_settings=settings | among(settings),
    )


def with_approvals(request: ModelRequest[Any], agent: AgentRun) -> ModelRequest[Any]:
    """An approval comes too late for the graph's state, so each request is given its message."""
    conversation, message = conversation_of(agent.run), agent.with_approval(None)
    if message and nudge_after(request.messages, message) is None:
        conversation.put_off(message)
        message = None
    messages = conversation.part(Nudges).insert(history_of(request.messages), message, _add)
    return request.override(messages=messages)


def _add(messages: list[BaseMessage], text: str) -> None:
    if (message := nudge_after(messages, text)) is not None:
        if message.id is not None and message.id == messages[-1].id:
            messages.pop()
        messages.append(message)


def _extra_body(request: ModelRequest[Any]) -> object:
    return request.model_settings.get("extra_body") or get(request.model, "extra_body")


def _thinking(request: ModelRequest[Any]) -> object:
    return request.model_settings.get("thinking") or get(request.model, "thinking")
