"""The flags that commands share. Each is a key of a policy file, and overrides it."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any

import click

from governor._config import values
from governor._config.budget_tables import labels_in
from governor._config.policy_file import read_policy
from governor._config.schema import SCHEMA, Settings
from governor._values.masking import quoted

Command = Callable[..., Any]


class Value(click.ParamType):  # type: ignore[type-arg]  # not generic in click 8.2
    """A flag's type, made from one of the readers in `_config.values`."""

    def __init__(self, read: Callable[[object], object]) -> None:
        self.name, self._read = read.__name__, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value)
        except ValueError as expected:
            self.fail(f"it must be {expected}, not {quoted(value)}", param, ctx)


def _run_id(value: object) -> str:
    name = values.text(value)
    if len(name) > 1000:
        raise ValueError("at most 1,000 characters")
    return name


def _label(value: object) -> tuple[str, str]:
    name, _, text = str(value).partition("=")
    if not (name and text):
        raise ValueError("NAME=VALUE, such as customer=acme")
    return name, text


run_id_type = Value(_run_id)
label_option = click.option(
    "--label",
    "labels",
    type=Value(_label),
    multiple=True,
    metavar="NAME=VALUE",
    help="A label for the run, and for its budgets' keys. Repeatable.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def require_labels(settings: Settings, given: Collection[str]) -> None:
    if missing := [name for name in labels_in(settings.get("budgets", ())) if name not in given]:
        raise click.UsageError(f"a budget's key needs --label {missing[0]}=VALUE")


def flag_for(key: str) -> str:
    return "--" + key.replace("_", "-")


def setting_option(key: str) -> Callable[[Command], Command]:
    """The flag for one key. Its value is None, or empty, when it is not given."""
    flag, (read, metavar, text) = flag_for(key), SCHEMA[key]
    if read is values.switch:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)
    if read is values.names:
        return click.option(
            flag, type=Value(values.text), multiple=True, metavar=metavar, help=text
        )
    return click.option(flag, type=Value(read), metavar=metavar, help=text)


def policy_options(keys: Iterable[str]) -> Callable[[Command], Command]:
    """Add `--policy` and these keys' flags. The command gets `settings`: all that was given."""
    keys = list(keys)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_settings(*, policy: str | None, **arguments: Any) -> Any:
            flags = {key: arguments.pop(key) for key in keys}
            settings = {} if policy is None else read_policy(policy)
            settings |= {key: value for key, value in flags.items() if value not in (None, ())}
            return command(settings=settings, **arguments)

        decorated: Command = with_settings
        for key in reversed(keys):
            decorated = setting_option(key)(decorated)
        return click.option(
            "--policy", metavar="FILE", help="A TOML file of these settings. Flags override it."
        )(decorated)

    return decorate
