import json
import subprocess
import sys

import pytest
import standardwebhooks

from governor import MaxIterations, Step, Webhook
from tests.cli.live import eventually
from tests.support import new_step, quiet

SECRET = "whsec_" + "zq7A" * 8


def stop_a_run(webhook, run_id=None):
    governor = quiet(MaxIterations(1), on_event=webhook)
    return governor.run_sync(lambda run: new_step(), run_id=run_id)


def test_a_stop_is_posted_and_signed_and_a_finished_run_is_not(receiver):
    webhook = Webhook(receiver.url, SECRET)
    quiet(on_event=webhook).run_sync(lambda run: Step(done=True))
    outcome = stop_a_run(webhook)
    headers, body = receiver.next()
    message = standardwebhooks.Webhook(SECRET).verify(body, headers)
    assert message["type"] == "run_ended"
    assert (message["data"]["run_id"], message["data"]["reason"]) == (
        outcome.run_id,
        outcome.reason,
    )


def test_without_a_secret_a_post_is_unsigned(receiver):
    stop_a_run(Webhook(receiver.url))
    assert "webhook-signature" not in receiver.next().headers


def test_a_failed_post_is_repeated_under_its_id(receiver):
    receiver.statuses = [503, 429]
    stop_a_run(Webhook(receiver.url))
    posts = [receiver.next() for _ in range(3)]
    assert len({(post.headers["webhook-id"], post.body) for post in posts}) == 1


@pytest.mark.parametrize(("status", "attempts"), [(404, 1), (302, 1), (500, 10)])
def test_giving_up_is_logged_without_the_url(receiver, caplog, status, attempts):
    receiver.statuses = [status] * 20
    stop_a_run(Webhook(receiver.url))
    assert eventually(
        lambda: f"did not reach the webhook at 127.0.0.1: HTTP {status}" in caplog.text
    )
    assert receiver.posts.qsize() == attempts
    assert "zq7" not in caplog.text


def test_runs_end_while_the_receiver_hangs_and_the_newest_alerts_wait(
    receiver, monkeypatch, caplog, name
):
    monkeypatch.setattr("governor._alerts.outbox.MOST_WAITING", 2)
    receiver.is_open.clear()
    webhook = Webhook(receiver.url)
    stop_a_run(webhook)
    receiver.next()
    assert {stop_a_run(webhook, f"{name}{n}").status for n in range(6)} == {"exhausted"}
    receiver.is_open.set()
    assert [receiver.next().json["data"]["run_id"] for _ in "ab"] == [f"{name}4", f"{name}5"]
    assert caplog.text.count("old alerts are dropped") == 1


FORKING = """
import multiprocessing, sys
from governor import Governor, MaxIterations, Step, Webhook
governor = Governor(MaxIterations(1), log=False, on_event=Webhook(sys.argv[1]))
def work(run_id):
    governor.run_sync(lambda run: Step(text="a"), run_id=run_id)
worker = multiprocessing.get_context("fork").Process(target=work, args=["forked"])
worker.start()
work("main")
"""


def test_a_process_and_its_forked_worker_send_before_they_exit(receiver):
    subprocess.run([sys.executable, "-c", FORKING, receiver.url], check=True, timeout=60)
    assert {receiver.next().json["data"]["run_id"] for _ in "ab"} == {"main", "forked"}


def test_a_process_exits_although_the_receiver_hangs(receiver, here):
    receiver.is_open.clear()
    result = here.run("--max-iterations", "1", "--webhook", receiver.url, script="true")
    assert result.returncode == 4
    assert "ending before an alert has reached the webhook" in result.stderr


def test_the_flag_signs_with_a_secret_that_the_command_never_sees(receiver, inline):
    inline.environment |= {"GOVERNOR_WEBHOOK_SECRET": SECRET, "GOVERNOR_ADMIN_TOKEN": "zq7"}
    inline.run("--max-iterations", "1", "--webhook", receiver.url, script="env > seen")
    headers, body = receiver.next()
    assert standardwebhooks.Webhook(SECRET).verify(body, headers)["data"]["status"] == "exhausted"
    assert "zq7" not in inline.read("seen").replace(str(inline.path), "")


def test_the_hook_posts_its_stop(receiver, here):
    (here.path / "stop").touch()
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash"}
    stdin = json.dumps(event | {"tool_input": {}}).encode()
    here.governor("hook", "--kill-file", "stop", "--webhook", receiver.url, stdin=stdin)
    assert receiver.next().json["data"]["status"] == "killed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["localhost/zq7"], "must be like https://"),
        (["http://localhost:port/zq7"], "must be like https://"),
        ([None], "must be like https://"),
        (["http://localhost", "zq7 is not base64!"], "must be base64"),
        (["http://localhost", ""], "must be base64"),
    ],
)
def test_a_wrong_argument_is_named_and_not_repeated(arguments, message):
    with pytest.raises(ValueError, match=message) as raised:
        Webhook(*arguments)
    assert "zq7" not in str(raised.value)
