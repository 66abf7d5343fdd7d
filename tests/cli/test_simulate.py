import pytest

from tests.analysis.runs import figures, governor


def test_the_classic_loop_is_falsely_done_one_time_in_five():
    result = figures("simulate", "--progress", 0.35, "--false-claim", "15%", "--seed", 7)
    assert result["shares"]["false_done"] == pytest.approx(0.218, abs=0.015)
    assert sum(result["shares"].values()) == pytest.approx(1)
    assert result["cost"]["min"] <= result["cost"]["median"] < result["cost"]["p99"]


def test_one_seed_gives_one_result():
    first, again, other = (figures("simulate", "--runs", 300, "--seed", s) for s in (1, 1, 2))
    assert first == again
    assert first["iterations"] != other["iterations"]


def test_there_are_no_limits_but_those_given():
    stuck = "simulate", "--progress", 0, "--false-claim", 0, "--runs", 20
    assert figures(*stuck)["iterations"]["min"] == 2000
    assert "100.0% of runs never stop" in governor(*stuck).stdout
    limited = figures(*stuck, "--budget", 1, "--context", "growing")
    assert limited["stopped_by"] == {"Budget": 1}
    assert figures(*stuck, "--deadline", "1h", "--step-time", "10m")["iterations"]["max"] == 6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--progress 1.5", "from 0 to 1"),
        ("--false-claim nan", "from 0 to 1"),
        ("--runs 0", "--runs"),
        ("--model no-such-model", "no price for the model 'no-such-model'"),
        ("--check-error 0.2", "--check-error needs --oracle fail-open or fail-closed"),
        ("--growth 100", "--growth needs --context growing"),
        ("--step-deadline 5s", "overrun"),
    ],
)
def test_a_wrong_setting_is_named(flags, cause):
    assert cause in governor("simulate", *flags.split(), exits=2).stderr
