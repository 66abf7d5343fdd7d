"""What these examples use in place of a provider: a model that keeps asking for a missing file."""

import itertools
import json

import httpx2

BASE_URL = "http://127.0.0.1/v1"  # never reached: the transport below answers
_ARGUMENTS = {"path": "notes.txt"}
_ids = itertools.count(1)


def read_file(path: str) -> str:
    """Read a file."""
    return f"Error: no such file: {path}"


def _answer(request: httpx2.Request) -> httpx2.Response:
    id, model = f"call_{next(_ids)}", json.loads(request.content)["model"]
    if request.url.path.endswith("/messages"):
        use = {"type": "tool_use", "id": id, "name": "read_file", "input": _ARGUMENTS}
        reply = {"type": "message", "role": "assistant", "content": [use]}
        reply["stop_reason"] = "tool_use"
        usage = {"input_tokens": 2000, "output_tokens": 50}
    else:
        function = {"name": "read_file", "arguments": json.dumps(_ARGUMENTS)}
        call = {"id": id, "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        reply = {"object": "chat.completion", "created": 1, "choices": [choice]}
        usage = {"prompt_tokens": 2000, "completion_tokens": 50, "total_tokens": 2050}
    return httpx2.Response(200, json={"id": id, "model": model, "usage": usage, **reply})


def offline(*, is_async: bool = False) -> dict:
    """Arguments for an OpenAI or Anthropic client. Leave them out to use the real provider."""
    http = httpx2.AsyncClient if is_async else httpx2.Client
    transport = httpx2.MockTransport(_answer)
    return {"base_url": BASE_URL, "api_key": "none", "http_client": http(transport=transport)}


def report(outcome) -> None:
    print(f"{outcome.status} after {outcome.iterations} steps, ${outcome.spent:.4f}")
    print(outcome.reason)
