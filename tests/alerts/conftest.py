import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from tests.cli.conftest import here, inline  # noqa: F401


class Post(NamedTuple):
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` and then with 200, but only while `is_open` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hooks/zq7"
        self.posts, self.statuses, self.is_open = queue.Queue(), [], threading.Event()
        self.is_open.set()

    def next(self):
        return self.posts.get(timeout=20)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.posts.put(Post(dict(self.headers), body))
        self.server.is_open.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr("governor._alerts.outbox.FIRST_PAUSE_SECONDS", 0.001)
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_open.set()
        server.shutdown()
