import os

import pytest

from tests.programs.install import BIN
from tests.programs.sandbox import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    if not ((BIN / "claude").exists() and (BIN / "codex").exists()):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the agent programs are not installed: python -m tests.programs.install")
    with Sandbox(tmp_path) as box:
        yield box
