import pytest

from governor import Governor, MaxIterations, Step, suspect_when
from tests.analysis.runs import figures, governor, write_lines
from tests.escalation.server import PROGRESSING, STUCK, DecisionsServer

DOUBTS = suspect_when(lambda run, step: run.iterations in (2, 4))


def run_logged(log, *, done_at=None, **settings):
    def step(run):
        return Step(text="abcdefg"[run.iterations], cost=0.05, done=run.iterations + 1 == done_at)

    Governor(MaxIterations(5), DOUBTS, log=log, defaults=False, **settings).run_sync(step)


def test_it_totals_a_real_log(tmp_path):
    log = tmp_path / "log.jsonl"
    with DecisionsServer(PROGRESSING, STUCK) as server:
        run_logged(log, done_at=5, escalation=server.classifier())
        run_logged(log, escalation=server.classifier())
    result = figures("usage", log, "--steps", 100, "--every", 2)
    checks = PROGRESSING["usage"]["cost"] + 3 * STUCK["usage"]["cost"]
    assert result["endings"] == {"complete": 1, "exhausted": 1}
    assert (result["agent"]["steps"], result["agent"]["usd"]) == (10, 0.5)
    assert result["classifier"]["usd"] == pytest.approx(checks)
    assert result["usd"] == pytest.approx(0.5 + checks)
    assert result["nudges"] == {"given": 3, "recovered": 1, "undecided": 0}
    assert result["suspicions"] == {"cleared": 1, "nudged": 3, "halted": 0, "failed": 0}
    projection = result["projection"]
    assert projection["agent_usd"] == 5
    assert projection["on_suspicion"] == pytest.approx({"calls": 40, "usd": 10 * checks})
    assert projection["on_schedule"] == pytest.approx({"calls": 50, "usd": 12.5 * checks})
    assert "3 given, 1 recovered" in governor("usage", log).stdout


def test_without_a_classifier_nudges_stand_in_for_its_calls(tmp_path):
    run_logged(log := tmp_path / "log.jsonl")
    projection = figures("usage", log)["projection"]
    assert (projection["on_suspicion"]["calls"], projection["price_estimated"]) == (400, True)
    assert projection["usd_per_call"] > 0


def test_a_dry_run_gave_no_nudge(tmp_path):
    run_logged(log := tmp_path / "log.jsonl", done_at=5, dry_run=True)
    assert figures("usage", log)["nudges"]["given"] == 0


def test_a_crashed_run_is_unfinished(tmp_path):
    run_logged(log := tmp_path / "log.jsonl")
    log.write_text(log.read_text()[:-40])
    result = governor("usage", log)
    assert "warning" in result.stderr
    assert "1 run: 1 unfinished" in result.stdout
    assert "2 in unfinished runs" in result.stdout


def test_an_unknown_cost_is_not_zero(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", {"event": "iteration", "run_id": "a", "cost": None})
    result = figures("usage", log)
    assert result["usd"] is result["projection"]["agent_usd"] is None
    assert "unknown for 1 step" in governor("usage", log).stdout


def test_another_kind_of_file_is_named(tmp_path):
    other = write_lines(tmp_path / "other.jsonl", {"cost": 1})
    assert "other.jsonl: not a governor log" in governor("usage", other, exits=1).stderr
