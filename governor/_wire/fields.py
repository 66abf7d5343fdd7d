"""Readers for values that may be JSON or an SDK's objects, and of any wrong shape."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from governor._values.http_errors import ProviderFailure
from governor._values.step import ToolCall
from governor._wire import cline
from governor._wire.values import Prompt, Result

# The ways in which shell tools spell an exit code.
_EXIT_CODE_AT_START = re.compile(
    r"(?:\AExit code:? |\A<returncode>|^Process exited with code )(-?\d+)", re.MULTILINE
)
_EXIT_CODE_AT_END = re.compile(
    r'(?:\(exit_code=|"metadata": ?\{"exit_code": ?|\nExit Code: )(-?\d+)'
    r"(?:[^\n]*\s*\Z|(?:\n[^\n]*){0,2}\nProcess Group PGID: )"
)


def get(value: object, *path: str) -> Any:
    for name in path:
        if type(value) is dict:  # first, since a test for `Mapping` is slow
            value = value.get(name)
        elif value is not None:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def each(value: object, *path: str) -> Sequence[Any]:
    found = get(value, *path)
    return found if isinstance(found, (list, tuple)) else ()


def string(value: object, *path: str) -> str:
    """Text, or an id that was written as a number; empty if there is none."""
    found = get(value, *path)
    return str(found) if isinstance(found, (str, int)) else ""


def count(value: object, *path: str) -> int:
    found = get(value, *path)
    if type(found) is str and found.isdecimal() and len(found) < 15:  # Google's JSON allows that
        return int(found)
    return int(found) if isinstance(found, (int, float)) and 0 <= found <= 10**14 else 0


def as_dict(value: object) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True, warnings=False)
    return value if isinstance(value, dict) else {}


def text_of(content: object) -> str:
    """The text of a string, or of a list of content blocks."""
    return "\n".join(filter(None, map(_text, each(content) or [content])))


def _text(block: object) -> str:
    return string(block) or string(block, "text") or string(block, "refusal")


def output_of(content: object) -> object:
    """A tool's output as text, unless that would hide a part, such as a changing screenshot."""
    blocks = each(content)
    is_text = blocks and all(isinstance(get(block, "text"), str) for block in blocks)
    return text_of(blocks) if is_text else content


def prompt(content: object, *, is_users: bool = True, results: Sequence[Result] = ()) -> Prompt:
    if not is_users:
        return Prompt(rest=[content])
    blocks = each(content) or ([content] if content else [])
    texts, as_text = cline.split([text for block in blocks if (text := _text(block))])
    results = [*results, *(tool_result(None, text) for text in as_text)] if as_text else results
    return Prompt(texts, results, [block for block in blocks if not _text(block)])


def tool_call(name: str, arguments: object, id: str | None = None) -> ToolCall:
    """Arguments are decoded, so that they compare equal to those that the tool is given."""
    if isinstance(arguments, str):
        with suppress(ValueError, TypeError):  # models also write text that is not JSON
            arguments = from_json(arguments or "{}")
    return ToolCall(name=name, arguments=arguments, id=id or None)


def tool_result(id: str | None, content: object, error: bool | None = None) -> Result:
    """Where the format has no error flag, a shell tool's exit code stands for it."""
    output = output_of(content)
    if error is None and isinstance(output, str):
        code = _EXIT_CODE_AT_START.search(output[:200]) or _EXIT_CODE_AT_END.search(output[-200:])
        error = code is not None and int(code[1]) != 0
    return Result(id, output, bool(error))


def failure(error: object) -> ProviderFailure | None:
    """An error that came as data, in a stream or with HTTP 200."""
    text = string(error) or string(error, "message") or string(error, "code") or "an error"
    return ProviderFailure(text, as_dict(error)) if error else None
