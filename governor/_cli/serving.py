"""What `serve`, `wrap` and `run --gateway` share: from settings to a gateway's rules."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from governor import Condition, LoopDetector
from governor._cli.options import Command, Value, flag_for
from governor._config.schema import GOVERNING, LIMITS, Settings, conditions_from, governor_from

if TYPE_CHECKING:
    from governor._gateway.sessions import Rules

KEYS = [key for key in (*LIMITS, *GOVERNING) if key not in ("stall", "backoff")]
"""A gateway sees no score, and its clients choose their own pauses."""
_JUDGING = ("patience", "exempt_tools", "ignore_arguments", "max_failures", "step_deadline")


@contextmanager
def needs_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the gateway needs {error.name}; install loop-governor with its serve extra, as in "
            'pip install "/path/to/clone[serve]"'
        ) from None


def upstream(value: object) -> tuple[str, str]:
    with needs_extra():
        from governor._gateway.upstreams import named_upstream
    return named_upstream(value)


upstream_option: Callable[[Command], Command] = click.option(
    "--upstream",
    "upstreams",
    type=Value(upstream),
    multiple=True,
    metavar="NAME=URL",
    help="Send /NAME/PATH to URL/PATH. Repeatable.",
)
nudges_option: Callable[[Command], Command] = click.option(
    "--nudges/--no-nudges", default=True, help="Whether to add nudges to conversations."
)


def rules_from(settings: Settings, *, nudges: bool, **arguments: Any) -> "Rules":
    """`arguments` go to both governors. The only default is the detector, as with the hook."""
    with needs_extra():
        from governor._gateway.sessions import Rules

    given = {key: value for key, value in settings.items() if key not in ("defaults", "stall")}
    wants_detector = settings.get("defaults", True)
    arguments = {"log": False, "defaults": False, **arguments}

    def conditions(chosen: Settings) -> list[Condition]:
        found = conditions_from(chosen, flag_for)
        lacks_detector = not any(isinstance(each, LoopDetector) for each in found)
        return [*found, *[LoopDetector()] * (wants_detector and lacks_detector)]

    judging = {key: given[key] for key in _JUDGING if key in given}
    return Rules(
        session=governor_from(given, conditions(given), **arguments),
        sub_agent=governor_from(given, conditions(judging), **arguments),
        nudges=nudges,
    )
