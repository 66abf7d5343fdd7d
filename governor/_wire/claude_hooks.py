"""What Claude Code tells a hook, be that a command or a callback of the Claude Agent SDK."""

from governor._values.step import ToolCall
from governor._wire.fields import get, output_of, string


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
