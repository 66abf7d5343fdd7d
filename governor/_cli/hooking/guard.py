"""Answer one hook event. Each tool call is one step."""

import time
from collections.abc import Sequence
from contextlib import suppress

from governor import Governor, LoopDetector, Status, Step, Stopped, SyncRun, ToolCall
from governor._alerts import events as alerts
from governor._cli.hooking import events
from governor._cli.hooking.events import Answer, Event
from governor._cli.hooking.session import Session, open_session, require_store
from governor._cli.options import flag_for
from governor._cli.stores import shared_store
from governor._config.schema import ALERTS, Settings, conditions_from, governor_from, listeners_from
from governor._runtime.impatience import Paused, admit_at_once, is_paused
from governor._runtime.log import Listener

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
    "pause",
    "escalate",
    "dry_run",
    *ALERTS,
)
"""The settings that a hook can act on: it sees no cost, no score and no failed step."""
_LOOK_EVERY_SECONDS = 0.4


def governor_for(settings: Settings, *listeners: Listener) -> tuple[Governor, str]:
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

    listeners += (alert,) if ALERTS.keys() & settings.keys() else ()
    arguments = {"store": store, "log": False, "defaults": False, "on_event": listeners}
    return governor_from(usable, conditions, **arguments), store


def unenforced(settings: Settings) -> str | None:
    """A warning, if a policy file that is shared with other commands asks for more."""
    keys = [key for key in settings if key not in (*KEYS, "defaults", "backoff", "prices")]
    return f"a hook cannot enforce the policy's {', '.join(keys)}" if keys else None


def answer(event: Event, settings: Settings) -> Answer:
    if not (event.name == events.PROMPT and event.is_persons):
        return _answer_when_unpaused(event, settings)
    with open_session(*governor_for(settings), event) as session:
        session.end_runs()
    warning = unenforced(settings)
    return events.tell_user(warning) if warning else {}


def _answer_when_unpaused(event: Event, settings: Settings) -> Answer:
    """It waits with the session closed, or other hooks could not have their turn."""
    happened: set[str] = set()
    listeners = [lambda logged: happened.add(logged["event"])] if "pause" in settings else []
    governor, store = governor_for(settings, *listeners)
    reply: Answer | None = None
    while True:
        with (
            open_session(governor, store, event) as session,
            session.run_of(event) as run,
            suppress(Paused),
        ):
            if reply is None or (event.name == events.BEFORE and not reply):
                reply = _judge(session, run, event)
            if is_paused(run):
                _admit(run)
            require_store(run)
            if run.outcome:
                return reply | events.stop(event, run.outcome.reason)
            if "approved" in happened and run.nudge:
                return events.with_nudge(reply, event, run.nudge)
            return reply
        time.sleep(_LOOK_EVERY_SECONDS)


def end_session(event: Event, settings: Settings) -> str | None:
    """Why the last prompt's run was stopped, if it was."""
    with open_session(*governor_for(settings), event) as session:
        outcome = session.end_runs()
    return outcome.reason if outcome and outcome.status is not Status.COMPLETE else None


def _judge(session: Session, run: SyncRun, event: Event) -> Answer:
    match event.name:
        case events.PROMPT:  # a task's notice, which only a stop answers
            return {}
        case events.BEFORE:
            return _before(session, run, *event.calls)
        case events.BATCH:
            return _count_rejected(run, event, session.unseen(event.calls))
    (call,) = event.calls
    session.note_seen(call)
    # An interrupted call says nothing about the agent.
    return {} if event.is_persons else _record(run, event, call)


def _admit(run: SyncRun) -> None:
    with suppress(Stopped):  # the run's outcome then has the reason
        admit_at_once(run)


def _before(session: Session, run: SyncRun, call: ToolCall) -> Answer:
    _admit(run)
    refusal = run.check_call(call.name, call.arguments)
    if refusal is None:
        return {}
    session.note_seen(call)
    if run.outcome is None:  # only a batch follows a denied call, and Codex sends none
        run.record(Step(calls=[events.failed(call, refusal)]))
    return events.deny(refusal)


def _count_rejected(run: SyncRun, event: Event, calls: Sequence[ToolCall]) -> Answer:
    """Calls of an unknown tool, with wrong arguments, or without permission."""
    reply: Answer = {}
    with suppress(Stopped, Paused):
        for call in calls:
            admit_at_once(run)
            reply = _record(run, event, events.failed(call, call.result)) or reply
    return reply


def _record(run: SyncRun, event: Event, call: ToolCall) -> Answer:
    verdict = run.record(Step(calls=[call]))
    return events.nudge(event, run.nudge) if verdict.action == "nudge" and run.nudge else {}
