import subprocess
import sys

EXTRAS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "pydantic_ai": "pydantic-ai",
    "langchain": "langchain",
    "openai_agents": "openai-agents",
    "claude_agent": "claude-agent",
    "mcp": "mcp",
    "opentelemetry": "opentelemetry",
}

WITHOUT_EXTRAS = """
import importlib, sys
adapters = sys.argv[1:]
sys.modules.update(dict.fromkeys([*adapters, "agents", "claude_agent_sdk", "langgraph"]))
import governor_adapters, governor_adapters.tools
for adapter in adapters:
    try:
        importlib.import_module(f"governor_adapters.{adapter}")
    except ImportError as error:
        print(error)
"""


def test_an_adapter_whose_framework_is_missing_names_its_extra():
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *EXTRAS]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for extra, error in zip(EXTRAS.values(), errors.splitlines(), strict=True):
        assert f"loop-governor[{extra}]" in error
        assert error.endswith(f'pip install ".[{extra}]"')
