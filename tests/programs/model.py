"""A model that speaks Messages and Responses, and answers as a test's script tells it to.

sandbox.model.script = lambda request: Shell("make") if request.results < 3 else Say("Done.")
"""

import json
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict
    number: int  # from 1, over all conversations

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self):
        """How many tool results the conversation holds."""
        blocks = self.body.get("input") or [
            block
            for message in self.body["messages"]
            if isinstance(message["content"], list)
            for block in message["content"]
        ]
        return sum(block.get("type", "").endswith(("tool_result", "_output")) for block in blocks)

    @property
    def from_subagent(self):
        return "x-claude-code-agent-id" in self.headers or "x-openai-subagent" in self.headers

    @property
    def tools(self):
        """The namespace of each tool on offer, by name."""
        offered = list(self.body.get("tools") or [])
        for item in self.body.get("input", []):
            offered += item.get("tools", [])
        return {
            tool.get("name"): group["name"] if group is not tool else None
            for group in offered
            for tool in group.get("tools", [group])
        }


@dataclass
class Say:
    text: str


@dataclass
class Call:
    name: str
    arguments: dict | str  # text is the input of a custom tool


@dataclass
class Shell:
    """A call of whichever shell tool the program offers."""

    command: str


@dataclass
class Delegate:
    """A call that starts a sub-agent."""

    task: str
    background: bool = False  # Codex's always are


@dataclass
class Refuse:
    status: int
    type: str = "invalid_request_error"
    message: str = "Refused by the script."
    headers: dict = field(default_factory=dict)


class ScriptedModel(ThreadingHTTPServer):
    """`script(request)` gives a reply, or a list of them for one turn. It may block.

    Each reply uses `input_tokens` and `output_tokens`. `requests` lists every model call, and
    `billed` counts those that were not refused. `closing` is set when the test ends.
    """

    def __init__(self, listener):
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.script = lambda request: Say("Done.")
        self.input_tokens, self.output_tokens = 10_000, 1_000
        self.requests, self.billed = [], 0
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, path, headers, body):
        """The status, headers and text of the reply."""
        with self._lock:
            request = Request(path, headers, body, len(self.requests) + 1)
            self.requests.append(request)
        reply = self.script(request)
        if isinstance(reply, Refuse):
            error = {"type": reply.type, "code": reply.type, "message": reply.message}
            return reply.status, reply.headers, json.dumps({"type": "error", "error": error})
        with self._lock:
            self.billed += 1
        parts = [_concrete(part, request) for part in (reply if type(reply) is list else [reply])]
        usage = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        events = (_message if "messages" in body else _response)(parts, request, usage)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return 200, {"content-type": "text/event-stream"}, stream


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.partition("?")[0].endswith(("/messages", "/responses")):
            return self._send(404, {}, "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        return self._send(*self.server.answer(self.path, headers, body))

    def do_GET(self):
        self._send(426 if "upgrade" in self.headers else 404, {}, "")  # no WebSockets

    do_HEAD = do_GET

    def _send(self, status, headers, text):
        data = text.encode()
        self.send_response(status)
        defaults = {"content-type": "application/json", "content-length": str(len(data))}
        for name, value in (defaults | headers).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the program was stopped while it waited
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def _concrete(part, request):
    claude = "messages" in request.body
    match part:
        case Shell(command) if claude:
            return Call("Bash", {"command": command})
        case Shell(command) if "exec_command" in request.tools:
            return Call("exec_command", {"cmd": command})
        case Shell(command):  # Codex's newest models reach the shell through JavaScript
            return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}));")
        case Delegate(task, background) if claude:
            arguments = {"prompt": task, "description": "Help", "run_in_background": background}
            return Call("Agent", arguments | {"subagent_type": "general-purpose"})
        case Delegate(task):
            return Call("spawn_agent", {"message": task, "task_name": "help"})
    return part


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _message(parts, request, usage):
    opening = {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
    opening |= {"model": request.body["model"], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, part in enumerate(parts):
        if isinstance(part, Say):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part.text}
        else:
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(parts[-1], Say) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _response(parts, request, usage):
    response = {"id": _new_id("resp"), "object": "response", "model": request.body["model"]}
    yield {"type": "response.created", "response": response}
    items = [_item(part, request) for part in parts]
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = usage | {"total_tokens": sum(usage.values())}
    ending = {"status": "completed", "output": items, "usage": usage}
    yield {"type": "response.completed", "response": response | ending}


def _item(part, request):
    if isinstance(part, Say):
        content = [{"type": "output_text", "text": part.text}]
        return {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
    call = {"call_id": _new_id("call"), "name": part.name}
    if isinstance(part.arguments, str):
        return call | {"type": "custom_tool_call", "id": _new_id("ctc"), "input": part.arguments}
    if namespace := request.tools.get(part.name):
        call["namespace"] = namespace
    arguments = json.dumps(part.arguments)
    return call | {"type": "function_call", "id": _new_id("fc"), "arguments": arguments}
