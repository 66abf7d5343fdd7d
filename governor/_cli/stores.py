"""Which store a command works on."""

import os
from pathlib import Path

import click

from governor import Governor
from governor._config.schema import PolicyError
from governor._money.store_client import client_for
from governor._stores.urls import canonical, sqlite_path


def named_store(given: str | None) -> str | None:
    return given or os.environ.get("GOVERNOR_STORE") or None


def shared_store(given: str | None) -> str:
    """The store for commands that meet in it: the one named, else a file in the state folder."""
    url = named_store(given) or f"sqlite:///{_state_folder() / 'governor' / 'governor.db'}"
    try:
        is_durable = client_for(canonical(url)).is_durable
    except ValueError as error:
        raise PolicyError(str(error)) from None
    if not is_durable:
        raise PolicyError(
            "a memory store is not shared among processes; use sqlite:/// or redis://"
        )
    return url


def existing_store(given: str | None) -> Governor:
    """For a command that would only create a misspelt store, and find nothing in it."""
    url = shared_store(given)
    if path := missing_file(url):
        raise click.ClickException(f"there is no store at {path}; name one with --store")
    return Governor(store=url, log=False)


def missing_file(url: str) -> str | None:
    """The path of a SQLite store that does not exist yet."""
    files = files_of(url)
    return os.path.abspath(files[0]) if files and not os.path.exists(files[0]) else None


def files_of(url: str | None) -> list[str]:
    """A SQLite store's database, and the files that SQLite keeps beside it."""
    path = url and sqlite_path(url)
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal")] if path else []


def _state_folder() -> Path:
    named = os.environ.get("XDG_STATE_HOME", "")
    return Path(named) if os.path.isabs(named) else Path.home() / ".local" / "state"
