import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Step, Usage, load_policy
from governor._config.schema import SCHEMA, PolicyError, checked, conditions_from


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, **overrides):
        path = tmp_path / "policy.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_policy(path, **overrides)

    return write_and_load


def by_name(governor):
    return {type(condition).__name__: condition for condition in governor.conditions}


def test_every_limit_reaches_its_condition(load):
    found = by_name(
        load("""
            version = 1
            max_iterations = 7
            budget = 2.5
            tokens = 1_000
            reserve = 0.1
            budget_key = "team"
            deadline = "1h30m"
            step_deadline = 20
            max_failures = 2
            stall = 4
            kill_file = "STOP"
            patience = 2
            exempt_tools = ["poll"]
            wrap_up = 3
        """)
    )
    budget, deadline = found["Budget"], found["Deadline"]
    assert (budget.usd, budget.tokens, budget.reserve, budget.key) == (2.5, 1000, 0.1, "team")
    assert (deadline.seconds, deadline.step) == (5400, 20)
    assert [found[name].n for name in ("MaxIterations", "RepeatedFailure", "Stall")] == [7, 2, 4]
    assert found["KillSwitch"].path.name == "STOP"
    assert (found["LoopDetector"].patience, found["WrapUp"].steps) == (2, 3)


def test_the_governor_enforces_the_file_with_its_prices(load):
    governor = load("budget = 1\nlog = false\n[prices]\nmine = {input = 250, output = 0}")
    outcome = governor.run_sync(lambda run: Step(usage=Usage(model="mine", input_tokens=1000)))
    assert (outcome.status, outcome.iterations) == ("exhausted", 4)


def test_defaults_are_added_unless_refused(load):
    assert list(by_name(load(""))) == ["MaxIterations", "RepeatedFailure", "LoopDetector"]
    assert load("defaults = false").conditions == ()


def test_overrides_replace_remove_and_add(load):
    content = "max_iterations = 9\nbudget = 1"
    governor = load(content, max_iterations=2, budget=None, log=False, verify=lambda run: False)
    outcome = governor.run_sync(lambda run: Step(done=True))
    assert (outcome.condition, outcome.iterations) == ("MaxIterations", 2)
    with pytest.raises(ValueError, match="did you mean budget"):
        load(content, budgte=None)


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfmax_iterations = 7\r\n\r\n", "Max-Iterations = 7", 'max_iterations = "7"'],
)
def test_a_file_as_people_save_it(load, content):
    assert by_name(load(content))["MaxIterations"].n == 7


@pytest.mark.parametrize(
    ("spelt", "seconds"),
    [("90", 90), ("90S", 90), ("1.5m", 90), ("1 min 30 s", 90), ("250ms", 0.25), ("1d", 86400)],
)
def test_durations(spelt, seconds):
    assert checked({"deadline": spelt}) == {"deadline": seconds}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_iteration = 5", "unknown key 'max_iteration'; did you mean max_iterations"),
        ("[limits]\nbudget = 5", "settings go at the top"),
        ("[prices]\nbudget = 5", "prices must be a table"),
        ("max_iterations = 0", "max_iterations must be a whole number above zero, not 0"),
        ("max_iterations = 2.5", "max_iterations must be"),
        ("max_iterations = true", "max_iterations must be"),
        ("budget = inf", "budget must be"),
        ('budget = "2,50"', "budget must be"),
        ("budget = 1e12", "at most"),
        ('deadline = "-5s"', "deadline must be"),
        ('deadline = "1h30"', "deadline must be"),
        ("deadline = 90s", r"not valid TOML.*line 1"),
        ('dry_run = "no"', "dry_run must be true or false"),
        ("reserve = 1", "reserve needs budget or tokens"),
        ("budget = 1\nBudget = 2", "budget is given twice"),
        ("version = 2\nnew_limit = 1", "version 2 is newer"),
        ('version = "one"', "version must be 1"),
        ("budget = 1".encode("utf-16"), "save it as UTF-8"),
        ("# comment\n" * 7000, "at most 64,000 bytes"),
        ("a." * 20_000 + "a = 1", "line 1 is longer"),
        ("budget = " + "[\n" * 20_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_refused_by_name(load, content, message):
    with pytest.raises(ValueError, match=rf"policy\.toml: .*{message}"):
        load(content)


scalars = st.booleans() | st.integers() | st.floats() | st.text("019.-ehms~/", max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(list(SCHEMA)), scalars | st.lists(scalars), max_size=2))
def test_any_value_is_refused_clearly_or_becomes_a_limit(document):
    try:
        conditions = conditions_from(checked(document))
    except PolicyError:
        return
    limits = {"max_iterations", "budget", "tokens", "deadline", "stall", "kill_file"}
    assert conditions or not limits & set(document)
