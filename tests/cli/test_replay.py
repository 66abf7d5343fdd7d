import json

import pytest

from governor import Governor, Step
from tests.analysis.runs import HOSTILE, figures, governor, looping, working, write_lines

CSV = "session_id,cost,score,kept\n" + "".join(f"a,0.25,{min(n, 3)},yes\n" for n in range(1, 11))


@pytest.fixture
def runs(tmp_path):
    loop, good = {"id": "loop", "steps": looping(30)}, {"id": "good", "steps": working(12)}
    return write_lines(tmp_path / "runs.jsonl", loop, good)


def stop_of(path, *flags):
    (run,) = figures("replay", path, *flags)["runs"]
    return run["steps"], run["status"], run["stopped_at"]


def test_json_gives_each_run_its_steps_status_and_stop(runs):
    document = figures("replay", runs)
    loop, good = document["runs"]
    assert (loop["steps"], loop["calls"], loop["status"]) == (30, 30, "halted")
    assert loop["saved"] == {"steps": 30 - loop["stopped_at"], "seconds": None, "usd": None}
    assert loop["nudged_at"][0] < loop["stopped_at"]
    assert (good["steps"], good["status"], good["stopped_at"]) == (12, "complete", None)
    assert (document["summary"]["runs"], document["summary"]["stopped"]) == (2, 1)


def test_the_terminal_names_each_condition_and_the_totals(runs):
    text = governor("replay", runs, "--no-defaults", "--max-iterations", 20, "--show", 1).stdout
    assert "Exhausted after step 20 by MaxIterations, saving 10 steps." in text
    assert "Showing 1 of 2 runs" in text
    assert "stopped 1 of 2 runs, saving 10 steps out of 42 steps" in text
    assert "LoopDetector" not in text


def test_an_unknown_cost_is_said_plainly(runs):
    assert "not counted as a saving" in governor("replay", runs, "--budget", 1).stdout
    summary = figures("replay", runs, "--budget", 1)["summary"]
    assert (summary["cost_unknown"], summary["saved"]["steps"]) == (2, 0)


def test_our_own_log_stops_where_the_live_run_did(tmp_path):
    log = tmp_path / "log.jsonl"
    live = Governor(log=log).run_sync(lambda run: Step.model_validate(looping(1)[0]))
    assert stop_of(log) == (live.iterations, "halted", live.iterations)


@pytest.mark.parametrize(
    "saved",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        "My night run\n" + CSV.upper().replace(",", ";"),
    ],
)
def test_a_log_as_people_save_it(tmp_path, saved):
    (log := tmp_path / "log.csv").write_bytes(saved.encode())
    assert stop_of(log, "--budget", 1) == (10, "exhausted", 4)
    assert stop_of(log, "--stall", 4) == (10, "halted", 7)


def test_other_column_names(tmp_path):
    (log := tmp_path / "log.csv").write_text(CSV.replace("cost", "outlay"))
    assert stop_of(log, "--column", "cost=outlay", "--budget", 1) == (10, "exhausted", 4)
    assert "cost=usd" in governor("replay", log, "--column", "outlay", exits=2).stderr


def test_a_policy_reaches_nothing_outside_the_replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "STOP").touch()
    (tmp_path / "log.csv").write_text(CSV)
    (tmp_path / "policy.toml").write_text(
        'budget = 1\nbudget_key = "team"\nper = "day"\nkill_file = "STOP"\nescalate = true\n'
        'store = "sqlite:///runs.db"\nlog = "live.jsonl"\ndry_run = true\n'
    )
    result = governor("replay", "log.csv", "log.csv", "--policy", "policy.toml", "--json")
    assert [run["stopped_at"] for run in json.loads(result.stdout)["runs"]] == [4, 4]
    assert "--kill-file is not used here" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"STOP", "log.csv", "policy.toml"}


def test_each_budget_of_a_policy_applies_whole_to_each_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(CSV)
    (tmp_path / "policy.toml").write_text(
        'budget = 50\n[[budgets]]\nusd = 2\nkey = "team"\nper = "day"\n'
        '[[budgets]]\nusd = 1\nkey = "customer {customer}"\nhard = true\n'
        "[[budgets]]\nusd = 2.5\n"
    )
    arguments = "replay", "log.csv", "log.csv", "--policy", "policy.toml", "--no-defaults"
    document = figures(*arguments)
    for run in document["runs"]:
        assert [each["stopped_at"] for each in (run, *run["conditions"])] == [4, None, 8, 4, None]
    assert [each["saved"]["steps"] for each in document["summary"]["conditions"]] == [0, 4, 12, 0]
    result = governor(*arguments)
    assert "Budget($2.50)" in result.stdout
    assert "key in [[budgets]] is not used here" in result.stderr


def test_a_hard_cap_is_replayed_as_an_ordinary_budget(tmp_path):
    (tmp_path / "log.csv").write_text(CSV)
    assert stop_of(tmp_path / "log.csv", "--budget", "1", "--hard-cap") == (10, "exhausted", 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"a shopping list\n", "unknown format"),
        (b'{"steps": [{"cost": -1}]}\n', "cost"),
        (b'{"steps": ' + b"[" * 5000 + b"]" * 5000 + b"}\n", "nest"),
    ],
    ids=["missing", "empty", "prose", "negative", "deep"],
)
def test_a_bad_file_is_named_with_its_cause_and_leaves_no_half_result(runs, content, cause):
    bad, page = runs.with_name("bad.txt"), runs.with_name("page.html")
    if content is not None:
        bad.write_bytes(content)
    result = governor("replay", runs, bad, "--json", "--html", page, exits=1)
    assert "bad.txt" in result.stderr
    assert cause in result.stderr
    assert not result.stdout
    assert not page.exists()


def test_a_last_line_cut_short_is_a_warning(runs):
    runs.write_text(runs.read_text()[:-50])
    result = governor("replay", runs, "--json")
    assert "warning" in result.stderr
    assert [run["id"] for run in json.loads(result.stdout)["runs"]] == ["loop"]


def test_a_run_with_no_steps(tmp_path):
    empty = write_lines(tmp_path / "runs.jsonl", {"steps": []})
    assert stop_of(empty, "--html", tmp_path / "page.html") == (0, "complete", None)


def test_a_transcripts_text_stays_text_in_the_terminal(tmp_path):
    run = {"id": HOSTILE, "steps": [{"calls": [{"name": HOSTILE, "result": "no"}]}] * 30}
    text = governor("replay", write_lines(tmp_path / "runs.jsonl", run)).stdout
    assert r"[bold red]\x1b[2J\x07\ud800" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("name", ["runs.jsonl", "other.jsonl", "missing/page.html"])
def test_the_page_never_replaces_a_log(runs, name):
    other = write_lines(runs.with_name("other.jsonl"), {"steps": []})
    before = runs.read_text(), other.read_text()
    assert name in governor("replay", runs, "--html", runs.parent / name, exits=2).stderr
    assert (runs.read_text(), other.read_text()) == before
