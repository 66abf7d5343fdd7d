"""What `serve`, `wrap` and `run --gateway` share: from settings to a gateway's rules."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import click

from governor import Governor, LoopDetector
from governor._cli.options import Command, flag_for
from governor._config.budget_tables import labels_in
from governor._config.schema import (
    ALERTS,
    GOVERNING,
    LIMITS,
    Settings,
    conditions_from,
    governor_from,
)
from governor._values.extras import require_extra

if TYPE_CHECKING:
    from governor._gateway.sessions import Rules

KEYS = [key for key in (*LIMITS, *GOVERNING, *ALERTS) if key not in ("stall", "backoff")]
"""A gateway sees no score, and its clients choose their own pauses."""
_DETECTING = ("patience", "exempt_tools", "ignore_arguments")
_FOR_EACH_AGENT = (*_DETECTING, "max_failures", "step_deadline")
NOTHING_GOVERNED = (
    "warning: no model call came through the gateway, so nothing was governed. The command has to "
    "take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL"
)

nudges_option: Callable[[Command], Command] = click.option(
    "--nudges/--no-nudges", default=True, help="Whether to add nudges to conversations."
)


def require_serve(feature: str) -> None:
    require_extra("serve", feature, "aiohttp", "jinja2", "orjson", "prometheus_client", "uvloop")


def rules_from(settings: Settings, *, nudges: bool = True, **arguments: Any) -> "Rules":
    """`arguments` go to `Governor`."""
    from governor._gateway.sessions import Rules

    return Rules(
        session=_governor(settings, settings.keys() - {"stall"}, arguments),
        sub_agent=_governor(settings, _FOR_EACH_AGENT, arguments),
        labels=labels_in(settings.get("budgets", ())),
        nudges=nudges,
        has_hard_cap=_has_hard_cap(settings),
    )


def rules_under(settings: Settings) -> "Rules":
    """For runs whose parent has the limits, and which have only to find loops."""
    from governor._gateway.sessions import Rules

    governor = _governor(settings, _DETECTING, {})
    return Rules(governor, governor, has_hard_cap=_has_hard_cap(settings))


def _has_hard_cap(settings: Settings) -> bool:
    is_asked = settings.get("hard_cap") or any(t.get("hard") for t in settings.get("budgets", ()))
    return bool(is_asked) and not settings.get("dry_run")


def _governor(settings: Settings, keys: Collection[str], arguments: dict[str, Any]) -> Governor:
    """With the conditions of these keys. The only default is the detector, as with the hook."""
    conditions = conditions_from({key: settings[key] for key in keys if key in settings}, flag_for)
    if settings.get("defaults", True) and not any(isinstance(c, LoopDetector) for c in conditions):
        conditions.append(LoopDetector())
    return governor_from({**settings, "defaults": False}, conditions, log=False, **arguments)
