import uuid

import pytest


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/nonexistent")  # a refreshed price table
    monkeypatch.setenv("CODEX_HOME", "/nonexistent")  # session files
    for name in ("GOVERNOR_STORE", "GOVERNOR_WEBHOOK_SECRET", "OPENROUTER_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def name():
    """A run id or budget key that no other test has used in this process's memory store."""
    return uuid.uuid4().hex
