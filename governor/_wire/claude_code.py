"""What Claude Code tells of itself: to a hook, to the Claude Agent SDK, and in its output."""

from governor._values.http_errors import ProviderFailure
from governor._values.step import ToolCall, Usage
from governor._wire.fields import as_dict, count, get, output_of, string, text_of
from governor._wire.usage import together, tokens

LONGEST_HOOK_SECONDS = 2_000_000
"""The agent goes on when a hook times out, and ours may wait for an approval or for a budget.
JavaScript's timers hold little more."""
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def is_from_person(event: object) -> bool:
    """The notice that a background task has ended is submitted as a prompt, too."""
    return not string(event, "prompt").lstrip().startswith("<task-notification>")


def call_in(fields: object) -> ToolCall:
    """From an event about one call, or from an entry of a batch."""
    name, arguments = string(fields, "tool_name"), get(fields, "tool_input")
    if name == "Bash" and isinstance(arguments, dict):
        # A caption, which the model rewords as it repeats.
        arguments = {key: value for key, value in arguments.items() if key != "description"}
    result = output_of(get(fields, "tool_response"))
    return ToolCall(
        name=name,
        arguments=arguments,
        result=result,
        error=string(result).startswith("<tool_use_error>"),
        id=string(fields, "tool_use_id") or None,
    )


def usage_by_model(models: object) -> Usage | None:
    """The tokens in a `modelUsage` block, which counts sub-agents too."""
    return together(
        [
            tokens({name: count(used, key) for name, key in _COUNTS.items()}, Usage(model=model))
            for model, used in as_dict(models).items()
        ]
    )


def saved_totals(line: object) -> tuple[float, int] | None:
    """The dollars and tokens in a session file's `cost-state` line."""
    usd = get(line, "totalCostUSD")
    if get(line, "type") != "cost-state" or not isinstance(usd, int | float):
        return None
    return usd, size(usage_by_model(get(line, "modelUsage")))


def size(usage: Usage | None) -> int:
    return usage.input_tokens + usage.output_tokens if usage else 0


def failure_in(result: object) -> ProviderFailure | None:
    """`subtype` can be "success" after the API has refused a request."""
    if not get(result, "is_error"):
        return None
    causes = string(result, "result"), text_of(get(result, "errors")), string(result, "subtype")
    status = count(result, "api_error_status") or None
    return ProviderFailure(next(filter(None, causes), "error"), status=status)
