"""LangChain's messages and usage, in the wire layer's terms."""

from collections import Counter
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from governor import Usage
from governor._conversation.history import History
from governor._wire.chat import alternates, with_text
from governor._wire.fields import as_dict, count, each, get, prompt, string, tool_call, tool_result
from governor._wire.messages import takes_only_results
from governor._wire.responses import RESPONSES
from governor._wire.routes import provider_at
from governor._wire.usage import (
    named,
    reported_cost,
    tokens,
    usage_of,
    with_fees,
    with_hidden_output,
    with_options,
)
from governor._wire.values import Message, Prompt, Reply

_URL_FIELDS = ("openai_api_base", "azure_endpoint", "anthropic_api_url", "base_url")


def history_of(messages: Sequence[BaseMessage]) -> History:
    return History(messages, _message)


def nudge_after(messages: Sequence[BaseMessage], text: str) -> BaseMessage | None:
    """The message to add or, by its id, to replace. None if the provider would refuse it now."""
    reply = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    if reply is not None and takes_only_results(reply.content):
        return None
    if (
        reply is not None
        and reply is not messages[-1]
        and alternates(_model_of(reply.response_metadata))
    ):
        return messages[-1].model_copy(update={"content": with_text(messages[-1].content, text)})
    return HumanMessage(text)


def asked_of(model: object, provider: str = "") -> Usage:
    """`model` is a chat model, or its settings."""
    url = next(filter(None, (string(model, name) for name in _URL_FIELDS)), "")
    asked = Usage(model=_model_of(model) or None, provider=provider_at(url) or provider or None)
    return with_options(asked, model)


def reply_of(message: AIMessage, asked: Usage) -> Reply:
    metadata = message.response_metadata
    served = with_options(named(asked, _model_of(metadata)), metadata)
    # Some integrations keep the provider's own usage block, which says the most.
    block = metadata.get("token_usage") or metadata.get("usage")
    usage = tokens(block, served) or _usage(message.usage_metadata, served)
    hosted = RESPONSES.said({"output": each(message.content)}).provider_calls
    is_cached = get(message.usage_metadata, "total_cost") == 0
    cost = 0 if is_cached else reported_cost({**metadata, **as_dict(block)})
    return _said(message)._replace(usage=with_fees(usage, hosted), cost=cost)


def _usage(counts: object, served: Usage) -> Usage | None:
    def detail(side: str, *endings: str) -> int:
        """Integrations split these by service tier and by lifetime."""
        details = as_dict(get(counts, f"{side}_token_details"))
        return sum(count(details, key) for key in details if key.endswith(endings))

    by_lifetime = detail("input", "5m_input_tokens", "1h_input_tokens")
    found = Counter(
        input_tokens=count(counts, "input_tokens"),
        output_tokens=count(counts, "output_tokens"),
        cache_read_tokens=detail("input", "cache_read"),
        cache_write_tokens=detail("input", "cache_creation") or by_lifetime,
        cache_write_1h_tokens=detail("input", "1h_input_tokens"),
        input_audio_tokens=detail("input", "audio"),
        output_audio_tokens=detail("output", "audio"),
        output_reasoning_tokens=detail("output", "reasoning"),
    )
    return usage_of(with_hidden_output(found, count(counts, "total_tokens")), served)


def _model_of(source: object) -> str:
    return string(source, "model_name") or string(source, "model") or string(source, "model_id")


def _message(message: BaseMessage) -> Message:
    if isinstance(message, AIMessage):
        return _said(message)
    if isinstance(message, ToolMessage):
        has_failed = message.status == "error" or None
        return Prompt(results=[tool_result(message.tool_call_id, message.content, has_failed)])
    return prompt(message.content, is_users=isinstance(message, HumanMessage))


def _said(message: AIMessage) -> Reply:
    calls = [tool_call(call["name"], call["args"], call["id"]) for call in message.tool_calls]
    return Reply(str(message.text), calls)
