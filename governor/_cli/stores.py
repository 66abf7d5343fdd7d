"""Which store a command works on."""

import os
from pathlib import Path

from governor._runtime.link import link_to
from governor._runtime.policy_schema import PolicyError

_SQLITE = "sqlite:///"


def named_store(given: str | None) -> str | None:
    return given or os.environ.get("GOVERNOR_STORE") or None


def shared_store(given: str | None) -> str:
    """The store for commands that meet in it: the one named, else a file in the state folder."""
    url = named_store(given) or _SQLITE + str(_state_folder() / "governor" / "governor.db")
    try:
        is_durable = link_to(url).store.durable
    except ValueError as error:
        raise PolicyError(str(error)) from None
    if not is_durable:
        raise PolicyError(
            "a memory store is not shared among processes; use sqlite:/// or redis://"
        )
    return url


def files_of(url: str | None) -> list[str]:
    """A SQLite store's database, and the files that SQLite keeps beside it."""
    if url is None or not url.lower().startswith(_SQLITE):
        return []
    path = os.path.expanduser(url[len(_SQLITE) :])
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def _state_folder() -> Path:
    named = os.environ.get("XDG_STATE_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / ".local" / "state"
