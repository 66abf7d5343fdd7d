"""Server-sent events, which arrive in pieces that may end at any byte."""

import re

_BLANK_LINE = re.compile(rb"(\r\n\r\n|\n\r\n|\n\n|\r\r)")


class Splitter:
    def __init__(self) -> None:
        self.rest = bytearray()
        """The start of an event that has not ended."""

    def feed(self, piece: bytes) -> list[bytes]:
        """The events that this piece ends, each with its blank line."""
        if self.rest:
            has_end = _BLANK_LINE.search(self.rest[-3:] + piece)
            self.rest += piece
            if not has_end:
                return []
            piece = bytes(self.rest)
        if b"\r" in piece:
            *parts, rest = _BLANK_LINE.split(piece)
            events = [event + end for event, end in zip(parts[::2], parts[1::2], strict=True)]
        else:  # the usual case, in a fifth of the time
            *parts, rest = piece.split(b"\n\n")
            events = [event + b"\n\n" for event in parts]
        self.rest[:] = rest
        return events


def data_of(event: bytes) -> bytes:
    if event.startswith(b"{"):  # Gemini sends an error bare
        return event
    return b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")])
