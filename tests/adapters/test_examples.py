import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "adapters"
NEEDS = {
    "anthropic_client": "anthropic",
    "claude_agent_hooks": "claude_agent_sdk",
    "langchain_agent": "langchain_openai",
    "langgraph_graph": "langchain_openai",
    "mcp_client": "mcp",
    "openai_agents_runner": "agents",
    "openai_client": "openai",
    "opentelemetry_spans": "opentelemetry.sdk",
    "pydantic_ai_agent": "pydantic_ai",
}


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("[!s]*.py")))
def test_the_example_stops_its_loop(example, monkeypatch, capsys):
    pytest.importorskip(NEEDS[example])
    monkeypatch.syspath_prepend(EXAMPLES)
    # In this process, since the frameworks are slow to import; in a thread, for its own event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(runpy.run_path, str(EXAMPLES / f"{example}.py")).result()
    assert "halted after" in capsys.readouterr().out
