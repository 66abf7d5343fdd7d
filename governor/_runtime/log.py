"""Where a governor's events go: one structlog logger, and the application's own listeners."""

import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from governor._values.masking import Masker

LOG_VERSION = 1

Listener = Callable[[Mapping[str, Any]], object]
LogTarget = str | os.PathLike[str] | Literal[False] | None


class Log:
    def __init__(self, target: LogTarget, listeners: Sequence[Listener]) -> None:
        self._is_silent = target is False
        self._path = None if target is None or target is False else _file(target)
        self._listeners = listeners
        self._broken: set[str] = set()
        self.is_on = not self._is_silent or bool(listeners)

    def emit(self, event: str, level: str, fields: dict[str, Any]) -> None:
        """Never raises: a full disk must not end a run or lose its accounting."""
        if not self._is_silent:
            try:
                getattr(self._logger(), level)(event, **fields)
            except Exception as error:
                self._report("the log", error)
        for listener in self._listeners:
            try:
                listener({"event": event, "level": level, **fields})
            except Exception as error:
                self._report("an on_event listener", error)

    def _logger(self) -> Any:
        import structlog

        if self._path is None and structlog.is_configured():
            return structlog.get_logger("governor")
        return self._json_logger

    @cached_property
    def _json_logger(self) -> Any:
        import structlog

        def stamp(_: object, level: str, event: Any) -> dict[str, Any]:
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            return {"event": event.pop("event"), "timestamp": now, "level": level, **event}

        processors: list[Any] = [stamp, structlog.processors.JSONRenderer()]
        return structlog.BoundLogger(_Lines(self._path), processors, {})

    def _report(self, culprit: str, error: Exception) -> None:
        if culprit not in self._broken:
            self._broken.add(culprit)
            logging.getLogger("governor").warning(
                "%s failed, so events are being lost while runs go on: %r", culprit, error
            )


class _Lines:
    def __init__(self, path: Path | None) -> None:
        self._path = path

    def info(self, line: str) -> None:
        if self._path is None:
            sys.stderr.write(line + "\n")
            return
        # One append for each line keeps processes from mixing theirs, and survives rotation.
        with open(self._path, "ab") as file:
            file.write(line.encode() + b"\n")

    warning = error = info


def _file(target: object) -> Path:
    if not isinstance(target, str | os.PathLike):
        raise TypeError(f"log must be a file's path, None (structlog) or False, not {target!r}")
    path = Path(target).expanduser().absolute()
    if path.is_dir():
        raise ValueError(f"log={str(target)!r} is a folder; pass the path of a file")
    if not path.parent.is_dir():
        raise ValueError(
            f"log={Masker().text(str(target))!r} is in a folder that does not exist; create it"
        )
    return path
