"""A real redis-server on loopback, for tests and benchmarks."""

import socket
import subprocess
import time
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisProcess:
    def __init__(self, folder, *options, password=None, file=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(
            "127.0.0.1",
            self.port,
            password=password,
            decode_responses=True,
            retry=Retry(NoBackoff(), 0),
        )
        self._log = Path(folder) / f"redis-{self.port}.log"
        self._command = ["redis-server", *([str(file)] if file else [])]
        self._command += ["--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--dir", str(folder), "--logfile", str(self._log), "--save", ""]
        self._command += [*options, *(["--requirepass", password] if password else [])]

    def start(self):
        self.process = subprocess.Popen(self._command)
        while self.process.poll() is None:
            try:
                self.client.ping()
                return
            except redis.ConnectionError:
                time.sleep(0.01)
        raise RuntimeError(f"redis-server did not start:\n{self._log.read_text()}")

    def stop(self):
        """As a crash would: the server gets no chance to save."""
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def scripts_run(self):
        """Each is one round trip of a store."""
        return self.client.info("commandstats").get("cmdstat_evalsha", {}).get("calls", 0)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
