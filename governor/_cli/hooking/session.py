"""Which run an event belongs to.

A Claude Code session is a run that has the session's id and does no work itself. Each prompt gets a
child of it, `SESSION/1`, `SESSION/2`, and each subagent another, `SESSION/2/AGENT`. So a new prompt
starts with fresh counts and no stop, subagents that read the same file are not one loop, and a kill
of the session reaches them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from governor import Condition, Governor, Run, Step, StoreError, SyncRun
from governor._cli.hooking.events import Event

_RUNS_REMEMBERED = 100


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

    @contextmanager
    def run_of(self, event: Event) -> Iterator[SyncRun]:
        run_id = "/".join(filter(None, [self._id, str(self._state["prompt"]), event.agent_id]))
        if run_id not in self._state["open"]:
            self._state["open"] = [*self._state["open"], run_id][-_RUNS_REMEMBERED:]
        with self._governor.start_sync(run_id=run_id, session_id=self._id, keep_open=True) as run:
            yield run

    def start_afresh(self) -> None:
        """End the last prompt's runs."""
        finished = self._state["open"]
        self._state.update(prompt=self._state["prompt"] + bool(finished), open=[])
        for run_id in finished:
            with self._governor.start_sync(run_id=run_id, session_id=self._id):
                pass


@contextmanager
def open_session(governor: Governor, store: str, session_id: str) -> Iterator[Session]:
    """Hooks that run in parallel wait here for their turn."""
    prompts = _Prompts()
    keeper = Governor(prompts, store=store, log=False, defaults=False)
    with keeper.start_sync(run_id=session_id, session_id=session_id, keep_open=True) as run:
        require_store(run)
        yield Session(governor, run, prompts)


def require_store(run: SyncRun) -> None:
    """A store that fails is our fault, and no reason to stop the user's work."""
    if run.outcome is not None and run.outcome.condition == "store":
        raise StoreError(run.outcome.reason)
