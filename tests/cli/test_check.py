import pytest

from tests.analysis.runs import figures, governor, looping, write_lines
from tests.escalation.server import KEY, LOOPING, PROGRESSING, STUCK, DecisionsServer, error


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    return write_lines(tmp_path / "run.jsonl", {"task": "Build the docs", "steps": looping(6)})


@pytest.mark.parametrize(
    ("reply", "action", "code"),
    [(LOOPING, "halt", 3), (STUCK, "nudge", 0), (PROGRESSING, "continue", 0)],
)
def test_it_gives_the_action_probabilities_and_cost(transcript, reply, action, code):
    with DecisionsServer(reply) as server:
        result = figures("check", transcript, "--url", server.url, "--model", "m", exits=code)
    (request,) = server.requests
    assert request.body["model"] == "m"
    assert "Build the docs" in request.transcript
    assert (result["action"], result["cost"]) == (action, reply["usage"]["cost"])
    assert reply["answers"]["run_state"]["probabilities"].items() < result["probabilities"].items()


def test_a_local_server_needs_no_key(transcript, monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY")
    with DecisionsServer(STUCK) as server:
        command = "check", transcript, "--url", server.url
        assert "OPENROUTER_API_KEY" in governor(*command, exits=2).stderr
        text = governor(*command, "--auth-header", "none").stdout
    assert [request.headers["Authorization"] for request in server.requests] == [None]
    assert all(part in text for part in ("Action: nudge", "47.0%", "$0.00011788"))


def test_a_refusal_is_one_line_without_the_key(transcript):
    with DecisionsServer(error(401, f"bad key {KEY}")) as server:
        result = governor("check", transcript, "--url", server.url, exits=1)
    assert "401" in result.stderr
    assert KEY not in result.output


def test_only_one_chosen_transcript_is_sent(transcript):
    write_lines(transcript, *({"id": id, "task": f"task {id}", "steps": looping(2)} for id in "ab"))
    log = write_lines(transcript.with_name("log.jsonl"), {"cost": 1})
    with DecisionsServer(PROGRESSING) as server:
        url = "--url", server.url
        assert "--run 'a'" in governor("check", transcript, *url, exits=1).stderr
        assert "id 'c'" in governor("check", transcript, *url, "--run", "c", exits=1).stderr
        assert "log.jsonl: a log holds no text" in governor("check", log, *url, exits=1).stderr
        governor("check", transcript, *url, "--run", "b")
    assert ["task b" in request.transcript for request in server.requests] == [True]
