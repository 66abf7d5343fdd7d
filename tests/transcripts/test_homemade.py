import pytest

from governor._transcripts.reader import TranscriptError
from tests.transcripts.samples import CSV

HEADER, FIRST, SECOND = CSV.splitlines()
EXPECTED = [(0.05, 1.5, None, 0), (1.25, None, "failed, badly", 9)]


def figures(run):
    return [(step.cost, step.score, step.error, step.at) for step in run.steps]


def column(name, *cells):
    return f"n;kept;{name}\n" + "".join(f";;{cell}\n" for cell in cells)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.rstrip(),
        f"Cost\nCost, by iteration\n,,,\n{CSV},,,,,\n",
        f"sep=,\n{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
        f"```csv\n{CSV}```\n",
        f"{HEADER}\n{SECOND}\n{FIRST}\n",
        f"{HEADER}\n{FIRST}\nA{SECOND[1:]}\n",
        f"{HEADER}\n{FIRST}\n{SECOND[1:]}\n",
        "Session ID;Timestamp;Cost ($);SCORE;Kept?;Error\n"
        "a;31.01.2026 09:30:00;0,05 $;1,5;Yes;-\n"
        "a;31.01.2026 09:30:09;1,250;2,5;NO;failed, badly\n",
        "error\tcost_usd\tscore\tkept\telapsed\nnone\t$0.05\t150%\tx\t0\n"
        "failed, badly\tUSD 1.25\t3\t\t9\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(read_one, text):
    assert figures(read_one(text)) == EXPECTED


def test_sessions_may_interleave(read):
    rows = [{"Session_ID": name, "cost": cost} for cost in (1, 2) for name in (7, "b", None)]
    assert [(run.id, [step.cost for step in run.steps]) for run in read(rows)] == [
        (name, [1, 2]) for name in ("7", "b", "log.txt")
    ]


@pytest.mark.parametrize("log", ["usd,cost,Reward\n2,9,3\n", [{"usd": 2, "cost": 9, "Reward": 3}]])
def test_columns_may_have_other_names(read, read_one, log):
    run = read_one(log, columns={"cost": "usd", "score": "reward"})
    assert figures(run) == [(2, 3, None, None)]
    with pytest.raises(TranscriptError, match="no column is named 'points', given for score"):
        read(log, columns={"score": "points"})
    with pytest.raises(TranscriptError, match="unknown column 'usd'; use cost, score"):
        read(log, columns={"usd": "cost"})


@pytest.mark.parametrize("log", ["session_id,usd\na,2\n", [{"session_id": "a", "usd": 2}]])
def test_a_file_with_no_known_column_is_an_error(read, log):
    with pytest.raises(TranscriptError, match="none of the columns 'cost', 'score'"):
        read(log)


@pytest.mark.parametrize(
    ("kept", "scores"),
    [((None, None), [1, 1]), ((True, None), [1, None]), ((False, None), [None, 1])],
)
def test_a_blank_kept_is_the_opposite_of_the_marked_rows(read_one, kept, scores):
    assert [s.score for s in read_one([{"score": 1, "kept": k} for k in kept]).steps] == scores


def test_an_error_may_be_a_flag(read_one):
    steps = read_one([{"error": error} for error in (False, 0, "No", "", True, {"code": 5})]).steps
    assert [bool(step.error) for step in steps] == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "7"], [1.234, 7]),
        (["1.234,5", "1 234,5", "1,234,567"], [1234.5, 1234.5, 1234567]),
        (["\u22121e-3", "NaN", "12 %"], [-0.001, None, 0.12]),
    ],
)
def test_the_file_settles_its_decimal_mark(read_one, cells, scores):
    assert [step.score for step in read_one(column("score", *cells)).steps] == scores


@pytest.mark.parametrize(
    "cells",
    [
        ("0", "90"),
        ("1769851800000", "1769851890000"),
        ("46053.5", "46053.5010416667"),
        ("2026-01-31T09:30:00Z", "2026-01-31T10:31:30+01:00"),
        ("1/2/2026 11:59 AM", "1/2/2026 12:00:30 PM"),
        ("12/01/26 23:59", "13/01/26 00:00:30"),
        ("01/12/2026 23:59", "01/13/2026 00:00:30"),
        ("Sat Jan 31 23:59:00 UTC 2026", "1 February 2026, 00:00:30"),
        ("9:30", "9:31:30"),
    ],
)
def test_times_are_read_in_their_usual_spellings(read_one, cells):
    assert [step.at for step in read_one(column("time", *cells)).steps] == [0, 90]


def test_rows_numbered_downwards_are_newest_first(read_one):
    assert [step.score for step in read_one("iteration,score\n2,20\n1,10\n").steps] == [10, 20]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("score", "1", "1,234"), "line 3: score '1,234' is ambiguous"),
        (column("score", "1.234", "0,5"), "line 2: score '1.234' is ambiguous"),
        (column("score", "1 2"), "line 2: score must be a number, not '1 2'"),
        (column("cost", "€5"), "line 2: cost must be a number of dollars"),
        (column("cost", "-5"), "line 2: cost must be a number from 0"),
        (column("time", "1/2/2026", "1/3/2026"), "line 3: time '1/3/2026' is ambiguous"),
        (column("time", "13/1/2026", "1/14/2026"), "line 3: .* swaps the day and month"),
        (column("time", "soon"), "line 2: time must be seconds or a date"),
        ("cost,kept\n1,perhaps\n", "line 2: kept must be true or false"),
        ("cost,score\n0,05,3\n", "line 2: the row has 3 cells and the header 2"),
        ("cost,Cost,score\n1,2,3\n", "line 1: 2 columns are named 'cost'"),
        ('cost,error\n1,"open\n2,\n3,\n', "line 2: invalid CSV: a quote is opened and never"),
        ("cost,score\n", "a header and no rows"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(read, text, message):
    with pytest.raises(TranscriptError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("a,2026-01-31 09:30:10,0.", "line 4: the last line is cut short"),
        ('a,2026-01-31 09:30:10,1,1,no,"fai', "line 4: the last line is cut short"),
        ("Total,,1.30,,,\n", "line 4: 'Total' starts a total or a note"),
        ("Exported on Monday\n", "line 4: .* a total or a note"),
    ],
)
def test_a_row_that_is_left_out_is_reported(read_one, ending, message):
    with pytest.warns(UserWarning, match=message):
        assert figures(read_one(CSV + ending)) == EXPECTED


def test_a_last_cell_cut_short_is_a_warning(read_one):
    with pytest.warns(UserWarning, match="line 3: the last line seems cut short.*'fal'"):
        assert len(read_one("cost,kept\n1,true\n1,fal").steps) == 1


def test_durations_are_not_taken_for_a_clock(read_one):
    with pytest.warns(UserWarning, match="go backwards"):
        assert [step.at for step in read_one(column("time", 5, 9, 2)).steps] == [None] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_with_no_scores_whatever_is_kept_is_progress(read_one, order):
    rows = [{"iteration": n, "kept": n % 2 == 1} for n in range(1, 5)]
    assert [step.score for step in read_one(rows[::order]).steps] == [1, None, 3, None]


def test_a_new_session_in_every_row_is_one_loop(read, read_one):
    rows = [{"session_id": name, "cost": cost} for cost, name in enumerate("abc")]
    run = read_one(rows)
    assert (run.id, [step.cost for step in run.steps]) == ("log.txt", [0, 1, 2])
    assert len(read([row | {"iteration": 1} for row in rows])) == 3
    assert len(read([*rows, rows[0]])) == 3


@pytest.mark.parametrize("part", [slice(None), slice(3, 9), slice(None, 2, -7), slice(5, 5)])
def test_the_steps_of_a_long_log_slice_as_a_list_does(read_one, part):
    steps = read_one(column("score", *range(3000))).steps
    assert [step.score for step in steps[part]] == list(range(3000))[part]
    assert steps[-1].score == 2999
