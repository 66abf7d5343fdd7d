"""Answer one hook event. Each tool call is one step."""

from contextlib import suppress

from governor import Governor, LoopDetector, Step, Stopped, SyncRun, ToolCall
from governor._alerts import events as alerts
from governor._cli.hooking import events
from governor._cli.hooking.events import Answer, Event
from governor._cli.hooking.session import open_session, require_store
from governor._cli.options import flag_for
from governor._cli.stores import shared_store
from governor._config.schema import ALERTS, Settings, conditions_from, governor_from, listeners_from

KEYS = (
    "max_iterations",
    "deadline",
    "kill_file",
    "patience",
    "exempt_tools",
    "ignore_arguments",
    "wrap_up",
    "store",
    "log",
    "escalate",
    "dry_run",
    *ALERTS,
)
"""The settings that a hook can act on: it sees no cost, no score and no failed step."""


def governor_for(settings: Settings) -> tuple[Governor, str]:
    """The governor and its store. Its only default is the detector: 500 calls is a long task."""
    usable = {key: settings[key] for key in KEYS if key in settings and key not in ALERTS}
    conditions = conditions_from(usable, flag_for)
    if settings.get("defaults", True) and not any(isinstance(c, LoopDetector) for c in conditions):
        conditions.append(LoopDetector())
    store = shared_store(usable.pop("store", None))

    def alert(event: alerts.Event) -> None:
        if alerts.is_alert(event):  # Apprise takes longer to load than a whole hook event
            for listener in listeners_from(settings):
                listener(event)

    listeners = [alert] if ALERTS.keys() & settings.keys() else []
    arguments = {"store": store, "log": False, "defaults": False, "on_event": listeners}
    return governor_from(usable, conditions, **arguments), store


def unenforced(settings: Settings) -> str | None:
    """A warning, if a policy file that is shared with other commands asks for more."""
    keys = [key for key in settings if key not in (*KEYS, "defaults", "backoff", "prices")]
    return f"a hook cannot enforce the policy's {', '.join(keys)}" if keys else None


def answer(event: Event, settings: Settings) -> Answer:
    with open_session(*governor_for(settings), event.session_id) as session:
        if event.name == events.PROMPT:
            session.start_afresh()
            warning = unenforced(settings)
            return events.tell_user(warning) if warning else {}
        with session.run_of(event) as run:
            reply = _before(run, event) if event.name == events.BEFORE else _after(run, event)
            require_store(run)
            return reply | (events.stop(run.outcome.reason) if run.outcome else {})


def _before(run: SyncRun, event: Event) -> Answer:
    with suppress(Stopped):  # check_call then refuses, with the reason
        run.admit()
    refusal = run.check_call(event.tool, event.arguments)
    if refusal is None:
        return {}
    if run.outcome is None:  # no later event follows a denied call
        run.record(_step(event, refusal, failed=True))
    return events.deny(refusal)


def _after(run: SyncRun, event: Event) -> Answer:
    if event.was_interrupted:  # by a person, so it says nothing about the agent
        return {}
    verdict = run.record(_step(event, event.result, failed=event.name == events.FAILED))
    return events.nudge(event, run.nudge) if verdict.action == "nudge" and run.nudge else {}


def _step(event: Event, result: object, *, failed: bool) -> Step:
    call = ToolCall(name=event.tool, arguments=event.arguments, result=result, error=failed)
    return Step(calls=[call])
