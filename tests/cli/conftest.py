import pytest

from tests.cli.live import Workspace


@pytest.fixture
def here(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()
