"""Where a run begins and ends. Every way in passes through `Boundary`."""

import time
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import TracebackType

from governor._runtime import snapshot, stops
from governor._runtime.admitting import Refused
from governor._runtime.core import Core, Interrupted, Options, current
from governor._runtime.judging import verify
from governor._runtime.policy import Policy
from governor._runtime.recording import cut_short
from governor._runtime.run import Run, SyncRun
from governor._runtime.waiting import ASYNC, BLOCKING, Waiting, finish, is_cancellation
from governor._runtime.wallet import Bound
from governor._stores.contract import LEASE_SECONDS, Opened, Opening
from governor._values.clip import clip
from governor._values.errors import Stopped, StoreError
from governor._values.money import NOTHING
from governor._values.outcome import Outcome
from governor._values.step import Step
from governor._values.stop import Stop

_NO_STEPS = (
    "this run saw no step, so only its deadline and kill switch could act; decorate the step "
    "with @governor.step, use an adapter, or call run.record()"
)


class Boundary:
    def __init__(self, policy: Policy, options: Options, waiting: Waiting) -> None:
        self.core = core = Core(policy, options)
        self.waiting = waiting
        core.run = Run(core)
        core.handle = core.run if waiting is ASYNC else SyncRun(core)
        self._is_ours = self._was_stopped = False

    async def open(self) -> None:
        core = self.core
        self._token = current.set(core)
        for outbox in core.wallet.outboxes:
            outbox.link.attach(core)
        if core.parent is not None:
            core.parent.has_children = True
        try:
            await self._take_up()
        except BaseException as error:
            await self.close(error)
            raise

    async def _take_up(self) -> None:
        core, state = self.core, self.core.state
        opened, was_left_open = Opened(), False
        try:
            if taken := await self._take_from_store():
                opened = taken
                was_left_open = self._restore(opened)
            else:
                state.latch(core.interruption() or stops.OPEN_ELSEWHERE)
        except StoreError as error:
            state.error = error
            state.latch(stops.store_failed(error))
        self._bind_budgets()
        if not was_left_open:
            core.reporter.run_started(
                parent_id=core.parent_id,
                labels=clip(dict(core.labels)),
                resumed=opened.resumed,
                abandoned=len(opened.abandoned),
                dry_run=core.policy.dry_run,
            )

    async def _take_from_store(self) -> Opened | None:
        """Wait out another holder of the id: a hook that runs beside us, or a crashed process."""
        core = self.core
        if any(each.id == core.id and each.link is core.link for each in core.family[1:]):
            return None
        named = core.options.run_id is not None
        opening = Opening(core.id, core.writer, named, core.parent_id, core.options.session_id)
        give_up_at, pause = time.monotonic() + 3 * LEASE_SECONDS, 0.005
        while not (opened := await core.call(self.waiting, partial(core.link.open_run, opening))):
            if time.monotonic() > give_up_at or core.interruption():
                break
            await self.waiting.bell().wait(pause := min(pause * 2, 0.1))
        return opened

    def _restore(self, opened: Opened) -> bool:
        core = self.core
        try:
            was_left_open = snapshot.restore(opened, core.state, core.wallet, core.suspicions)
        except (ValueError, LookupError, TypeError) as error:
            raise StoreError(f"the saved state of run {core.id} is damaged") from error
        self._is_ours = True
        self._was_stopped = core.state.stop is not None
        if opened.killed:
            core.state.overrule(stops.KILLED)
        return was_left_open

    def _bind_budgets(self) -> None:
        core, is_enforced = self.core, not self.core.policy.dry_run
        bounds = []
        for budget in core.policy.budgets:
            try:
                key = budget._key_for(core.run)
                bounds.append(Bound(budget, key, core.id, core.link, is_enforced))
            except Exception as error:
                if is_enforced and core.state.stop is None:
                    core.state.error = error
                    core.state.latch(stops.guard_raised("Budget(key=)", error))
        core.wallet.bind(bounds)

    async def close(self, error: BaseException | None, *, returned: bool = False) -> None:
        """End the run. `returned` says that a decorated loop came to its own end."""
        waiting = BLOCKING if isinstance(error, GeneratorExit) else self.waiting
        try:
            if error is None:
                await self._end_by_itself(returned)
            else:
                self._end_with(error)
        except BaseException as late:
            self._end_with(late)
            raise
        finally:
            await self._put_away(waiting, error)
        self._warn_if_blind()

    async def _end_by_itself(self, returned: bool) -> None:
        core, state = self.core, self.core.state
        latched = state.stop
        if core.options.keep_open or (latched and not (returned and latched.yields)):
            return
        with suppress(Interrupted):
            check = await verify(core, self.waiting)
            with state.lock:
                if check in (None, "passed") or core.policy.dry_run:
                    if state.stop is latched:
                        state.overrule(stops.ENDED)
                else:
                    state.latch(stops.unverified(check or ""))

    def _end_with(self, error: BaseException) -> None:
        core, state = self.core, self.core.state
        foreign = self.foreign_part(error)
        if foreign is None or core.options.keep_open:
            return
        stop = stops.escaped(foreign)
        if child := Stopped.find(foreign):
            stop = self._passed_up(child.outcome) or stop
        with state.lock:
            if state.go_wrong(core.interruption() or stop) is stop and stop.status != "cancelled":
                state.error = foreign

    def _passed_up(self, child: Outcome) -> Stop | None:
        """A child that this run's own limit stopped is no failure of this run."""
        if child.evidence.get("run_id") != self.core.id:
            return None
        return Stop(child.status, child.condition, child.reason, child.evidence)

    def foreign_part(self, error: BaseException) -> BaseException | None:
        """What is left of an exception once this run's own stops are taken out of it."""
        if isinstance(error, BaseExceptionGroup):
            own, rest = error.split(lambda each: self._is_own(each))  # 3.11 takes no method
            return error if own is None else rest
        return None if self._is_own(error) else error

    def _is_own(self, error: BaseException) -> bool:
        core = self.core
        if isinstance(error, Stopped):
            return error.outcome.run_id == core.id and core.state.stop is not None
        return isinstance(error, Interrupted) or (isinstance(error, Refused) and error.core is core)

    async def _put_away(self, waiting: Waiting, error: BaseException | None) -> None:
        core, state, wallet = self.core, self.core.state, self.core.wallet
        # A framework may end the run in another context than it began it in.
        with suppress(ValueError):
            current.reset(self._token)
        with state.lock:
            state.is_closed = True
            self._account_for_steps_in_flight(error)
            stop = state.stop
            ending = str(stop.status) if stop else "open"
            wallet.outboxes[0].save(self._last_snapshot(), ending, core.options.keep_open)
        if stop is not None and not self._was_stopped:
            core.reporter.run_ended(stop)
        try:
            if isinstance(state.error, StoreError):
                wallet.send_later()  # it has only just failed; do not wait for it again
            else:
                await core.send(waiting)
        finally:
            for outbox in wallet.outboxes:
                outbox.link.detach(core)

    def _account_for_steps_in_flight(self, error: BaseException | None) -> None:
        core, state = self.core, self.core.state
        failure = error and self.foreign_part(error)
        step = Step(error=None if failure is None or is_cancellation(failure) else failure)
        for admission in [each for each in state.in_flight.values() if not each.is_taken]:
            if not core.options.keep_open:
                cut_short(core, admission, step)
                state.cut_short[admission.ticket] = replace(admission, is_taken=False)
            elif len(core.wallet.outboxes) > 1:
                # Only its own store can park a hold; in an ancestor's it would never end.
                core.wallet.post(admission.ticket, admission.bill, NOTHING, "empty")

    def _last_snapshot(self) -> str | None:
        try:
            return self.core.snapshot() if self._is_ours else None
        except (TypeError, ValueError, RecursionError) as error:
            self.core.reporter.warn_once("state_not_saved", stops.unsaved(error).reason)
            return None

    def _warn_if_blind(self) -> None:
        core, stop = self.core, self.core.state.stop
        if stop is stops.ENDED and not (core.state.iterations or core.has_children):
            core.reporter.warn_once("no_steps", _NO_STEPS)
            warnings.warn(_NO_STEPS, stacklevel=2)

    def outcome(self) -> Outcome:
        outcome = self.core.outcome()
        assert outcome is not None
        return outcome

    async def leave_block(self, error: BaseException | None) -> bool:
        """`__exit__` for `start()`, which absorbs its own stop."""
        await self.close(error)
        foreign = error and self.foreign_part(error)
        if foreign is not None and foreign is not error:
            raise foreign from None
        return error is not None and foreign is None


class Block:
    """What `governor.start()` returns."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._begin = partial(Boundary, policy, options, ASYNC)

    async def __aenter__(self) -> Run:
        self._boundary = self._begin()
        await self._boundary.open()
        return self._boundary.core.run

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        return await self._boundary.leave_block(error)


class SyncBlock:
    """What `governor.start_sync()` returns."""

    def __init__(self, policy: Policy, options: Options) -> None:
        self._begin = partial(Boundary, policy, options, BLOCKING)

    def __enter__(self) -> SyncRun:
        self._boundary = self._begin()
        finish(self._boundary.open())
        return self._boundary.core.run.sync

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        return finish(self._boundary.leave_block(error))
