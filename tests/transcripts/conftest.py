import json

import pytest

from governor._transcripts.reader import read_runs


@pytest.fixture
def save(tmp_path):
    """Write text, bytes, or a list of records as JSON lines, and give the path."""

    def save(content, name="log.txt"):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: list(read_runs(save(content), **options))


@pytest.fixture
def read_one(read):
    def read_one(content, **options):
        (run,) = read(content, **options)
        return run

    return read_one
