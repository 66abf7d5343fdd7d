"""A whole tool-using agent: the chat completions protocol over httpx, and real tools.

    OPENROUTER_API_KEY=... python examples/tool_agent.py --model openai/gpt-5-mini

It has to mend a function in a temporary folder until a test passes. The folder is no sandbox: the
test runs the code that the model wrote, as you.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import anyio
import httpx

from governor import Budget, Deadline, Governor, MaxIterations, Outcome, Run, Step, ToolCall, Usage

TASK = "mean() in stats.py is wrong. Fix it, run the test, and say when you are done."
SOURCE = "def mean(values):\n    return sum(values) / (len(values) + 1)\n"
# Kept out of the folder, so that the agent cannot pass it by editing it.
TEST = "from stats import mean; assert mean([1, 2, 6]) == 3, 'the mean of 1, 2 and 6 is 3'"


def tool(name: str, description: str, *parameters: str) -> dict:
    properties = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("read_file", "Read a file.", "path"),
    tool("write_file", "Replace a file's text.", "path", "text"),
    tool("run_test", "Run the test."),
]


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder).resolve()
        (self.folder / "stats.py").write_text(SOURCE)

    def inside(self, path: str) -> Path:
        resolved = (self.folder / path).resolve()
        if not resolved.is_relative_to(self.folder):
            raise PermissionError(f"{path} is outside the workspace")
        return resolved

    async def read_file(self, path: str) -> str:
        return self.inside(path).read_text()

    async def write_file(self, path: str, text: str) -> str:
        return f"Wrote {self.inside(path).write_text(text)} characters."

    async def run_test(self) -> str:
        command = [sys.executable, "-B", "-c", TEST]
        process = await anyio.run_process(command, cwd=self.folder, env={}, check=False)
        if process.returncode:
            raise ValueError(process.stderr.decode(errors="replace"))
        return "The test passed."

    async def call(self, run: Run, name: str, arguments: str) -> ToolCall:
        if refusal := run.check_call(name, arguments):
            return ToolCall(name=name, arguments=arguments, result=refusal, error=True)
        tools = {each.__name__: each for each in (self.read_file, self.write_file, self.run_test)}
        try:
            result = await tools[name](**json.loads(arguments or "{}"))
        except (LookupError, OSError, TypeError, ValueError) as error:
            return ToolCall(name=name, arguments=arguments, result=repr(error), error=True)
        return ToolCall(name=name, arguments=arguments, result=result)


async def solve(client: httpx.AsyncClient, model: str, workspace: Workspace) -> Outcome:
    messages = [{"role": "user", "content": TASK}]

    async def step(run: Run) -> Step:
        if run.nudge:
            messages.append({"role": "user", "content": run.nudge})
        request = {"model": model, "messages": messages, "tools": TOOLS}
        response = await client.post("chat/completions", json=request)
        reply = response.raise_for_status().json()  # the governor reads 401, 429 and the like
        counts = reply.get("usage") or {}
        usage = Usage(
            model=model,
            input_tokens=counts.get("prompt_tokens", 0),
            output_tokens=counts.get("completion_tokens", 0),
        )
        await run.charge(counts.get("cost"), usage=usage)  # spent even if a tool now hangs

        messages.append(message := reply["choices"][0]["message"])
        calls = []
        for wanted in message.get("tool_calls") or []:
            function = wanted["function"]
            calls.append(call := await workspace.call(run, function["name"], function["arguments"]))
            messages.append({"role": "tool", "tool_call_id": wanted["id"], "content": call.result})
        return Step(text=message.get("content"), calls=calls, done=not calls)

    async def test_passes(run: Run) -> bool:
        try:
            return bool(await workspace.run_test())
        except ValueError:
            return False

    governor = Governor(MaxIterations(20), Budget(0.25), Deadline(300), verify=test_passes)
    return await governor.run(step, task=TASK)


async def main(url: str, model: str) -> int:
    key = os.environ.get("OPENROUTER_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with tempfile.TemporaryDirectory() as folder:
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=120) as client:
            outcome = await solve(client, model, Workspace(folder))
    totals = f"{outcome.iterations} steps and ${outcome.spent:.4f}"
    print(f"{outcome.status} after {totals}: {outcome.reason}")
    return outcome.status.exit_code


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Mend a function, under a governor.")
    parser.add_argument("--url", default="https://openrouter.ai/api/v1")
    parser.add_argument("--model", required=True)
    options = parser.parse_args()
    sys.exit(asyncio.run(main(options.url, options.model)))
