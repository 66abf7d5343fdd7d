"""Stands in for the program behind the Claude Agent SDK, and keeps asking for a missing file."""

import asyncio
import itertools
import json

from claude_agent_sdk import Transport


class ScriptedClaude(Transport):
    def __init__(self) -> None:
        self._written = asyncio.Queue()

    async def write(self, data: str) -> None:
        self._written.put_nowait(json.loads(data))

    async def read_messages(self):
        start = await self._written.get()
        features = {"hook_on_failure_supported": True}
        response = {"subtype": "success", "request_id": start["request_id"], "response": features}
        yield {"type": "control_response", "response": response}
        await self._written.get()  # the prompt
        for number, (event, fields) in enumerate(_script()):
            if event == "assistant":
                yield {"type": "assistant", "message": fields}
                continue
            (id,) = start["request"]["hooks"][event][0]["hookCallbackIds"]
            given = {"hook_event_name": event, **fields}
            request = {"subtype": "hook_callback", "callback_id": id, "input": given}
            yield {"type": "control_request", "request_id": str(number), "request": request}
            if (await self._written.get())["response"]["response"].get("continue") is False:
                break
        counts = {"duration_ms": 1, "duration_api_ms": 1, "num_turns": 1}
        yield {
            "type": "result",
            "subtype": "success",
            "is_error": False,
            "session_id": "1",
        } | counts

    def is_ready(self) -> bool:
        return True

    async def connect(self) -> None: ...

    async def end_input(self) -> None: ...

    async def close(self) -> None: ...


def _script():
    yield "UserPromptSubmit", {"prompt": "Summarise my notes."}
    usage = {"input_tokens": 2000, "output_tokens": 50}
    for id in map(str, itertools.count()):
        call = {"tool_name": "Read", "tool_input": {"file_path": "notes.txt"}, "tool_use_id": id}
        yield "assistant", {"id": id, "model": "claude-haiku-4-5", "content": [], "usage": usage}
        yield "PreToolUse", call
        yield "PostToolBatch", {"tool_calls": [call | {"tool_response": "Error: no such file"}]}
