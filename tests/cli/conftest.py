import os
import subprocess
from unittest.mock import patch

import pytest

from governor._cli.main import main
from tests.cli.live import Workspace


@pytest.fixture
def here(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def inline(here, monkeypatch, capfd):
    """`here`, but a command with no input runs in this process, which spares it the imports."""
    in_its_own_process = here.governor

    def governor(*arguments, stdin=b""):
        if stdin:
            return in_its_own_process(*arguments, stdin=stdin)
        with patch.dict(os.environ, here.environment, clear=True), pytest.raises(SystemExit) as end:
            main(arguments)
        return subprocess.CompletedProcess(arguments, end.value.code, *capfd.readouterr())

    monkeypatch.chdir(here.path)
    monkeypatch.setattr(here, "governor", governor)
    return here
