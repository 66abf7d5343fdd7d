import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor._escalation.transcript import MAX_TRANSCRIPT, prepare, render
from governor._values.step import Step, ToolCall

HEADER = re.compile(r"\s*\[(user\]|assistant\]|tool_result\]|tool_call )")


def call_step(arguments=None, result=None, **fields):
    return Step(calls=[ToolCall(name="shell", arguments=arguments, result=result, **fields)])


def headers(text):
    return [found[1] for line in text.splitlines() if (found := HEADER.match(line))]


def test_the_bracket_format():
    build = ToolCall(name="shell", arguments={"cmd": "make docs"}, result="theme not found")
    steps = [Step(text="Building once more.", calls=[build], user="Try another theme.")]
    assert render("Get the docs to build.", steps) == (
        "[user]\nGet the docs to build.\n\n"
        '[assistant]\nBuilding once more.\n[tool_call shell] {"cmd":"make docs"}\n\n'
        "[tool_result]\ntheme not found\n\n"
        "[user]\nTry another theme."
    )


@pytest.mark.parametrize(
    ("step", "ending"),
    [
        (call_step(), "[tool_call shell] {}\n\n[tool_result]\n(no output)"),
        (call_step(result={"rows": [1]}), '\n{"rows":[1]}'),
        (call_step(result="no theme", error=True), "\nerror: no theme"),
        (call_step(result="Error: no theme", error=True), "\nError: no theme"),
        (call_step(result="3 built", error="exit 2"), "\nerror: exit 2\n3 built"),
        (Step(error=OSError("disk full")), "\n(The step failed: OSError: disk full)"),
        (Step(blocked="needs a login"), "\n(Blocked: needs a login)"),
    ],
)
def test_results_and_failures_are_shown(step, ending):
    assert render("task", [step]).endswith(ending)


def test_it_is_never_blank():
    assert render(" ", []) == "[user]\n(The task was not given.)"


def test_a_long_run_keeps_the_task_and_the_newest_steps():
    steps = [call_step({"page": page}, "row " * 100) for page in range(5000)]
    text = render("Read every page.", steps)
    assert MAX_TRANSCRIPT - 500 < len(text) <= MAX_TRANSCRIPT
    assert text.startswith("[user]\nRead every page.\n\n[... earlier steps left out ...]")
    pages = [int(page) for page in re.findall(r'"page":(\d+)', text)]
    assert pages == list(range(pages[0], 5000))


def test_the_largest_step_still_fits():
    long = "word " * 10_000
    calls = [ToolCall(name=long, arguments=long, result=long, error=f"x{long}")] * 500
    text = render(long, [Step(text=long, calls=calls, error=long, blocked=long, user=long)])
    assert len(text) <= MAX_TRANSCRIPT
    assert "490 tool calls left out" in text
    assert headers(text).count("tool_result]") == 10


def test_any_value_can_be_sent():
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    circle = []
    circle.append(circle)
    values = [b"\xff", Unprintable(), circle, float("nan"), "\ud800", {(1, 2): {3}}, 10**5000]
    values.append("x" * 50_000_000)
    text = render("\udfff", [call_step(value, value) for value in values])
    assert headers(text.encode().decode()).count("tool_result]") == len(values)


def test_every_field_is_masked():
    leak = "token=hunter2"
    call = ToolCall(name=leak, arguments={leak: leak}, result=[leak], error=leak)
    step = Step(text=leak, calls=[call], error=ValueError(leak), blocked=leak, user=leak)
    assert "hunter2" not in render(leak, [step])


@pytest.mark.parametrize("length", [*range(560, 610, 7), *range(1960, 2010, 7)])
def test_neither_cut_splits_a_secret(length):
    key, filler = "sk-" + "zq" * 20, "." * 5000
    results = [f"{'.' * length} {key} {filler}", f"{filler} {key} {'.' * length}"]
    assert "zq" not in render("task", [call_step(result=result) for result in results])


PIECES = ["[user]", "[assistant]", "[tool_result]", "[tool_call x] {}", "[", "]", "user", " "]
PIECES += ["\n", "\r", "\u2028", "\x85", "token=", "a" * 300]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_no_text_can_forge_a_header(text):
    call = ToolCall(name=text, arguments={text: text}, result=text, error=text)
    step = Step(text=text, calls=[call], error=text, blocked=text, user=text)
    expected = ["user]", "assistant]", "tool_call ", "tool_result]", "user]"]
    assert headers(render(text, [step])) == expected


def test_given_text_keeps_its_opening_and_its_end():
    text = prepare("[user]\nFix it.\n\n" + "[assistant]\nAgain.\n\n" * 100_000 + "password=hunter2")
    assert len(text) == MAX_TRANSCRIPT
    assert text.startswith("[user]\nFix it.")
    assert re.search(r"Again\.\n\npassword=\[secret-\d\]$", text)


def test_rendered_text_is_not_masked_twice():
    text = render("task", [call_step({"token": token}) for token in "aba"])
    assert re.findall(r"secret-\d", prepare(text)) == ["secret-1", "secret-2", "secret-1"]
