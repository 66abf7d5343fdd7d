"""The settings that policy files and command-line flags share, and what they build."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from governor._alerts.notifier import Notifier
from governor._alerts.webhook import Webhook
from governor._conditions.budget import Budget
from governor._conditions.contract import Condition
from governor._conditions.deadline import Deadline
from governor._conditions.kill_switch import KillSwitch
from governor._conditions.loop_detector import LoopDetector
from governor._conditions.max_iterations import MaxIterations
from governor._conditions.repeated_failure import RepeatedFailure
from governor._conditions.stall import Stall
from governor._conditions.wrap_up import WrapUp
from governor._config import values
from governor._config.budget_tables import TableError, budget_tables
from governor._escalation.scaledown import ScaleDown
from governor._runtime.governor import Governor
from governor._runtime.log import Listener
from governor._values.masking import quoted

Settings = Mapping[str, Any]
"""Checked values by key. A setting that was not given is absent."""


class PolicyError(ValueError):
    """A policy file or a setting is wrong. The message names which, and how."""


class Setting(NamedTuple):
    read: Callable[[object], object]
    metavar: str
    help: str


LIMITS = {
    "max_iterations": Setting(values.count, "N", "Run at most N steps."),
    "budget": Setting(values.dollars, "USD", "Start no step that would pass this many dollars."),
    "tokens": Setting(values.count, "N", "Start no step that would pass this many tokens."),
    "reserve": Setting(
        values.dollars, "USD", "What one step is expected to cost, and is charged if it is unknown."
    ),
    "budget_key": Setting(values.text, "NAME", "Share the budget among the store's runs."),
    "per": Setting(
        values.one_of("hour", "day", "month"), "hour|day|month", "Renew a shared budget, in UTC."
    ),
    "hard_cap": Setting(
        values.switch,
        "",
        "Never exceed the budget: lower a request's output limit to what is left.",
    ),
    "max_output_tokens": Setting(
        values.count, "N", "Under a hard cap, the output limit of a request that names none."
    ),
    "deadline": Setting(values.duration, "TIME", "End the run after 90s, 15m, 1h30m and so on."),
    "step_deadline": Setting(values.duration, "TIME", "Fail a step that takes longer."),
    "max_failures": Setting(values.count, "N", "Fail after N steps in a row fail alike."),
    "stall": Setting(values.count, "N", "Halt after N steps without a better score."),
    "kill_file": Setting(values.text, "PATH", "Stop while this file exists."),
    "patience": Setting(
        values.number, "X", "Higher waits for more evidence of a loop (default: 1)."
    ),
    "exempt_tools": Setting(values.names, "NAME", "A tool that may be repeated. Repeatable."),
    "ignore_arguments": Setting(
        values.names, "NAME", "An argument that does not tell calls apart. Repeatable."
    ),
    "wrap_up": Setting(values.count, "N", "Tell the agent to wrap up when N steps are left."),
}
ALERTS = {
    "webhook": Setting(values.text, "URL", "Post alerts, pauses and stops to this address."),
    "notify": Setting(values.names, "URL", "Send them to this Apprise service. Repeatable."),
    "dashboard_url": Setting(values.web_address, "URL", "Where the links in notifications lead."),
}
GOVERNING = {
    "store": Setting(values.text, "URL", "sqlite:///path or redis://host; else GOVERNOR_STORE."),
    "log": Setting(values.log, "FILE", "Append one JSON line for each event."),
    "pause": Setting(values.duration, "TIME", "Wait this long for an approval before stopping."),
    "backoff": Setting(values.delay, "TIME", "The delay after a failed step, which then doubles."),
    "escalate": Setting(values.switch, "", "On suspicion, send recent steps to the classifier."),
    "dry_run": Setting(values.switch, "", "Log what would have happened, and never intervene."),
    "defaults": Setting(
        values.switch, "", "Whether to add the default conditions, such as the loop detector."
    ),
}
_TABLES = {"prices": Setting(values.prices, "", ""), "budgets": Setting(budget_tables, "", "")}
SCHEMA = LIMITS | GOVERNING | ALERTS | _TABLES

_NEEDS = {
    "reserve": ("budget", "tokens"),
    "budget_key": ("budget", "tokens"),
    "per": ("budget_key",),
    "hard_cap": ("budget", "tokens", "budgets"),
    "max_output_tokens": ("budget", "tokens", "budgets"),
}


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """Read every value, and refuse a key that is unknown or given twice."""
    settings: dict[str, Any] = {}
    for spelt, value in given.items():
        key = spelt.lower().replace("-", "_")
        if key not in SCHEMA:
            raise PolicyError(f"unknown key {quoted(spelt)}; {_hint(key, value)}")
        if key in settings:
            raise PolicyError(f"{key} is given twice")
        try:
            settings[key] = SCHEMA[key].read(value)
        except TableError as error:
            raise PolicyError(str(error)) from None
        except ValueError as expected:
            raise PolicyError(f"{spelt} must be {expected}, not {quoted(value)}") from None
    return settings


def _hint(key: str, value: object) -> str:
    from difflib import get_close_matches

    if isinstance(value, Mapping):
        return (
            "settings go at the top of the file, and the only tables are [prices] and [[budgets]]"
        )
    if close := get_close_matches(key, SCHEMA, n=1):
        return f"did you mean {close[0]}?"
    return f"the keys are {', '.join(SCHEMA)}"


def conditions_from(settings: Settings, spell: Callable[[str], str] = str) -> list[Condition]:
    """The conditions that were asked for, and no defaults. `spell` names a key in an error."""
    for key, needed in _NEEDS.items():
        if settings.get(key) and not any(each in settings for each in needed):
            raise PolicyError(f"{spell(key)} needs {' or '.join(map(spell, needed))} as well")
    try:
        return list(_conditions(settings))
    except ValueError as error:
        raise PolicyError(str(error)) from None


def _conditions(settings: Settings) -> Iterator[Condition]:
    def given(*keys: str) -> dict[str, Any]:
        return {key: settings[key] for key in keys if key in settings}

    if "kill_file" in settings:
        yield KillSwitch(settings["kill_file"])
    if "max_iterations" in settings:
        yield MaxIterations(settings["max_iterations"])
    common = given("prices", "max_output_tokens") | {"hard": settings.get("hard_cap", False)}
    if given("budget", "tokens"):
        details = common | given("tokens", "reserve", "per")
        yield Budget(settings.get("budget"), key=settings.get("budget_key"), **details)
    for table in settings.get("budgets", ()):
        yield Budget(**common | table)
    if given("deadline", "step_deadline"):
        yield Deadline(settings.get("deadline"), step=settings.get("step_deadline"))
    if "max_failures" in settings:
        yield RepeatedFailure(settings["max_failures"])
    if "stall" in settings:
        yield Stall(settings["stall"])
    if detection := given("patience", "exempt_tools", "ignore_arguments"):
        yield LoopDetector(**detection)
    if "wrap_up" in settings:
        yield WrapUp(settings["wrap_up"])


def governor_from(settings: Settings, conditions: list[Condition], **arguments: Any) -> Governor:
    """`arguments` go to `Governor`, except where a setting says otherwise."""
    arguments |= {key: settings[key] for key in GOVERNING if key in settings}
    try:
        if arguments.pop("escalate", False):
            arguments.setdefault("escalation", ScaleDown())
        if alerts := listeners_from(settings):
            own = arguments.get("on_event")
            arguments["on_event"] = [*([own] if callable(own) else own or ()), *alerts]
        return Governor(*conditions, **arguments)
    except ValueError as error:
        raise PolicyError(str(error)) from None


def listeners_from(settings: Settings) -> list[Listener]:
    dashboard = settings.get("dashboard_url", "http://127.0.0.1:8787")
    try:
        webhooks = [Webhook(settings["webhook"])] if "webhook" in settings else []
        return [*webhooks, *(Notifier(url, dashboard) for url in settings.get("notify", ()))]
    except ValueError as error:
        raise PolicyError(str(error)) from None
