"""The edge of a run, which every way in passes through, and the blocks that `start` returns."""

from functools import partial
from types import TracebackType
from typing import NoReturn

from governor._runtime import closing
from governor._runtime.context import current
from governor._runtime.core import Core, Options
from governor._runtime.opening import take_up
from governor._runtime.policy import Policy
from governor._runtime.run import Run, SyncRun
from governor._runtime.waiting import ASYNC, BLOCKING, Waiting, finish
from governor._values.outcome import Outcome


class Boundary:
    def __init__(self, policy: Policy, options: Options, waiting: Waiting) -> None:
        self.core = core = Core(policy, options)
        self.waiting = waiting
        core.run = Run(core)
        core.handle = core.run if waiting is ASYNC else SyncRun(core)

    async def open(self) -> None:
        core = self.core
        self._token = current.set(core)
        for outbox in core.wallet.outboxes:
            outbox.link.attach(core.state, core.wallet.report_tab)
        core.join_parent()
        try:
            await take_up(core, self.waiting)
        except BaseException as error:
            await self._close(error)
            raise

    async def leave(self, error: BaseException | None) -> bool:
        """As `__exit__`: close the run, and say whether `error` was only its own stop."""
        await self._close(error)
        foreign = error and closing.foreign_part(self.core, error)
        if foreign is None:
            closing.stop_endless_retries(self.core)
            closing.warn_if_blind(self.core)
        elif foreign is not error:
            raise foreign from None
        return error is not None and foreign is None

    async def _close(self, error: BaseException | None) -> None:
        core = self.core
        # A coroutine that is being thrown away may not wait.
        waiting = BLOCKING if isinstance(error, GeneratorExit) else self.waiting
        try:
            if error is None:
                await closing.end_by_itself(core, waiting)
            else:
                closing.end_with(core, error)
        except BaseException as late:
            closing.end_with(core, late)
            raise
        finally:
            try:
                current.reset(self._token)
            except ValueError:  # a framework ends the run in another context than it began it in
                core.lingers = True
            try:
                await closing.put_away(core, waiting, error)
            finally:
                for outbox in core.wallet.outboxes:
                    outbox.link.detach(core.state)

    def outcome(self) -> Outcome:
        outcome = self.core.outcome()
        assert outcome is not None
        return outcome


class Block:
    def __init__(self, policy: Policy, options: Options) -> None:
        self._begin = partial(Boundary, policy, options, ASYNC)

    def __enter__(self, *_: object) -> NoReturn:
        raise TypeError("write `async with governor.start()`, or `with governor.start_sync()`")

    __exit__ = __enter__

    async def __aenter__(self) -> Run:
        self._boundary = self._begin()
        await self._boundary.open()
        return self._boundary.core.run

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return await self._boundary.leave(error)


class SyncBlock:
    def __init__(self, policy: Policy, options: Options) -> None:
        self._begin = partial(Boundary, policy, options, BLOCKING)

    def __enter__(self) -> SyncRun:
        self._boundary = self._begin()
        finish(self._boundary.open())
        return self._boundary.core.run.sync

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return finish(self._boundary.leave(error))
