"""What all commands share: help, errors, limit flags and printing."""

from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from governor import Governor
from governor._cli.main import main
from governor._cli.options import policy_options
from governor._cli.output import duration, money, printable
from governor._config.schema import LIMITS, conditions_from


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_is_listed_and_has_an_example(name):
    assert f"\n  {name} " in CliRunner().invoke(main, ["--help"]).stdout
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0
    assert f"governor {name}" in result.stdout


def test_the_version():
    assert version("loop-governor") in CliRunner().invoke(main, ["--version"]).stdout


def conditions_for(*flags):
    @click.command()
    @policy_options(LIMITS)
    def command(settings):
        return {type(condition).__name__: condition for condition in conditions_from(settings)}

    return command(flags, standalone_mode=False)


def test_limit_flags_give_their_conditions_and_no_defaults(tmp_path):
    assert conditions_for() == {}
    (tmp_path / "p.toml").write_text("budget = 9\nreserve = 0.5")
    given = conditions_for("--policy", f"{tmp_path}/p.toml", "--budget", "$2", "--deadline", "90s")
    assert list(given) == ["Budget", "Deadline"]
    assert (given["Budget"].usd, given["Budget"].reserve, given["Deadline"].seconds) == (2, 0.5, 90)


@pytest.mark.parametrize(
    ("flags", "exit_code", "message"),
    [
        (["--max-iterations", "0"], 2, "--max-iterations"),
        (["--budget", "nan"], 2, "above zero"),
        (["--deadline", "soon"], 2, "such as 90s"),
        (["--budget", "1", "--per", "day"], 2, "--per needs --budget-key"),
        (["--store", "somewhere"], 2, "not a URL"),
        (["--log", "no/such/folder/log"], 2, "does not exist"),
        (["--escalate"], 2, "OPENROUTER_API_KEY"),
        (["--policy", "typo.toml"], 2, "typo.toml: unknown key 'budgte'; did you mean budget?"),
        (["--policy", "gone\x1b.toml"], 1, "gone\\x1b.toml: No such file"),
    ],
)
def test_a_bad_setting_is_one_clear_line(tmp_path, monkeypatch, flags, exit_code, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    (tmp_path / "typo.toml").write_text("budgte = 1")
    result = CliRunner().invoke(main, ["run", *flags, "--", "true"])
    assert result.exit_code == exit_code
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "line",
    [
        "%",
        "status %",
        "status --limit %",
        "status --stor=%",
        "replay %",
        "replay a.csv --format %",
        "usage % --steps 1",
        "run --log % -- true",
        "run --policy % -- true",
        "run --policy slip.toml -- true",
        "run -- %",
        "hook --budget %",
        "hook %",
    ],
)
def test_an_error_repeats_no_secret(tmp_path, monkeypatch, line):
    url = "redis://:zq7zq8zq9@localhost"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slip.toml").write_text(f'budget = "{url}"')
    result = CliRunner().invoke(main, line.replace("%", url).split())
    assert "Error" in result.output or "not being guarded" in result.output
    assert "zq" not in result.output


def test_a_store_given_as_a_condition_keeps_its_password():
    with pytest.raises(TypeError, match=r"redis://:\[secret-1\]@db' is not a condition"):
        Governor("redis://:zq7@db")


def test_a_warning_is_one_plain_line(here):
    result = here.run("--budget", "1", "--budget-key", "k", "--per", "day", script="true")
    first, second = result.stderr.splitlines()[:2]
    assert first.startswith("governor: warning: ")
    assert second.endswith("started")


def test_a_closed_pipe_is_quiet(here):
    process = here.start("hook", "--print-settings")
    process.stdout.close()
    assert process.stderr.read().count(b"\n") == 1  # where to paste them


def test_printing():
    assert printable("a\x1b[31m\n\u202e\ud800é") == "a\\x1b[31m\\n\\u202e\\ud800é"
    amounts = 0, 0.08, 0.1, 0.075, 0.09999, 0.00001234, 0.126, 1234.5
    assert " ".join(map(money, amounts)) == (
        "$0.00 $0.08 $0.10 $0.075 $0.10 $0.0000123 $0.13 $1,234.50"
    )
    assert [duration(each) for each in (1.25, 59.99, 3725)] == ["1.2s", "1m00s", "1h02m"]
