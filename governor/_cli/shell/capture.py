"""Keep a bounded amount of a command's output as text."""

import codecs
import re
from collections.abc import Callable
from hashlib import blake2b

from governor._transcripts.source import MAX_CHARACTERS

_KEPT_AT_EACH_END = 50_000
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


class Capture:
    """`sift` sees all of the output, in blocks of whole lines, and returns what to keep."""

    def __init__(self, sift: Callable[[str], str] = str) -> None:
        self._sift = sift
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._open_line: list[str] = []
        self._open_length = 0
        self._head = self._tail = ""
        self._length = 0
        self._digest = blake2b(digest_size=8)

    def add(self, chunk: bytes) -> None:
        lines, newline, rest = self._decoder.decode(chunk).rpartition("\n")
        if newline or self._open_length > MAX_CHARACTERS:
            self._end_line(lines + newline)
        self._open_line.append(rest)
        self._open_length += len(rest)

    def finish(self) -> str:
        """The output. A digest stands in for the middle of a long one, so that it still counts."""
        self._end_line(self._decoder.decode(b"", final=True))
        is_cut = self._length > len(self._head) + len(self._tail)
        middle = f"\n[cut from {self._digest.hexdigest()}]\n" if is_cut else ""
        return self._head + middle + self._tail

    def _end_line(self, rest: str) -> None:
        block = "".join([*self._open_line, rest])
        self._open_line, self._open_length = [], 0
        block = self._sift(_COLOUR_CODE.sub("", block))
        self._digest.update(block.encode())
        self._length += len(block)
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += block[:room]
        self._tail = (self._tail + block[room:][-_KEPT_AT_EACH_END:])[-_KEPT_AT_EACH_END:]


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()
