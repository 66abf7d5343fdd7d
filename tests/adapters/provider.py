"""A scripted model on loopback that speaks Chat Completions, Responses, Messages and Gemini.

Like the real providers, it refuses a request in which a tool call is not followed by its result.
"""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "scripted"
# A reply costs $0.10: 10,000 fresh tokens at $5, 20,000 cached at $1 and 1,000 written at $30.
PRICES = {MODEL: {"input": 5, "cache_read": 1, "output": 30}}
FRESH, CACHED, OUTPUT = 10_000, 20_000, 1_000


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    id: str | None = None
    """For every call; by default each has its own."""
    status: int = 200
    usage: dict | None = field(default_factory=dict)
    """More fields for the usage block; None leaves the block out."""
    finish: str | None = None
    breaks: bool = False
    """A stream ends with an error after its first words."""
    error: dict = field(default_factory=lambda: {"message": "overloaded"})
    """What it breaks with."""
    more: dict = field(default_factory=dict)
    """Fields to set in the response."""
    provider_calls: list = field(default_factory=list)
    """Tools that the provider runs itself."""
    fresh: int = FRESH
    cached: int = CACHED
    output: int = OUTPUT


@dataclass
class Request:
    path: str
    body: dict
    headers: object

    @property
    def messages(self):
        messages = next(filter(None, map(self.body.get, ("messages", "input", "contents"))), [])
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def events(self):
        """The conversation as ("user", text), ("call", id), ("result", id) and ("model", text)."""
        return [event for message in self.messages for event in _events(message)]

    @property
    def said(self):
        return [text for kind, text in self.events if kind == "user"]

    @property
    def results(self):
        return sum(kind == "result" for kind, _ in self.events)

    @property
    def output_limit(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
        fields = self.body | self.body.get("generationConfig", {})
        return next(filter(None, map(fields.get, names)), None)

    @property
    def is_valid(self):
        waiting = []
        is_stored = self.body.get("previous_response_id") or self.body.get("thread")
        for kind, value in self.events:
            if kind == "call":
                waiting.append(value)
            elif kind == "result" and value in waiting:
                waiting.remove(value)
            elif (kind == "user" and waiting) or (kind == "result" and not is_stored):
                return False
        return not waiting


def _events(message):
    kind, role, content = message.get("type"), message.get("role"), message.get("content")
    if "parts" in message:
        for part in message["parts"]:
            if "text" in part:
                yield role, part["text"]
            else:
                yield "call" if "functionCall" in part else "result", "unnamed"
    elif kind == "function_call":
        yield "call", message["call_id"]
    elif kind == "function_call_output" or role == "tool":
        yield "result", message.get("call_id", message.get("tool_call_id"))
    elif role in ("user", "assistant"):
        for block in [{"text": content}] if isinstance(content, str) else content or []:
            if block.get("type") == "tool_use":
                yield "call", block["id"]
            elif block.get("type") == "tool_result":
                yield "result", block["tool_use_id"]
            elif block.get("text"):
                yield "user" if role == "user" else "model", block["text"]
        for call in message.get("tool_calls") or []:
            yield "call", call["id"]


class Provider:
    def __init__(self):
        self.script = lambda request: Say("done")
        self.requests = []
        self.refused = []
        self._numbers = itertools.count(1)
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, kind, text = provider.answer(Request(self.path, body, self.headers))
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(text.encode())))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that hung up
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.002,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def says(self, *replies):
        """Give these replies in turn, and then the last one again."""
        queue = itertools.chain(replies, itertools.repeat(replies[-1]))
        self.script = lambda request: next(queue)

    def restart(self):
        self.requests, self._numbers = [], itertools.count(1)

    def answer(self, request):
        self.requests.append(request)
        endpoint = _ENDPOINTS.get(re.split("[/:]", request.path.partition("?")[0])[-1])
        if endpoint is None:
            return 200, "application/json", '{"data": [{"embedding": [1]}], "input_tokens": 3}'
        if not request.is_valid:
            self.refused.append(request)
        say = self.script(request) if request.is_valid else Say(status=400)
        if say.status != 200:
            return say.status, "application/json", '{"error": {"message": "scripted failure"}}'
        number = next(self._numbers)
        calls = [
            (f"call_{number}_{n}" if say.id is None else say.id, name, json.dumps(arguments))
            for n, (name, arguments) in enumerate(say.calls)
        ]
        reply, events = endpoint(request.body, say, calls, number)
        reply |= say.more
        self.last_reply = reply
        if not (request.body.get("stream") or ":stream" in request.path):
            return 200, "application/json", json.dumps(reply)
        if say.breaks:
            events = [*events[:3], {"type": "error", "error": say.error}]
        lines = [
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n"
            for e in events
        ]
        done = "data: [DONE]\n\n" if endpoint is _chat else ""
        return 200, "text/event-stream", "".join(lines) + done


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _chat(body, say, calls, number):
    head = {"id": f"chat_{number}", "created": 1, "model": body["model"], "provider": "scripted"}
    usage = say.usage is not None and {
        "prompt_tokens": say.fresh + say.cached,
        "prompt_tokens_details": {"cached_tokens": say.cached},
        "completion_tokens": say.output,
        "total_tokens": say.fresh + say.cached + say.output,
        **say.usage,
    }
    finish = say.finish or ("tool_calls" if calls else "stop")
    message = {"role": "assistant", "content": say.text or None}
    deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(say.text))]
    for index, (id, name, arguments) in enumerate(calls):
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(call)
        pieces = [{**call, "function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if usage and (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    reply = {**head, "object": "chat.completion", "choices": choices, "usage": usage or None}
    return reply, [{**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks]


def _responses(body, say, calls, number):
    usage = say.usage is not None and {
        "input_tokens": say.fresh + say.cached,
        "input_tokens_details": {"cached_tokens": say.cached, "cache_write_tokens": 0},
        "output_tokens": say.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": say.fresh + say.cached + say.output,
        **say.usage,
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"]}
    events = [{"type": "response.created", "response": {**head, "output": []}}]
    output = []
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events += [
            {"type": "response.output_item.added", "item": {**item, "content": []}, **place},
            {"type": "response.content_part.added", "part": {**part, "text": ""}, **place},
        ]
        for half in _halves(say.text):
            delta = {"delta": half, "logprobs": [], **place}
            events.append({"type": "response.output_text.delta", **delta})
        output.append({**item, "status": "completed", "content": [part]})
    output += [{"type": f"{name}_call", "id": "hosted"} for name in say.provider_calls]
    for id, name, arguments in calls:
        item = {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        item["id"] = f"fc_{number}_{len(output)}"
        for stage in ("added", "done"):
            kind = f"response.output_item.{stage}"
            events.append({"type": kind, "item": item, "output_index": len(output)})
        output.append(item)
    reply = {**head, "status": "completed", "output": output, "usage": usage or None}
    events.append({"type": "response.completed", "response": reply})
    return reply, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def _messages(body, say, calls, number):
    usage = {"input_tokens": say.fresh, "cache_read_input_tokens": say.cached, **(say.usage or {})}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    start = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    events, content = [{"type": "message_start", "message": start}], []

    def block(whole, empty, deltas):
        index = {"index": len(content)}
        content.append(whole)
        events.append({"type": "content_block_start", "content_block": whole | empty, **index})
        events.extend({"type": "content_block_delta", "delta": d, **index} for d in deltas)
        events.append({"type": "content_block_stop", **index})

    for name in say.provider_calls:
        block({"type": "server_tool_use", "id": "hosted", "name": name, "input": {}}, {}, [])
    if say.text:
        deltas = [{"type": "text_delta", "text": half} for half in _halves(say.text)]
        block({"type": "text", "text": say.text}, {"text": ""}, deltas)
    for id, name, arguments in calls:
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(arguments)]
        use = {"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)}
        block(use, {"input": {}}, deltas)
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": say.output}})
    events.append({"type": "message_stop"})
    return {
        **head,
        **end,
        "content": content,
        "usage": {**usage, "output_tokens": say.output},
    }, events


def _gemini(body, say, calls, number):
    usage = {"promptTokenCount": say.fresh + say.cached, "cachedContentTokenCount": say.cached}
    usage |= {
        "candidatesTokenCount": say.output,
        "totalTokenCount": say.fresh + say.cached + say.output,
    }
    used = [{"functionCall": {"name": name, "args": json.loads(given)}} for _, name, given in calls]

    def chunk(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **ending}
        counts = {"usageMetadata": usage} if ending else {}
        return {"candidates": [candidate], "modelVersion": MODEL, **counts}

    whole = chunk([{"text": say.text}] * bool(say.text) + used, finishReason="STOP")
    pieces = [chunk([{"text": half}]) for half in _halves(say.text)]
    return whole, [*pieces, chunk(used or [{"text": ""}], finishReason="STOP")]


_ENDPOINTS = {"completions": _chat, "responses": _responses, "messages": _messages}
_ENDPOINTS |= {"generateContent": _gemini, "streamGenerateContent": _gemini}
