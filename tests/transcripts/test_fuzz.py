"""Whatever the input, a reader gives runs or a `TranscriptError`, and nothing else."""

import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from governor._transcripts.agent_stream import AgentStream
from governor._transcripts.own_log import read_events
from governor._transcripts.reader import COLUMNS, FORMATS, TranscriptError, read_runs
from governor._values.step import Step
from tests.transcripts.samples import RECORDS, TEXTS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(
    derandomize=True,
    max_examples=300,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def places(value):
    """Every (container, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


KNOWN = [container[key] for container, key in places(RECORDS)]
KEYS = sorted({key for _, key in places(RECORDS) if isinstance(key, str)} | set(COLUMNS))
ODD = [10**400, 10**15, -1, 1e308, "\ud800", "\0", "²", "0001-01-01T00:00+23:59", [], {}, [[]]]
values = st.sampled_from(ODD) | st.sampled_from(KNOWN) | st.floats() | st.text(max_size=8)
cells = st.text('0123456789.,:/-+ $%eTZ"', max_size=20) | st.sampled_from(
    ["", "yes", "1,234", "0,5", "1/2/2026", "13/2/26 1:00 pm", "Total", "9" * 30, "1 May 0", "²"]
)


@st.composite
def damaged_records(draw):
    records = copy.deepcopy(RECORDS[draw(st.sampled_from(sorted(RECORDS)))])
    for _ in range(draw(st.integers(1, 4))):
        container, key = draw(st.sampled_from(list(places(records))))
        if isinstance(container, dict) and draw(st.booleans()):
            key = draw(st.sampled_from(KEYS))
        container[key] = copy.deepcopy(draw(values))
    return [json.dumps(record) for record in records]


@st.composite
def damaged_bytes(draw):
    data = TEXTS[draw(st.sampled_from(FORMATS))].encode()
    start, end = sorted(draw(st.tuples(*[st.integers(0, len(data))] * 2)))
    patch = draw(st.binary(max_size=8) | st.sampled_from([b"\n", b'"', b"{", b"[", b",", b"\r"]))
    return data[:start] + patch + data[draw(st.sampled_from([start, end])) :]


def check(path, format=None):
    try:
        runs = list(read_runs(path, format=format))
    except TranscriptError as error:
        message = str(error)
    else:
        assert runs
        for run in runs:
            assert sum(isinstance(step, Step) for step in run.steps) == len(run.steps)
        return
    assert message.startswith(str(path))
    assert message.isprintable()


@seeded
@given(lines=damaged_records(), format=st.none() | st.sampled_from(FORMATS))
def test_records_with_wrong_values(save, lines, format):
    check(save("\n".join(lines)), format)
    check(save("[\n" + ",\n".join(lines) + "]"))


@seeded
@given(data=damaged_bytes() | st.binary(), suffix=st.sampled_from(["", "", "", ".gz", ".xz"]))
def test_damaged_bytes(save, data, suffix):
    check(save(data, f"log{suffix}"))


@seeded
@given(
    names=st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=3, unique=True),
    rows=st.lists(st.lists(cells, min_size=3, max_size=3), max_size=4),
    delimiter=st.sampled_from(",;\t"),
)
def test_tables_with_odd_cells(save, names, rows, delimiter):
    lines = [["error", *names], *(["", *row[: len(names)]] for row in rows)]
    check(save("\n".join(map(delimiter.join, lines))))


@seeded
@given(lines=damaged_records())
def test_streams_and_raw_events(save, lines):
    stream = AgentStream()
    taken = [stream.feed(line) for line in lines]
    assert (stream.finish() is not None) == any(taken)
    try:
        events = list(read_events(save("\n".join(lines))))
    except TranscriptError:
        return
    assert all(isinstance(event["run_id"], str) for event in events)
