import json

import pytest
from click.testing import CliRunner

from governor._cli.main import main
from tests.escalation.server import LOOPING, STUCK, DecisionsServer, error


def demo(*arguments, **env):
    return CliRunner().invoke(main, ["demo", *arguments], env=env)


def test_it_shows_the_nudge_the_halt_and_the_savings():
    result = demo()
    assert result.exit_code == 0
    for text in ("nudge: ", "halt: ", "evidence: ", "dollars saved", "No classifier was asked"):
        assert text in result.stdout


def test_its_figures_come_from_its_runs(tmp_path):
    loop, healthy, stuck = json.loads(demo("--json", "--log", tmp_path / "log").stdout)["runs"]
    assert (loop["status"], loop["steps"] + loop["steps_saved"]) == ("halted", 60)
    assert loop["spent"] + loop["dollars_saved"] == pytest.approx(4.26)
    assert (healthy["status"], healthy["nudges"]) == ("complete", 0)
    assert (stuck["status"], stuck["nudges"] > 0) == ("complete", True)
    steps = loop["steps"] + healthy["steps"] + stuck["steps"]
    assert (tmp_path / "log").read_text().count('"event": "iteration"') == steps


def test_with_no_key_it_does_not_pretend_to_ask():
    result = demo("--classifier")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "OPENROUTER_API_KEY" in result.stderr


@pytest.mark.parametrize(
    ("replies", "expected"),
    [((LOOPING, STUCK), "looping 96%"), ((error(401),), "and answered 0")],
)
def test_it_reports_what_the_classifier_did(replies, expected):
    with DecisionsServer(*replies) as server:
        result = demo("--classifier", "--url", server.url, OPENROUTER_API_KEY="test-key")
    assert (result.exit_code, expected in result.stdout) == (0, True)
    assert f"asked {len(server.requests)} times" in result.stdout
