"""A Decisions server on loopback, which gives scripted replies and records the requests.

with DecisionsServer(error(503), LOOPING) as server:
    await server.classifier().classify("...")
assert len(server.requests) == 2
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from governor._escalation.scaledown import ScaleDown

KEY = "loopback-key-0123"


@dataclass(frozen=True)
class Reply:
    """`body` is JSON, or bytes to send as they are."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message
    body: dict

    @property
    def transcript(self):
        return self.body["state"]["text"]


HANG = "accept the request and never answer"
DRIP = "send a body that never ends, a byte at a time"
DISCONNECT = "close the connection without answering"


def answer(progressing, stuck, looping, repeating, completion, input_tokens=1000, cost=0.00004):
    """The body of a successful reply."""
    states = {"progressing": progressing, "stuck": stuck, "looping": looping}
    return {
        "id": "gen-dec-1792185387-Kp0KAk2wDtkkufEXc32g",
        "model": "scaledown/classify-1-20260928",
        "provider": "ScaleDown",
        "answers": {
            "run_state": {
                "type": "choice",
                "choice": max(states, key=states.get),
                "probabilities": states,
                "confidence": max(states.values()),
            },
            "is_repeating": {"type": "noul", "noul": repeating},
            "completion": {"type": "score", "score": completion},
        },
        "usage": {"input_tokens": input_tokens, "output_tokens": 3, "cost": cost},
    }


def error(status, message="refused", *, metadata=None, retry_after=None, under_200=False):
    """An error in OpenRouter's form."""
    body = {"error": {"code": status, "message": message, "metadata": metadata}}
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Reply(body, 200 if under_200 else status, headers)


# The figures of four real classify-1 replies, as OpenRouter published them in
# https://openrouter.ai/docs/cookbook/building-agents/detect-agent-loops-with-scaledown
LOOPING = answer(0.0090, 0.0321, 0.9590, 0.8383, 0.2888, 15682, 0.00062728)
LOOPING["answers"]["completion"] |= {
    "probabilities": {"0": 0.7472, "1": 0.2167, "2": 0.0360},
    "legend": {"0": "Barely begun", "1": "Partly done", "2": "All but finished"},
    "confidence": 0.7472,
}
LOOPING_AGAIN = answer(0.0090, 0.0321, 0.9590, 0.8335, 0.3818, 15682, 0.00062728)
STUCK = answer(0.2410, 0.4698, 0.2891, 0.2659, 0.8334, 2947, 0.00011788)
PROGRESSING = answer(0.8959, 0.0250, 0.0791, 0.3164, 1.7505, 3400, 0.000136)


class DecisionsServer:
    """Gives `replies` in order, then the last one for ever.

    Each is a JSON body, a `Reply`, `HANG`, `DRIP` or `DISCONNECT`.
    """

    def __init__(self, *replies):
        self.requests = []
        self.closing = threading.Event()
        self._replies = replies
        self._lock = threading.Lock()

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/api/alpha/decisions"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def classifier(self, **settings):
        """A `ScaleDown` that asks this server."""
        return ScaleDown(**{"api_key": KEY, **settings}, url=self.url)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            return self._replies[min(len(self.requests), len(self._replies)) - 1]


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server.script
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = script.reply_to(Request(self.path, self.headers, body))
        with suppress(ConnectionError):  # the client may have given up
            if reply is HANG:
                script.closing.wait()
            elif reply is DRIP:
                self._begin(200, {})
                while not script.closing.wait(0.02):
                    self.wfile.write(b" ")
            elif reply is not DISCONNECT:
                self._send(reply if isinstance(reply, Reply) else Reply(reply))

    def _send(self, reply):
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self._begin(reply.status, {"Content-Length": len(content), **reply.headers})
        self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
