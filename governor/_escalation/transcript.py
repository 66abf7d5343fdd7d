"""A run as the bracket text that a classifier reads."""

from collections.abc import Sequence

from governor._values.step import Step


def render(task: str, steps: Sequence[Step]) -> str:
    """The task and the newest steps."""
    blocks = [f"[user]\n{task}"]
    for step in steps:
        calls = [f"[tool_call {call.name}] {call.arguments}" for call in step.calls]
        blocks.append("\n".join(["[assistant]", step.text, *calls]))
        blocks += [f"[tool_result]\n{call.result}" for call in step.calls]
    return "\n\n".join(blocks)
