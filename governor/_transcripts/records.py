"""JSON objects from a file of lines or from a document, within the limits."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from typing import Any

from governor._transcripts.fields import Record, is_message, objects
from governor._transcripts.recorded import Malformed
from governor._transcripts.source import MAX_CHARACTERS, Source, too_large

MAX_NESTING = 100

_TOO_DEEP = f"the JSON is nested too deeply: the limit is {MAX_NESTING} levels"
_MAX_SALVAGE_ATTEMPTS = 20
_REMARKS = ("#", "//", "```")
_DECODER = json.JSONDecoder(strict=False)
_VISIBLE = re.compile(r"\S")
_OPENING = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"]|$))')


def opens_json(line: str) -> bool:
    """Whether the line starts an object or a list, and is not text such as `[INFO] ready`."""
    return _OPENING.match(line) is not None


def decode(text: str) -> Any:
    """Raises `ValueError` if it is not JSON, and `Malformed` if it is nested too deeply."""
    text = text.strip()
    value, end = _decode_from(text, 0)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def as_records(value: object) -> list[Record]:
    """A list of messages is one conversation; any other list stands for its items."""
    if isinstance(value, dict):
        return [value]
    items = objects(value, "the JSON")
    return [{"messages": items}] if items and is_message(items[0]) else items


def line_records(source: Source) -> Iterator[Record]:
    """One record for each line. Only titles, comments and a cut last line are passed over."""
    started = False
    lines = (line for line in source if not line.isspace() and not line.startswith(_REMARKS))
    for line in lines:
        if not (started or opens_json(line)):
            continue
        started = True
        try:
            value = decode(line)
        except ValueError as error:
            number = source.line
            is_last = next(lines, None) is None
            source.line = number
            if not is_last:
                raise _invalid(error) from None
            source.warn("the last line is cut short or is not JSON, and was left out")
        else:
            yield from as_records(value)


def mixed_records(source: Source) -> Iterator[Record]:
    """The records among other output, including those appended behind a cut line."""
    for line in source:
        records, whole = salvage(line)
        if not whole:
            source.warn("the line is cut short or is not JSON; its broken part was left out")
        yield from records


def salvage(line: str) -> tuple[list[Record], bool]:
    """The whole objects in a line, and False if it is a broken line of JSON."""
    is_json = opens_json(line)
    if is_json:
        with suppress(ValueError):
            value = decode(line)
            is_data = isinstance(value, list) and not all(isinstance(v, dict) for v in value)
            return [] if is_data else as_records(value), True
    records, start = [], 0
    for _ in range(_MAX_SALVAGE_ATTEMPTS):
        start = line.find('{"', start)
        if start < 0:
            break
        try:
            record, start = _decode_from(line, start)
            records.append(record)
        except ValueError:
            start += 1
    return records, not is_json


def document_records(source: Source) -> Iterator[Record]:
    """The records of JSON that spans lines; several documents may follow each other."""
    buffer, size, line = StringIO(), 0, 0
    for text in source:
        if (size or opens_json(text)) and not text.startswith("```"):
            line = line or source.line
            size += buffer.write(text)
            if size > MAX_CHARACTERS:
                raise too_large("JSON document")
    text, counted, end = buffer.getvalue(), 0, 0
    while opening := _VISIBLE.search(text, end):
        line += text.count("\n", counted, opening.start())
        source.line, counted = line, opening.start()
        try:
            value, end = _decode_from(text, counted)
        except ValueError as error:
            source.line += text.count("\n", counted, getattr(error, "pos", counted))
            raise _invalid(error) from None
        yield from as_records(value)


def _decode_from(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
        _check_nesting(value)
    return value, end


def _check_nesting(value: object) -> None:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, (dict, list))
        ]
        if not level:
            return
    raise Malformed(_TOO_DEEP)


def _invalid(error: ValueError) -> Malformed:
    if isinstance(error, json.JSONDecodeError):
        return Malformed(f"invalid or incomplete JSON: {error.msg} (column {error.colno})")
    return Malformed("invalid JSON: a number has too many digits")
