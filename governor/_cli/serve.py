"""`governor serve`: a gateway for every agent of a team."""

import asyncio
import gc
import os
import signal
from collections.abc import Mapping
from typing import Any

import click

from governor._cli.options import Value, policy_options
from governor._cli.output import money, say
from governor._cli.serving import KEYS, nudges_option, require_serve, rules_from
from governor._cli.stores import named_store, shared_store
from governor._config import values
from governor._config.schema import Settings

_COLLECT_AFTER = 10_000, 2, 2
"""Parsing one conversation makes thousands of objects, all freed without the collector. A closed
run is freed only by a full collection, so those must not be rare."""


def upstream(value: object) -> tuple[str, str]:
    require_serve("governor serve")
    from governor._gateway.upstreams import named_upstream

    return named_upstream(value)


@click.command()
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Default: 127.0.0.1.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8787, metavar="N", help="Default: 8787."
)
@click.option(
    "--upstream",
    "upstreams",
    type=Value(upstream),
    multiple=True,
    metavar="NAME=URL",
    help="Send /NAME/PATH to URL/PATH. Repeatable.",
)
@nudges_option
@click.option(
    "--timeout",
    type=Value(values.duration),
    default="10m",
    metavar="TIME",
    help="Give up on a silent upstream or client (default: 10m).",
)
@policy_options(KEYS)
def command(
    host: str,
    port: int,
    upstreams: tuple[tuple[str, str], ...],
    nudges: bool,
    timeout: float,
    settings: Settings,
) -> None:
    """Govern agents in any language through their base URL, and show every run in a dashboard.

    A step is one model call. The upstreams openai, anthropic, gemini and openrouter are built in.
    State is kept in GOVERNOR_STORE, else in ~/.local/state/governor. Any host but loopback needs
    GOVERNOR_TOKEN. The dashboard opens with the printed link, or with GOVERNOR_ADMIN_TOKEN.

    \b
    Example:
      governor serve --budget 5
      export OPENAI_BASE_URL=http://127.0.0.1:8787/openai/v1
      export ANTHROPIC_BASE_URL=http://127.0.0.1:8787/anthropic
    """
    require_serve("governor serve")
    import uvloop

    from governor._dashboard.routes import Dashboard
    from governor._gateway.safety import TOKEN_VARIABLE, is_loopback
    from governor._gateway.server import Gateway, listening
    from governor._gateway.sessions import Sessions
    from governor._gateway.upstreams import Upstreams

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or is_loopback(host)):
        raise click.UsageError(
            f"other machines could reach --host {host}; set {TOKEN_VARIABLE} to a secret, which "
            "callers then send in the header x-governor-token"
        )
    store = named_store(settings.get("store")) or shared_store(None)
    dashboard, address = Dashboard(store), ""
    settings = {"dashboard_url": lambda: address, **settings, "store": store}
    rules = rules_from(settings, nudges=nudges, on_event=[_narrate, dashboard.count])
    gateway = Gateway(Sessions(rules), Upstreams(upstreams), token, timeout)

    async def serve() -> None:
        nonlocal address
        signals: asyncio.Queue[None] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)

        async def cut_at_second_signal() -> None:
            await signals.get()
            await gateway.cut_all()

        async with listening(gateway.application(dashboard.mount), host, port) as bound:
            address = f"http://{f'[{host}]' if ':' in host else host}:{bound}"
            say(f"listening on {address}; agents use {address}/openai/v1, /anthropic or /gemini")
            say(f"the dashboard is at {dashboard.link(address)}")
            await signals.get()
            say("stopping once the streams in flight have finished; signal again to cut them")
            cutting = asyncio.create_task(cut_at_second_signal())
        cutting.cancel()

    gc.freeze()
    gc.set_threshold(*_COLLECT_AFTER)
    uvloop.run(serve())


def _narrate(event: Mapping[str, Any]) -> None:
    if event["event"] == "run_ended" and event["status"] != "complete":
        say(f"run {event['run_id']} {event['status']}: {event['reason']} ({money(event['spent'])})")
    elif event["event"] in ("store_failed", "paused"):
        say(f"run {event['run_id']} {event['event'].replace('_', ' ')}: {event['reason']}")
