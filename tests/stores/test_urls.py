import subprocess
import sys
import traceback

import pytest

from governor._stores.urls import open_store


@pytest.mark.parametrize(
    "url",
    [
        "",
        "budget.db",
        "postgres://me:hunter2@localhost/db",
        "sqlite://budget.db",
        "sqlite:///",
        "sqlite:///:memory:",
        "sqlite:///budget.db?mode=ro",
        "redis://",
        "redis:/:hunter2@localhost",
        "redis://me:hunter2",
        "redis://me:hunter2/x@localhost",
        "redis://me:1#hunter2@localhost",
        "redis://me:1?hunter2@localhost",
        "redis://:hunter2@localhost/first",
        "redis://:hunter2@localhost?colour=red",
    ],
)
def test_a_wrong_url_says_what_to_pass_and_hides_the_password(url):
    with pytest.raises(ValueError, match=r"pass \w+://") as caught:
        open_store(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_building_a_store_touches_nothing(tmp_path):
    urls = ["memory://", f"sqlite:///{tmp_path}/a/b.db", "redis://localhost", "rediss://localhost"]
    assert [open_store(url).durable for url in urls] == [False, True, True, True]
    assert list(tmp_path.iterdir()) == []


def test_a_relative_path_is_fixed_when_the_store_is_built(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("sqlite:///my budget.db")
    monkeypatch.undo()
    store.pulse()
    assert (tmp_path / "my budget.db").exists()


def test_a_missing_client_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(ImportError, match=r"loop-governor\[redis\]"):
        open_store("redis://localhost")


def test_the_memory_store_imports_no_driver():
    program = (
        "import sys; from governor._stores.urls import open_store; open_store('memory://'); "
        "print({'redis', 'sqlite3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
