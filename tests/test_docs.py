"""Every Python sample in the docs runs, every link leads somewhere, and the reference is true."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import reference
from tests.chat_model import calling, chat_model
from tests.promises.surface import SNAPSHOT

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()), 1)
]


@pytest.mark.parametrize("code", SAMPLES)
def test_sample(code, tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(code)
    with chat_model(calling("run_tests")) as (url, _):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        command = [sys.executable, "sample.py"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert process.returncode == 0, process.stderr
    for promised in re.findall(r"(?m)^ *print\(.*\)  # (.*)", code):
        assert promised in process.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}, target


def test_the_reference_is_written_from_the_source():
    assert reference.PAGE.read_text() == reference.render(), "run: python -m tests.reference"


def test_the_reference_has_every_public_name():
    page = reference.PAGE.read_text()
    names = re.findall(r"(?m)^governor\.(?:\w+\.)?([a-zA-Z]\w*?)(?:_sync)?\b", SNAPSHOT.read_text())
    assert len(names) > 100
    assert [name for name in names if not re.search(rf"(`|`async |### ){name}\b", page)] == []
