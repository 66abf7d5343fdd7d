"""The table is the process's own, so each refresh has a process of its own."""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from governor import refresh_prices
from governor._pricing.table import saved_table, table
from tests.analysis.runs import figures, governor

MODEL = {"id": "new", "match": {"equals": "new"}, "prices": {"input_mtok": 7, "output_mtok": 9}}
PROVIDER = {"id": "p", "name": "P", "api_pattern": "p", "model_match": {"equals": "new"}}
RUN = """
import sys
from governor import Budget, Governor, Step, Usage, refresh_prices
for url in sys.argv[1:]:
    refresh_prices(url)
step = Step(usage=Usage(model="new", input_tokens=1_000_000), done=True)
print(Governor(Budget(99), log=False).run_sync(lambda run: step).spent)
"""


@pytest.fixture
def feed(tmp_path, monkeypatch):
    """The address of a folder that holds a good table and bad ones."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "good").write_text(json.dumps([PROVIDER | {"models": [MODEL]}]))
    (tmp_path / "page").write_text("<html>Sign in</html>")
    (tmp_path / "empty").write_text("[]")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://me:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


def run(*urls):
    command = [sys.executable, "-c", RUN, *urls]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ)


def test_a_refreshed_table_serves_this_process_and_later_ones(feed):
    assert run(f"{feed}/good").stdout == run().stdout == "7.0\n"
    saved_table().write_text("{")
    damaged = run()
    assert (damaged.stdout, "governor prices --refresh" in damaged.stderr) == ("0.0\n", True)


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "HTTP 404"), ("page", "not a table"), ("empty", "no model")]
)
def test_a_failed_refresh_names_the_cause_and_changes_nothing(feed, name, cause):
    before = table()
    with pytest.raises(OSError, match=cause):
        refresh_prices(f"{feed}/{name}")
    said = governor("prices", "--refresh", "--url", f"{feed}/{name}", exits=1).stderr
    assert (cause in said, "secret" in said) == (True, False)
    assert (table() is before, saved_table().exists()) == (True, False)


def test_the_command_says_how_each_model_is_priced():
    models = figures("prices", "gpt-4.1", "gpt-98-pro", "mine")["models"]
    assert models[0] == {"model": "gpt-4.1", "input": 2, "output": 8, "estimated": False}
    assert [(bool(m["input"]), m["estimated"]) for m in models[1:]] == [
        (True, True),
        (False, False),
    ]
    assert "estimated from earlier versions" in governor("prices", "gpt-98-pro").stdout
