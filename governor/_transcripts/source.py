"""A file as numbered lines of bounded length, and messages that say where in it."""

import gzip
import lzma
import os
import re
import sqlite3
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from governor._transcripts.recorded import Malformed, TranscriptError

MAX_CHARACTERS = 32_000_000
"""The limit on one line, one table row and one JSON document, after decompression."""

_HEAD_LINES = 10_000
_HEAD_CHARACTERS = 8_000_000
_MAX_WARNINGS = 10
_WIDE_TEXT = re.compile(r"[^\0]\0[^\0]\0")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}


class Source:
    """Iterate over it for the lines. The file is read once, so it may be a pipe."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = Path(path).name
        self.line = 0
        """The line that a message would be about; 0 for the whole file."""
        self.unfinished = False
        """Whether that line is the last and has no line break, as after a crash."""
        self.has_text = False
        """Whether anything but white space has been read."""
        self._unread: Iterator[str] = iter(())
        self._head: deque[str] = deque()
        self._head_size = 0
        self._warnings = 0

    def attach(self, file: TextIO) -> None:
        self._unread = self._read(file)

    def __iter__(self) -> Iterator[str]:
        for number, text in enumerate(self._remaining(), 1):
            self.line, self.unfinished = number, not text.endswith("\n")
            yield text

    def head(self) -> Iterator[str]:
        """The first lines, which iterating will give again. Call it before that."""
        for number, line in enumerate(list(self._head), 1):
            self.line = number
            yield line
        while len(self._head) < _HEAD_LINES and self._head_size < _HEAD_CHARACTERS:
            text = next(self._unread, None)
            if text is None:
                return
            self._head.append(text)
            self._head_size += len(text)
            self.line = len(self._head)
            yield text

    def run_name(self, number: int) -> str:
        """An id for a run that has none, by its place in the file."""
        return self.name if number == 1 else f"{self.name}#{number}"

    def warn(self, cause: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            more = " (further warnings are not shown)" * (self._warnings == _MAX_WARNINGS)
            warnings.warn(self.locate(cause + more), stacklevel=2)

    def locate(self, cause: str) -> str:
        return f"{self.path}, line {self.line}: {cause}" if self.line else f"{self.path}: {cause}"

    def _remaining(self) -> Iterator[str]:
        while self._head:
            yield self._head.popleft()
        yield from self._unread

    def _read(self, file: TextIO) -> Iterator[str]:
        for number, text in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 2), ""), 1):
            if len(text) - text.endswith("\n") > MAX_CHARACTERS:
                self.line = number
                raise too_large("line")
            if number == 1 and _WIDE_TEXT.search(text[:200]):
                raise Malformed("unknown format: it is binary or UTF-16; save it as UTF-8 text")
            # Files joined with `cat` have their byte-order marks in the middle.
            text = text.removeprefix("\ufeff")
            self.has_text = self.has_text or bool(text.strip())
            yield text


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open `path`, and turn whatever is wrong with it inside the block into `TranscriptError`."""
    source = Source(os.fspath(path))
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8", errors="backslashreplace") as file:
            source.attach(file)
            yield source
    except Malformed as error:
        raise TranscriptError(source.locate(str(error))) from None
    except ValidationError as error:
        raise TranscriptError(source.locate(explain(error))) from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise TranscriptError(f"{source.path}: cannot be read: {cause}") from error
    except sqlite3.OperationalError as error:
        cause = f"cannot keep its steps in the temporary folder: {error}"
        raise TranscriptError(source.locate(cause)) from error


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{quote('.'.join(map(str, first['loc'])))}: {first['msg']}"


def too_large(what: str) -> Malformed:
    return Malformed(f"the {what} is too large: the limit is {MAX_CHARACTERS:,} characters")


def quote(value: object) -> str:
    """A value from the file, short and free of control characters, for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
