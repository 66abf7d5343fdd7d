"""A scripted Chat Completions server on loopback, for samples that run as programs."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}


@contextmanager
def chat_model(*replies):
    """It gives each message or HTTP status in turn, and then the last one for ever."""
    requests = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = replies[min(len(requests), len(replies)) - 1]
            is_status = isinstance(reply, int)
            self.send_response(reply if is_status else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            message = {} if is_status else {"role": "assistant", **reply}
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.002}
            self.wfile.write(
                json.dumps({"choices": [{"message": message}], "usage": usage}).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
