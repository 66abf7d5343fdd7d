"""genai-prices' table: the bundled one, or the one that `refresh_prices` last saved.

It is imported late, since loading it takes longer than the rest of the library.
"""

from __future__ import annotations

import json
import os
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot

_TIMEOUT = 30
_MOST_BYTES = 32_000_000


def table() -> DataSnapshot:
    from genai_prices.data_snapshot import get_snapshot

    _load_saved()
    return get_snapshot()


def refresh_prices(url: str | None = None) -> Path:
    """Download the latest price table, use it from now on, and give the file that it is kept in.

    Later processes of this user read that file. `url` is a mirror of genai-prices' feed. It raises
    `OSError` if the table cannot be fetched, read or saved, and then changes nothing.
    """
    import httpx
    from genai_prices.data_snapshot import set_custom_snapshot
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    try:
        fetched = _download(url or DEFAULT_UPDATE_URL)
        snapshot = _parsed(fetched)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise OSError(f"the price table was not refreshed: {error}") from error
    path = saved_table()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(fetched)
    draft.replace(path)
    set_custom_snapshot(snapshot)
    return path


def saved_table() -> Path:
    """Named by genai-prices' version, so that an old download never hides a newer bundled table."""
    from genai_prices import __version__

    named = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(named) if os.path.isabs(named) else Path(os.path.expanduser("~/.cache"))
    return folder / "governor" / f"prices-{__version__}.json"


@cache
def _load_saved() -> None:
    from genai_prices.data_snapshot import get_snapshot, set_custom_snapshot

    path = saved_table()
    # A program that runs genai-prices' own updater has the newer table.
    if not os.path.exists(path) or get_snapshot().from_auto_update:
        return
    try:
        set_custom_snapshot(_parsed(path.read_bytes()))
    except (OSError, ValueError) as error:
        advice = "the bundled prices are used until you run `governor prices --refresh`"
        warnings.warn(f"{path}: {error}; {advice}", stacklevel=1)


def _download(url: str) -> bytes:
    import httpx

    fetched = bytearray()
    with httpx.stream("GET", url, timeout=_TIMEOUT, follow_redirects=True) as response:
        if not response.is_success:  # httpx's own message quotes the address, with any password
            raise ValueError(f"the server answered HTTP {response.status_code}")
        for chunk in response.iter_bytes():
            fetched += chunk
            if len(fetched) > _MOST_BYTES:
                raise ValueError(f"it is larger than {_MOST_BYTES:,} bytes")
    return bytes(fetched)


def _parsed(fetched: bytes) -> DataSnapshot:
    """genai-prices reads a table in public only from a URL, so this uses its private reader."""
    from genai_prices import data_snapshot, types, units

    try:
        feed = json.loads(fetched)
        is_bare = isinstance(feed, list)
        registry = units._get_registry() if is_bare else units.UnitRegistry(feed["units"])
        providers = types._providers_from_raw(feed if is_bare else feed["providers"], registry)
    except Exception as error:
        raise ValueError("it is not a table that genai-prices can read") from error
    if not any(provider.models for provider in providers):
        raise ValueError("it lists no model")
    return data_snapshot.DataSnapshot(providers, from_auto_update=True, _registry=registry)
