"""Which run an event belongs to.

A Claude Code session is a run that has the session's id and does no work itself. Each prompt gets a
child of it, `SESSION/1`, `SESSION/2`, and each subagent another, `SESSION/2/AGENT`. So a new prompt
starts with fresh counts and no stop, subagents that read the same file are not one loop, and a kill
of the session reaches them all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from governor import Condition, Governor, Outcome, Run, Step, StoreError, SyncRun, ToolCall
from governor._cli.hooking.events import END, Event

_RUNS_REMEMBERED = 100
_CALLS_REMEMBERED = 300


class _Prompts(Condition):
    """Only a place for the session's state."""

    def check(self, run: Run, step: Step) -> None:
        return None


class Session:
    def __init__(self, governor: Governor, run: SyncRun, prompts: _Prompts) -> None:
        self._governor, self._id = governor, run.id
        self._state = run.state(prompts)
        self._state.setdefault("prompt", 1)
        self._state.setdefault("open", [])
        self._state.setdefault("seen", [])

    @contextmanager
    def run_of(self, event: Event) -> Iterator[SyncRun]:
        run_id = "/".join(filter(None, [self._main_run_id, event.agent_id]))
        if run_id not in self._state["open"]:
            self._state["open"] = [*self._state["open"], run_id][-_RUNS_REMEMBERED:]
        with self._governor.start_sync(run_id=run_id, session_id=self._id, keep_open=True) as run:
            yield run

    def end_runs(self) -> Outcome | None:
        """End the last prompt's runs, and say how that of the main agent ended."""
        finished, main_run_id, outcomes = self._state["open"], self._main_run_id, {}
        self._state.update(prompt=self._state["prompt"] + bool(finished), open=[], seen=[])
        for run_id in finished:
            with self._governor.start_sync(run_id=run_id, session_id=self._id) as run:
                pass
            outcomes[run_id] = run.outcome
        return outcomes.get(main_run_id)

    def note_seen(self, call: ToolCall) -> None:
        self._state["seen"] = [*self._state["seen"], call.id][-_CALLS_REMEMBERED:]

    def unseen(self, batch: Sequence[ToolCall]) -> list[ToolCall]:
        """The calls that never ran, and so had no event of their own."""
        seen, ids = self._state["seen"], {call.id for call in batch}
        self._state["seen"] = [id for id in seen if id not in ids]
        return [call for call in batch[-_CALLS_REMEMBERED:] if call.id not in seen]

    @property
    def _main_run_id(self) -> str:
        return f"{self._id}/{self._state['prompt']}"


@contextmanager
def open_session(governor: Governor, store: str, event: Event) -> Iterator[Session]:
    """Hooks that run in parallel wait here for their turn."""
    prompts, id, goes_on = _Prompts(), event.session_id, event.name != END
    keeper = Governor(prompts, store=store, log=False, defaults=False)
    with keeper.start_sync(run_id=id, session_id=id, keep_open=goes_on) as run:
        require_store(run)
        yield Session(governor, run, prompts)


def require_store(run: SyncRun) -> None:
    """A store that fails is our fault, and no reason to stop the user's work."""
    if run.outcome is not None and run.outcome.condition == "store":
        raise StoreError(run.outcome.reason)
