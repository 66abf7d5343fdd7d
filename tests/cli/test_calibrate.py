import re

import pytest

from tests.analysis.runs import figures, governor, looping, working, write_lines

SWEEP = "--patience", "100,1"


@pytest.fixture
def runs(tmp_path):
    return write_lines(
        tmp_path / "runs.jsonl",
        {"id": "fine", "outcome": "success", "steps": working(10)},
        {"id": "lucky", "outcome": "success", "steps": looping(25)},
        {"id": "stuck", "outcome": "exhausted", "steps": looping(40, cost=0.5)},
        {"id": "gave up", "outcome": "failed", "steps": looping(40)},
        {"id": "unknown", "steps": looping(40)},
    )


def test_patience_trades_false_halts_against_savings(runs):
    result = figures("calibrate", runs, *SWEEP)
    eager, patient = result["trials"]
    assert (result["good"], result["wasted"], result["left_out"]) == (2, 1, 2)
    assert (eager["false_halt_ids"], eager["false_halt_share"]) == (["lucky"], 0.5)
    assert eager["saved"]["usd"] == eager["saved"]["steps"] / 2 > 0
    assert eager["saved_share"] == eager["saved"]["steps"] / 40
    assert (patient["false_halts"], patient["saved"]["steps"]) == (0, 0)


def test_advice_keeps_within_the_false_halts_allowed(runs):
    assert figures("calibrate", runs, *SWEEP)["recommended"] is None
    assert "too many good runs" in governor("calibrate", runs, *SWEEP).stdout
    assert figures("calibrate", runs, *SWEEP, "--max-false-halts", "50%")["recommended"] == 1


def test_files_can_be_labelled_by_flags(tmp_path):
    good = write_lines(tmp_path / "good.jsonl", *[{"steps": working(4)}] * 10)
    wasted = write_lines(tmp_path / "wasted.jsonl", {"steps": looping(40)})
    text = governor("calibrate", "--good", good, "--wasted", wasted).stdout
    assert float(re.search(r"Use --patience (.+?):", text)[1]) >= 1  # ten runs earn no less
    assert "as high as 21.3%" in text  # 1.645² / (10 + 1.645²)
    assert "Add some with --good" in governor("calibrate", "--wasted", wasted).stdout
    assert "good.jsonl: no run has a known outcome" in governor("calibrate", good, exits=1).stderr


@pytest.mark.parametrize("flags", [["--patience", "1,0"], ["--max-false-halts", "5"]])
def test_a_wrong_setting_is_named(runs, flags):
    assert flags[0] in governor("calibrate", runs, *flags, exits=2).stderr
