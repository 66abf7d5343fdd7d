"""From a URL to a store."""

import os
import re
from importlib.util import find_spec

from governor._stores.contract import Store
from governor._stores.memory import MemoryStore

_SQLITE = "sqlite:///relative/path.db or sqlite:////absolute/path.db"
NOT_ONE_SERVER = {
    "cluster": "Redis Cluster is not supported, since a step's accounts must be on one server; "
    "pass the address of a single Redis",
    "sentinel": "Redis Sentinel is not supported; pass the address of the primary itself, or of "
    "a proxy that follows it",
}


def open_store(url: str) -> Store:
    """A new store object. It connects, or touches the disk, only when it is first used."""
    # No message repeats the URL: in a malformed one there is no telling which part is a password.
    parts = re.fullmatch(r"([a-z][a-z0-9+_-]*)://(.*)", url.strip(), re.IGNORECASE | re.DOTALL)
    scheme, rest = (parts[1].lower(), parts[2]) if parts else (None, "")
    if scheme == "memory":
        return MemoryStore()
    if path := sqlite_path(url):
        from governor._stores.sqlite import SqliteStore

        return SqliteStore(path)
    for kind, problem in NOT_ONE_SERVER.items():
        if kind in (scheme or ""):
            raise ValueError(problem)
    if scheme in ("redis", "rediss"):
        if "," in rest.rpartition("@")[2].partition("?")[0]:
            raise ValueError(
                "the Redis URL names several hosts, but Redis Cluster and Sentinel are not "
                "supported; pass the address of a single Redis"
            )
        return _open_redis(f"{scheme}://{rest}")
    problem = f"there is no store for {scheme}://" if scheme else "the store is not a URL"
    raise ValueError(f"{problem}; pass memory://, redis://host:6379/0, {_SQLITE}")


def canonical(url: str) -> str:
    """One spelling for each store, which a later change of folder does not alter."""
    url = url.strip()
    if url.lower().startswith("memory://"):
        return "memory://"
    path = sqlite_path(url)
    return url if path is None else f"sqlite:///{os.path.realpath(path)}"


def sqlite_path(url: str) -> str | None:
    """The file that a SQLite URL names, or None for any other URL."""
    scheme, separator, rest = url.strip().partition("://")
    if scheme.lower() != "sqlite" or not separator:
        return None
    if not rest.startswith("/") or rest.endswith("/") or "\0" in rest:
        raise ValueError(f"a SQLite store needs three slashes and a file; pass {_SQLITE}")
    if rest == "/:memory:":
        raise ValueError("a SQLite store is a file; for a store in memory pass memory://")
    if "?" in rest:
        raise ValueError(f"a SQLite store takes no options after '?'; pass {_SQLITE}")
    return os.path.expanduser(rest[1:])


def _open_redis(url: str) -> Store:
    if find_spec("redis") is None:
        raise ImportError(
            "a Redis store needs the extra loop-governor[redis]. In the folder that you installed "
            'loop-governor from, run: pip install ".[redis]"'
        )
    from governor._stores.redis import RedisStore

    return RedisStore(url)
