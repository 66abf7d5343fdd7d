"""Programs written against a release keep working. Lines may be added or widened, never removed."""

import subprocess
import sys

import pytest

from tests.promises.surface import ADAPTERS, SNAPSHOT, of_command_line, of_module


def promised(prefix):
    return [line for line in SNAPSHOT.read_text().splitlines() if line.startswith(prefix)]


@pytest.mark.parametrize("module", ["governor", *ADAPTERS])
def test_names_and_signatures(module):
    try:
        lines = list(of_module(module))
    except ImportError as missing:
        pytest.skip(str(missing))
    assert lines == promised(f"{module}.")


def test_no_adapter_is_gone():
    assert {line.split(".")[1] for line in promised("governor_adapters.")} == {
        name.split(".")[1] for name in ADAPTERS
    }


def test_flags_and_exit_codes():
    assert list(of_command_line()) == promised("$ ")


def test_importing_loads_no_framework_price_table_or_command_line():
    code = "import sys, governor, governor_adapters; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {
        *("click", "rich", "genai_prices", "httpx", "structlog", "tenacity", "redis", "sqlite3"),
        *("openai", "anthropic", "pydantic_ai", "langchain", "agents", "mcp", "trio"),
    }
    assert "governor" in loaded
    assert heavy.isdisjoint(loaded)
