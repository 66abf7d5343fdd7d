"""The rows of a CSV file, as a script or a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from governor._transcripts.fields import Record
from governor._transcripts.homemade.columns import Columns
from governor._transcripts.recorded import Malformed
from governor._transcripts.records import opens_json
from governor._transcripts.source import MAX_CHARACTERS, Source, quote, too_large

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_HEADER_CHARACTERS = 100_000
_SUMMARY = re.compile(r"(?:grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(source: Source, columns: Columns) -> Header | None:
    """The first of the top lines that names the most of our columns."""
    filled = (
        (n, line) for n, line in enumerate(source.head(), 1) if line.strip(_DELIMITERS + " \n")
    )
    top = list(islice(filled, _TITLE_LINES))
    best, most = None, (0, 0)
    for index, (number, line) in enumerate(top):
        following = top[index + 1][1] if index + 1 < len(top) else line
        if opens_json(line) or opens_json(following):
            break
        for delimiter in _DELIMITERS:
            names = _split(line, delimiter)
            found = columns.locate(names)
            # One known word may be a title, or a line of prose.
            below = _split(following, delimiter)
            plausible = len(found) > 1 or (
                len(below) == len(names) and (len(names) > 1 or not index)
            )
            rank = len(found), int(len(names) > 1)
            if columns.has_measure(found) and plausible and rank > most:
                best, most = Header(number, delimiter, names), rank
    return best


def rows(source: Source, columns: Columns) -> Iterator[Record]:
    """Each iteration's cells, under our names for them."""
    header = find_header(source, columns)
    source.line = header.line if header else 0
    if header is None:
        raise Malformed(columns.none_found)
    positions = columns.only_positions(columns.locate(header.names))
    columns.require_renamed(positions)
    width = max(index for index, name in enumerate(header.names, 1) if name)
    ragged, session = False, ""
    for cells in _cells(source, header):
        filled = [cell for cell in cells if cell]
        if not filled or cells == header.names or cells[0].startswith("```"):
            continue
        if any(cells[len(header.names) :]):
            raise Malformed(
                f"the row has {len(cells)} cells and the header {width}; "
                f"put quotes around a value that holds {header.delimiter!r}"
            )
        if _is_remark(cells, filled, positions, width):
            source.warn(f"{quote(filled[0])} starts a total or a note, which was left out")
        elif len(cells) < width and source.unfinished and not ragged:
            source.warn("the last line is cut short, and was left out")
        else:
            ragged = ragged or len(cells) < width
            row = {column: cells[at] if at < len(cells) else "" for column, at in positions.items()}
            # Merged cells name a session on its first row alone.
            session = row["session_id"] = row.get("session_id") or session
            yield row


def _is_remark(cells: list[str], filled: list[str], positions: dict[str, int], width: int) -> bool:
    if cells.index(filled[0]) == positions.get("error"):
        return False
    is_sentence = " " in cells[0] and cells[0][0].isalpha()
    if cells[0].startswith("# "):
        return True
    return bool(_SUMMARY.fullmatch(filled[0])) or (width > 1 and len(filled) == 1 and is_sentence)


def _cells(source: Source, header: Header) -> Iterator[list[str]]:
    """The rows below the header. A quoted cell may span lines."""
    first_line, size, ended = 0, 0, False

    def lines() -> Iterator[str]:
        nonlocal first_line, size, ended
        for line in islice(source, header.line, None):
            first_line, size = first_line or source.line, size + len(line)
            if size > MAX_CHARACTERS:
                raise too_large("row")
            yield line
        ended = True

    reader = csv.reader(lines(), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            source.line, first_line, size = first_line, 0, 0
            yield [cell.strip() for cell in cells]
    except csv.Error as error:
        if ended and source.line == first_line:
            source.warn("the last line is cut short inside quotes, and was left out")
            return
        source.line = first_line
        cause = "a quote is opened and never closed" if ended else str(error).replace("\t", "\\t")
        raise Malformed(f"invalid CSV: {cause}") from None


def _split(line: str, delimiter: str) -> list[str]:
    cells = csv.reader([line[:_HEADER_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(cells)]
