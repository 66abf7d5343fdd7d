import gc
import os
import sys
import uuid

import pytest

# Or each worker, and each process that a test starts, would compile every SDK again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs' many classes are no garbage, and make the collector slow."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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
