"""Which runs this process has open, and for how long.

A run in a shared store is open only while it has a request in progress, so that the next may go to
any replica. One in a memory store stays open, which is much quicker.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import methodcaller
from weakref import WeakValueDictionary

from governor._gateway.problems import Problem
from governor._gateway.session import Session
from governor._gateway.unpriced import UnpricedModels
from governor._runtime.governor import Governor
from governor._runtime.listing import info_of
from governor._runtime.run import Run
from governor._runtime.served import Served, ask_store
from governor._stores.contract import RunQuery, StoredRun
from governor._values.stop import Stop

IDLE_SECONDS = 3600.0
MOST_IDLE = 2000
_PAGE = 100
_SESSION_PREFIX = "gateway:"


@dataclass(frozen=True)
class Rules:
    session: Governor
    sub_agent: Governor
    """It has no limits of its own, since the session's cover it."""
    labels: Collection[str] = ()
    """Those that the budgets' keys need."""
    nudges: bool = True
    has_hard_cap: bool = False


class Sessions:
    def __init__(self, rules: Rules, parent: Run | None = None) -> None:
        self.rules, self._parent = rules, parent
        self._open: dict[str, Session] = {}
        self._idle: OrderedDict[str, Session] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._swept_until = 0.0
        self.unpriced = UnpricedModels()

    async def link(self, name: str, run_id: str) -> None:
        await ask_store(self.rules.session, lambda store: store.link(name, run_id))

    async def follow(self, name: str) -> str | None:
        return await ask_store(self.rules.session, lambda store: store.follow(name))

    async def take(
        self, run_id: str, labels: Mapping[str, str], sub_agent: str | None = None
    ) -> Session:
        """The run for one request, which has to `give_back` what it gets."""
        if missing := [name for name in self.rules.labels if name not in labels]:
            advice = f"send x-governor-labels: {missing[0]}=..."
            raise Problem(400, f"a budget needs the label {missing[0]!r}; {advice}")
        session = self._open.get(run_id)
        if session is None or session.labels != labels:
            session = await self._reopened(run_id, labels)
            # Or the request in progress would have its budgets pay for this one.
            while any(session.labels[name] != labels[name] for name in self.rules.labels):
                await asyncio.sleep(0.02)
                session = await self._reopened(run_id, labels)
        session.requests += 1
        self._idle.pop(run_id, None)
        if sub_agent is None:
            return session
        try:
            child = await self._child(session, f"{run_id}/{sub_agent}")
        except BaseException:
            await self.give_back(session)
            raise
        child.requests += 1
        return child

    async def _reopened(self, run_id: str, labels: Mapping[str, str]) -> Session:
        async with self._lock(run_id):
            session = self._open.get(run_id)
            if session and session.labels != labels and not session.requests:
                await self._forget(session).park()
            if run_id not in self._open:
                served = Served(
                    self.rules.session, run_id, _SESSION_PREFIX + run_id, labels, self._parent
                )
                await (session := Session(served, labels, None)).open()
                self._open[run_id] = session
            return self._open[run_id]

    async def _child(self, parent: Session, run_id: str) -> Session:
        async with self._lock(run_id):
            if run_id not in parent.children:
                governor, session_id = self.rules.sub_agent, _SESSION_PREFIX + parent.id
                served = Served(governor, run_id, session_id, parent.labels, parent.served.run)
                await (child := Session(served, parent.labels, parent)).open()
                parent.children[run_id] = child
            return parent.children[run_id]

    async def give_back(self, session: Session) -> None:
        session.requests -= 1
        served = session.served
        # Parking is what tells the log and the store of a stop.
        if served.stop or (served.is_durable and session.parent is None):
            async with self._lock(session.id):
                if not session.requests and self._is_open(session):
                    await self._forget(session).park()
        elif not (session.requests or session.parent):
            session.idle_since, self._idle[session.id] = time.monotonic(), session
            if len(self._idle) > MOST_IDLE:
                await self._close(next(iter(self._idle.values())))
        if session.parent:
            await self.give_back(session.parent)

    async def close_idle(self, seconds: float = IDLE_SECONDS) -> None:
        """Whichever replica had them last."""
        await self.close_own(seconds)
        governor = self.rules.session
        before = await ask_store(governor, lambda store: store.now()) - seconds
        query = RunQuery(_PAGE, ("status", "open"), (before, "~"))
        while page := await ask_store(governor, methodcaller("runs", query)):
            for stored in page:
                if (stored.session_id or "").startswith(_SESSION_PREFIX):
                    await self._close_stored(stored)
            if page[-1].updated < self._swept_until:
                break
            query = query._replace(after=(page[-1].updated, page[-1].id))
        self._swept_until = before

    async def close_own(self, idle_for: float = 0.0) -> None:
        before = time.monotonic() - idle_for
        for session in [each for each in self._idle.values() if each.idle_since <= before]:
            await self._close(session)

    async def _close_stored(self, stored: StoredRun) -> None:
        governor = self.rules.sub_agent if stored.parent_id else self.rules.session
        labels = info_of(stored).labels
        served = Served(governor, stored.id, stored.session_id or "", labels, None)
        async with self._lock(stored.id):
            if stored.id not in self._open:
                await (session := Session(served, labels, None)).open()
                await (session.park() if served.stop or served.is_paused else session.close())

    async def end(self, session: Session, stop: Stop | None) -> None:
        """`give_back` for whoever knows that the run's work is over."""
        session.requests -= 1
        await self._close(session, stop)

    async def _close(self, session: Session, stop: Stop | None = None) -> None:
        async with self._lock(session.id):
            if not session.requests and self._is_open(session):
                await self._forget(session).close(stop)

    def _is_open(self, session: Session) -> bool:
        return (session.parent.children if session.parent else self._open).get(
            session.id
        ) is session

    def _forget(self, session: Session) -> Session:
        del (session.parent.children if session.parent else self._open)[session.id]
        self._idle.pop(session.id, None)
        return session

    def _lock(self, run_id: str) -> asyncio.Lock:
        """Held while a run is being opened or put away."""
        return self._locks.setdefault(run_id, asyncio.Lock())
