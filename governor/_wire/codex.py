"""The results of Codex's `exec` tool, whose scripts print each command's result as JSON.

That holds a random id and a duration, which would make every repeat look new.
"""

import re
from contextlib import suppress

from pydantic_core import from_json

_RESULT = re.compile(r'^\{"chunk_id":.*\}$', re.MULTILINE)
_NOISE = re.compile(r'"(?:chunk_id|wall_time_seconds)": ?(?:"\w{0,64}"|[\d.e+-]{1,32}),?')


def as_shell_output(output: str) -> str:
    """In the words of Codex's own shell tool, or at least without the noise."""
    if not output.startswith("Script "):
        return output
    return _NOISE.sub("", _RESULT.sub(_worded, output))


def _worded(found: re.Match[str]) -> str:
    with suppress(ValueError, KeyError, TypeError):
        result = from_json(found[0])
        if result.get("exit_code") is None:
            state = f"running with session ID {result['session_id']}"
        else:
            state = f"exited with code {result['exit_code']}"
        return f"Process {state}\nOutput:\n{result['output']}"
    return found[0]
