"""A person at another terminal of the sandbox."""

import json

from tests.cli.live import eventually


def decide(sandbox, command, *flags):
    """Wait for a run to pause, and approve or kill it."""
    found = []

    def has_paused():
        runs = json.loads(sandbox.run("governor", "status", "--json").stdout)["runs"]
        found.extend(run["id"] for run in runs if run["status"] == "paused")
        return found

    assert eventually(has_paused, 60)
    done = sandbox.run("governor", command, found[0], *flags)
    assert done.returncode == 0, done.stderr
