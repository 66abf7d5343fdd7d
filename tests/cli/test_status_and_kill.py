import json

import pytest

from governor import Budget, Governor, Step

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def store(here):
    url = f"sqlite:///{here.path}/store.db"
    governor = Governor(Budget(5, key="team", per="month"), store=url, log=False)
    governor.run_sync(lambda run: Step(cost=1.25, done=True), run_id="[bold]one\x1b[2J")
    return url


def test_status_lists_runs_and_budgets_as_plain_text(here, store):
    shown = here.governor("status", "--store", store).stdout
    assert "[bold]one\\x1b[2J" in shown
    assert "complete" in shown
    assert "$1.25 of $5.00" in shown


def test_status_as_json_from_the_environments_store(here, store):
    here.environment["GOVERNOR_STORE"] = store
    document = json.loads(here.governor("status", "--json").stdout)
    assert [(run["status"], run["spent"]) for run in document["runs"]] == [("complete", 1.25)]
    assert [(each["key"], each["usd_limit"]) for each in document["budgets"]] == [("team", 5)]


def test_killing_an_unknown_run_says_so_and_still_holds(here, store):
    result = here.governor("kill", "later", "--store", store)
    assert result.returncode == 1
    assert "no run later" in result.stderr
    assert here.run("--store", store, "--run-id", "later", script="touch ran").returncode == 7
    assert not (here.path / "ran").exists()


def test_a_misspelt_store_is_named_and_not_created(here):
    result = here.governor("status", "--store", "sqlite:///typo.db")
    assert f"there is no store at {here.path}/typo.db" in result.stderr
    assert not (here.path / "typo.db").exists()
