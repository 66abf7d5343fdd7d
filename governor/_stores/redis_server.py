"""The connection to a Redis server, and the script that runs there."""

import re
import threading
import time
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from governor._stores.formats import unknown_format
from governor._stores.patience import BRIEF_SECONDS, FULL_SECONDS, Patience
from governor._stores.urls import NOT_ONE_SERVER
from governor._values.errors import StoreError

PREFIX = "governor:"
_FORMAT = f"{PREFIX}format"
_SILENT = "the server is unreachable or does not answer"
_SCRIPT = files(__package__).joinpath("ledger.lua").read_bytes()


class RedisServer:
    def __init__(self, url: str) -> None:
        self._clients = _clients(url)
        if not self._clients:
            raise ValueError(
                "the Redis URL is malformed or has an unknown option; pass "
                "redis://[[user]:password@]host[:port][/database number], "
                "with any of / ? # @ % in the password percent-encoded"
            )
        client = self._clients[FULL_SECONDS]
        self._script = client.register_script(_SCRIPT)
        self._password = client.connection_pool.connection_kwargs.get("password")
        parts = urlsplit(url)
        self._address = parts.netloc.rpartition("@")[2] + parts.path
        self._patience = Patience()
        self._epoch, self._epoch_lock = 0, threading.Lock()
        self._clock_ahead_by = 0.0

    def now(self) -> float:
        return time.monotonic() + self._clock_ahead_by if self._clock_ahead_by else time.time()

    def run(self, settings: str, *arguments: str) -> Any:
        # Every call may be repeated, so a connection that was cut while idle costs nothing.
        may_reconnect = True
        while allowed := self._patience.seconds():
            try:
                given: tuple[str | int, ...] = (settings, self._epoch, *arguments)
                now, progress, *result = self._script([_FORMAT], given, self._clients[allowed])
            except (redis.RedisError, OSError) as error:
                if not isinstance(error, redis.ResponseError):
                    self._disown_earlier_calls()
                if isinstance(error, redis.TimeoutError):
                    self._patience.ran_out(allowed)
                elif isinstance(error, redis.ConnectionError) and may_reconnect:
                    may_reconnect = False
                    continue
                cause = self._wrong_kind_of_server(error) or _cause(error)
                break
            except BaseException:
                self._disown_earlier_calls()
                raise
            self._patience.restore()
            self._clock_ahead_by = int(now) / 1e6 - time.monotonic()
            if progress == "done":
                return result[0]
        else:
            cause = _SILENT
        # Raised out here so that the client's error, which may quote a command, is not attached.
        raise self._error(cause.replace(self._password, "***") if self._password else cause)

    def _disown_earlier_calls(self) -> None:
        """One may still be on its way, and could reserve after its own release."""
        with self._epoch_lock:
            self._epoch += 1

    def _wrong_kind_of_server(self, error: Exception) -> str | None:
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            return None
        try:
            about: Any = self._clients[FULL_SECONDS].info("server")
        except redis.RedisError:
            return NOT_ONE_SERVER["cluster"] if "cluster mode" in str(error) else None
        return NOT_ONE_SERVER.get(about.get("redis_mode") or about.get("server_mode"))

    def _error(self, cause: str) -> StoreError:
        return StoreError(f"cannot use the Redis store at {self._address}: {cause}")


def _clients(url: str) -> dict[float, redis.Redis]:
    """A client for each length of wait, or none if the URL is wrong."""
    try:
        parts = urlsplit(url)
        # An unescaped password spills into the later parts, and its start passes for the host.
        spilled = "@" in parts.query or "#" in url or not re.fullmatch(r"/?\d*", parts.path)
        if spilled or not parts.hostname:
            return {}
        return {seconds: _client(url, seconds) for seconds in (FULL_SECONDS, BRIEF_SECONDS)}
    except (ValueError, TypeError, redis.RedisError):
        return {}


def _client(url: str, seconds: float) -> redis.Redis:
    pool = redis.ConnectionPool.from_url(
        url,
        protocol=2,
        socket_timeout=seconds,
        socket_connect_timeout=seconds,
        max_connections=2**31,
        decode_responses=True,
        encoding_errors="surrogatepass",
        retry=Retry(NoBackoff(), 0),
    )
    pool.connection_class(**pool.connection_kwargs)  # Rejects unknown options, and does no I/O.
    return redis.Redis.from_pool(pool)


def _cause(error: Exception) -> str:
    if isinstance(error, redis.AuthenticationError):
        return f"authentication failed, so check the user and password ({error})"
    if isinstance(error, redis.TimeoutError):
        return f"{_SILENT} ({error})"
    if isinstance(error, redis.ConnectionError):
        return f"the server is unreachable ({error})"
    if found := re.match(r"FORMAT (\S+)", str(error)):
        return unknown_format(found[1])
    return str(error)
