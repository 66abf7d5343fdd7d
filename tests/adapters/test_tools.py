import inspect

import pytest

from governor import Step
from governor_adapters.tools import govern
from tests.adapters.support import Refuses, Watched


@pytest.fixture
def run():
    with Watched(Refuses({"path": "a"})).governor.start_sync() as run:
        run.record(Step(text="begun"))
        yield run


@govern
def read_file(path: str, encoding: str = "utf-8") -> str:
    """Read a file."""
    return f"text of {path}"


def test_a_refusal_is_the_result_however_the_arguments_are_given(run):
    assert [read_file("a"), read_file(path="a"), read_file("b")] == ["Refused."] * 2 + ["text of b"]
    assert run.iterations == 1


async def test_an_async_method_under_another_name():
    class Files:
        @govern(name="read_file")
        async def read(self, path):
            return f"text of {path}"

    async with Watched(Refuses({"path": "a"})).governor.start() as run:
        await run.record(Step(text="begun"))
        assert [await Files().read("a"), await Files().read("b")] == ["Refused.", "text of b"]
    assert inspect.iscoroutinefunction(Files.read)


def test_a_stopped_run_refuses_every_call(run):
    run.record(Step(blocked="a password"))
    assert "has been stopped" in read_file("b")


def test_frameworks_see_the_same_function():
    assert (read_file.__name__, read_file.__doc__) == ("read_file", "Read a file.")
    assert list(inspect.signature(read_file).parameters) == ["path", "encoding"]


def test_outside_a_run_it_says_what_to_add():
    with pytest.raises(RuntimeError, match="read_file was used outside a run"):
        read_file("b")


def test_a_name_in_place_of_the_function_is_an_error():
    with pytest.raises(TypeError, match=r"@govern\(name="):
        govern("search")
