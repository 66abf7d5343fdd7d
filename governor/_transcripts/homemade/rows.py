"""Make runs of a home-made log's rows: one run for each session, one step for each row."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from governor._transcripts import own_log
from governor._transcripts.fields import MAX_DOLLARS, Record, amount
from governor._transcripts.homemade.cells import Numbers, TwoWays, error_text, flag, is_missing
from governor._transcripts.homemade.clock import EARLIEST_DATE, Clock
from governor._transcripts.homemade.columns import Columns
from governor._transcripts.recorded import Malformed, RecordedRun
from governor._transcripts.source import Source, quote
from governor._transcripts.spool import Spool, Spooled
from governor._values.step import Step

_FEWEST_FRESH_SESSIONS = 3


class _Row(NamedTuple):
    place: int
    """Among the file's rows, from 1."""
    session: str
    cost: float | TwoWays | None
    score: float | TwoWays | None
    kept: bool | None
    error: str | None
    time: float | TwoWays | None
    iteration: int | None


def from_json(source: Source, records: Iterable[Record], columns: Columns) -> Iterator[Record]:
    seen: set[str] = set()
    for record in records:
        if own_log.recognises(record):
            raise Malformed("a governor event follows other JSON; give the format as 'governor'")
        positions = columns.only_positions(columns.locate(record))
        if columns.has_measure(positions) or "iteration" in positions:
            seen.update(positions)
            cells = list(record.values())
            yield {column: cells[at] for column, at in positions.items()}
        else:
            source.warn("the line has no cost, score, kept or error, and was left out")
    source.line = 0
    if not columns.has_measure(seen):
        raise Malformed(columns.none_found)
    columns.require_renamed(seen)


def read(source: Source, rows: Iterable[Record], format: str) -> Iterator[RecordedRun]:
    log, spool = _Log(source), Spool()
    for cells in rows:
        try:
            row = log.read_row(cells)
        except Malformed as error:
            if format != "csv" or not source.unfinished:
                raise
            source.warn(f"the last line seems cut short, and was left out: {error}")
        else:
            spool.add(unicodedata.normalize("NFKC", row.session).casefold(), tuple(row))
    log.refuse_doubts()
    is_one_loop = log.is_one_loop(spool.run_count)
    if is_one_loop:
        spool.join_runs()
    for _, _, items in spool.runs():
        session = items.map(_Row._make)
        first = session[0]
        name = source.name if is_one_loop else first.session
        yield RecordedRun(id=name, format=format, steps=log.steps(name, first, session))


class _Log:
    """How a row reads can depend on rows below it, so steps are made after the last one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._numbers = Numbers()
        self._clock = Clock()
        self._marks_kept = self._has_scores = self._has_times = False
        self._count = self._first_iterations = 0

    def read_row(self, cells: Record) -> _Row:
        line, number = self._source.line, str(cells.get("iteration"))
        cost = self._numbers.read(cells.get("cost"), "cost", line)
        amount(cost.second if isinstance(cost, TwoWays) else cost, "cost", MAX_DOLLARS)
        score = self._numbers.read(cells.get("score"), "score", line)
        kept = flag(cells.get("kept"), "kept")
        time = self._clock.read(cells.get("time"), cells.get("elapsed"), line)
        iteration = int(number) if number.isdecimal() and len(number) < 20 else None
        named = cells.get("session_id")
        session = self._source.name if is_missing(named) else str(named).strip()
        self._marks_kept |= kept is True
        self._has_scores |= score is not None
        self._has_times |= time is not None
        self._first_iterations += iteration in (0, 1)
        self._count += 1
        error = error_text(cells.get("error"))
        return _Row(self._count, session, cost, score, kept, error, time, iteration)

    def is_one_loop(self, sessions: int) -> bool:
        """A loop that starts its agent afresh logs a new session in every iteration."""
        return sessions == self._count >= _FEWEST_FRESH_SESSIONS > self._first_iterations

    def refuse_doubts(self) -> None:
        self._source.line = 0
        if doubt := self._numbers.doubt() or self._clock.doubt():
            self._source.line, cause = doubt
            raise Malformed(cause)

    def steps(self, name: str, top: _Row, rows: Spooled[_Row]) -> Spooled[Step]:
        if len(rows) > 1 and self._newest_first(top, rows):
            rows, top = rows[::-1], rows[-1]
        origin = self._origin(name, rows) if self._has_times else None
        return rows.map(partial(self._step, top.place, origin))

    def _newest_first(self, top: _Row, rows: Spooled[_Row]) -> bool:
        bottom = rows[-1]
        start, end = self._clock.settle(top.time), self._clock.settle(bottom.time)
        if start and end and start != end and end > EARLIEST_DATE:
            return start > end and _never_falls(self._times(rows[::-1]))
        if top.iteration is None or bottom.iteration is None or top.iteration <= bottom.iteration:
            return False
        return _never_falls(row.iteration for row in rows[::-1])

    def _origin(self, session: str, rows: Spooled[_Row]) -> float | None:
        """The time at which the run began, or None if the column is no clock."""
        first = next((time for time in self._times(rows) if time is not None), None)
        if first is None:
            return None
        if not _never_falls(self._times(rows)):
            cause = "go backwards, so its rows are read in file order and without times"
            self._source.warn(f"the times of {quote(session)} {cause}")
            return None
        return 0.0 if self._clock.counts_from_start else first

    def _times(self, rows: Iterable[_Row]) -> Iterator[float | None]:
        return (self._clock.settle(row.time) for row in rows)

    def _step(self, first_place: int, origin: float | None, row: _Row) -> Step:
        time = None if origin is None else self._clock.settle(row.time)
        # Where some rows are marked as kept, a blank means that this one was not.
        kept = not self._marks_kept if row.kept is None else row.kept
        score = self._numbers.settle(row.score) if kept else None
        if row.kept and not self._has_scores:  # then whatever is kept is progress
            score = abs(row.place - first_place) + 1
        return Step(
            cost=self._numbers.settle(row.cost),
            score=score,
            error=row.error,
            at=None if time is None or origin is None else time - origin,
        )


def _never_falls(values: Iterable[float | None]) -> bool:
    highest = float("-inf")
    for value in values:
        if value is not None:
            if value < highest:
                return False
            highest = value
    return True
