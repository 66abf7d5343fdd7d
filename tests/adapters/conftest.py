import os

import pytest

from tests.adapters.provider import Provider

os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()
    assert not provider.refused
