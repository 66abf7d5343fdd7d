"""`governor wrap`, `governor run --gateway` and the start of `governor serve`."""

import json
import signal
import sys
from pathlib import Path

import pytest

from governor._gateway.pointing import Pointing
from tests.adapters.support import DONE, STUCK, busy, reads
from tests.cli.conftest import here, inline  # noqa: F401

AGENT = [sys.executable, "-S", str(Path(__file__).with_name("agent.py"))]


@pytest.fixture
def box(inline, provider):  # noqa: F811
    """A base URL that is already set, for every provider, and prices for its model."""
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        inline.environment[name] = f"{provider.url}/v1"
    prices = "[prices.scripted]\ninput = 5\ncache_read = 1\noutput = 30\n"
    (inline.path / "prices.toml").write_text(prices)
    return inline


PRICED = "--policy", "prices.toml", "--budget"


def test_wrap_says_what_was_spent_and_keeps_the_commands_exit_code(box, provider):
    provider.says(reads("a"), DONE)
    done = box.governor("wrap", *PRICED, "5", "--", "sh", "-c", '"$@"; exit 9', "sh", *AGENT)
    assert (done.returncode, done.stdout, "$0.20" in done.stderr) == (9, "done\n", True)
    assert {request.path for request in provider.requests} == {"/v1/chat/completions"}


def test_wrap_exits_with_the_stops_code_and_a_stopped_run_stays_stopped(box, provider):
    provider.script = busy()
    for _ in range(2):
        done = box.governor("wrap", "--run-id", "night", *PRICED, "0.35", "--", *AGENT)
        assert (done.returncode, len(provider.requests)) == (4, 3)


def test_wrap_ends_a_command_that_goes_on_asking(box, provider):
    provider.says(STUCK)
    done = box.governor("wrap", "--", *AGENT, "stubborn")
    assert (done.returncode, "it is being ended" in done.stderr) == (3, True)
    assert len(provider.requests) == 5


def test_wrap_says_when_nothing_was_governed(box):
    done = box.governor("wrap", "--", "true")
    assert (done.returncode, "nothing was governed" in done.stderr) == (0, True)


def test_a_pause_outlives_a_wrap_that_is_shut_down(box, provider):
    provider.script = busy()
    flags = "--run-id", "night", "--max-iterations", "1", "--pause", "1h"
    process = box.start("wrap", *flags, "--", *AGENT)
    assert b"governor approve night" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 130

    assert box.governor("approve", "night", "--steps", "1", "--message", "Hurry").returncode == 0
    provider.says(DONE)
    assert box.governor("wrap", *flags, "--", *AGENT).returncode == 0
    assert provider.requests[-1].said == ["Fix it", "Hurry"]


def test_under_run_a_loop_fails_its_iteration_and_the_budget_acts_on_each_call(box, provider):
    work = busy()
    provider.script = lambda request: STUCK if len(provider.requests) <= 5 else work(request)
    flags = "--gateway", "--backoff", "0", "--json", "--until", "false", *PRICED, "0.85"
    done = box.governor("run", *flags, "--", *AGENT)
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["iterations"], outcome["spent"]) == (4, 2, 0.8)
    assert "this start of the command was halted" in done.stderr


def test_under_run_a_healthy_start_is_no_failure(box, provider):
    provider.says(reads("a"), DONE)
    done = box.governor(
        "run", "--gateway", "--json", "--marker", "done", *PRICED, "5", "--", *AGENT
    )
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["iterations"], outcome["spent"]) == (0, 1, 0.2)
    assert "this start" not in done.stderr


def test_serve_needs_a_token_for_any_host_but_loopback(box):
    done = box.governor("serve", "--host", "example.invalid")
    assert (done.returncode, "GOVERNOR_TOKEN" in done.stderr) == (2, True)


@pytest.mark.parametrize("given", ["local", "run=http://127.0.0.1", "a=ftp://x", "a=http://u:pw@x"])
def test_a_bad_upstream_is_a_usage_error_that_shows_no_password(box, given):
    done = box.governor("serve", "--upstream", given)
    assert (done.returncode, "--upstream" in done.stderr, "pw" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("settings", "words", "upstream", "override"),
    [
        ("", [], "https://api.openai.com", 'openai_base_url="G/codex/v1"'),
        (
            'model_provider = "x"\n[model_providers.x]\nbase_url = "http://x.invalid/api/"',
            [],
            "http://x.invalid",
            'model_providers.x.base_url="G/codex/api"',
        ),
        (
            "",
            ["-c", "openai_base_url=http://y.invalid/v2"],
            "http://y.invalid",
            'openai_base_url="G/codex/v2"',
        ),
    ],
)
def test_codex_is_pointed_through_the_setting_that_it_would_have_used(
    tmp_path, settings, words, upstream, override
):
    (tmp_path / "config.toml").write_text(settings)
    pointing = Pointing(["codex", "exec", *words, "Fix it"], {"CODEX_HOME": str(tmp_path)})
    command = pointing.command("G")
    assert pointing.upstreams["codex"] == upstream
    assert [word for word in command if "base_url" in word][-1] == override
