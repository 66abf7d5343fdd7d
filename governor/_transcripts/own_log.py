"""The governor's own log."""

import os
from collections.abc import Iterator
from typing import Any


def read_events(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Stream the events of a log in file order, with their numbers checked."""
    raise NotImplementedError
