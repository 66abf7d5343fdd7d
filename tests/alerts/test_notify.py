import pytest

from governor import Step, load_policy
from governor._alerts.events import sentence
from tests.support import Events


def test_a_stop_is_a_sentence_with_a_link(receiver, here):
    flags = "--notify", f"json://{receiver.address}", "--dashboard-url", "https://ops.example/"
    here.run("--max-iterations", "1", "--run-id", "night/42", *flags, script="true")
    text, link = receiver.next().json["message"].splitlines()
    assert text.startswith("Run night/42 ended as exhausted: ")
    assert link == "https://ops.example/runs/night%2F42"


def test_an_id_stays_text_and_the_programs_own_listener_stays(receiver, tmp_path):
    policy, events = tmp_path / "policy.toml", Events()
    policy.write_text(f'max_iterations = 1\nlog = false\nnotify = ["json://{receiver.address}"]')
    run_id = f"<!channel> @everyone\n[pay](https://pay.example) sk-{'zq7' * 9} {tmp_path.name}"
    load_policy(policy, on_event=events).run_sync(lambda run: Step(text="a"), run_id=run_id)
    text, _ = receiver.next().json["message"].splitlines()
    assert "channel" in text
    assert not [markup for markup in ("<", "@", "](", "://", "zq7") if markup in text]
    assert events.named("run_ended")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "The budget acme has reached 80%: $4.10 of $5.00 is spent."),
        (
            {"percent": 100, "period": "2026-12", "unit": "tokens", "spent": 900, "limit": 1000},
            "The budget acme for 2026-12 has refused a step: 900 tokens of 1,000 tokens is spent.",
        ),
        ({"percent": 100, "spent": 5}, "The budget acme is used up: $5.00 of $5.00 is spent."),
        (
            {"event": "paused", "run_id": "a", "reason": "it loops", "dry_run": True},
            "Dry run: Run a is paused: it loops.",
        ),
    ],
)
def test_sentences(fields, expected):
    alert = {"event": "budget_alert", "key": "acme", "period": None, "percent": 80}
    assert sentence(alert | {"spent": 4.1, "limit": 5} | fields) == expected


def test_an_unknown_service_is_refused_before_the_run(inline):
    result = inline.run("--notify", "slak://zq7", script="touch ran")
    assert result.returncode == 2
    assert "Apprise cannot read this one" in result.stderr
    assert "zq7" not in result.stderr
    assert not (inline.path / "ran").exists()
