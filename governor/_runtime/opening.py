"""The start of a run: take it from the store, resume it if it is known, and bind its budgets."""

import time
from functools import partial

from governor._runtime import snapshot, stops
from governor._runtime.bounds import Bound
from governor._runtime.core import Core
from governor._runtime.waiting import Waiting
from governor._stores.contract import LEASE_SECONDS, Opened, Opening
from governor._values.clip import clip
from governor._values.errors import StoreError


async def take_up(core: Core, waiting: Waiting) -> None:
    """What goes wrong here is latched, for the first admission to report."""
    opened, was_left_open = Opened(), False
    try:
        if taken := await _take_from_store(core, waiting):
            opened = taken
            was_left_open = _restore(core, opened)
        else:
            core.fail(core.interruption() or stops.OPEN_ELSEWHERE, None)
    except StoreError as error:
        core.fail(stops.store_failed(error), error)
    _bind_budgets(core)
    if not was_left_open:
        core.reporter.run_started(
            parent_id=core.parent_id,
            labels=clip(dict(core.labels)),
            resumed=opened.resumed,
            abandoned=len(opened.abandoned),
            dry_run=core.policy.dry_run,
        )


async def _take_from_store(core: Core, waiting: Waiting) -> Opened | None:
    """Wait out another holder of the id: a hook that runs beside us, or a crashed process."""
    if any(each.id == core.id and each.link is core.link for each in core.family[1:]):
        return None
    named = core.options.run_id is not None
    opening = Opening(core.id, core.writer, named, core.parent_id, core.options.session_id)
    give_up_at, pause = time.monotonic() + 3 * LEASE_SECONDS, 0.005
    while not (opened := await core.call(waiting, partial(core.link.open_run, opening))):
        if time.monotonic() > give_up_at or core.interruption():
            break
        await waiting.bell().wait(pause := min(pause * 2, 0.1))
    return opened


def _restore(core: Core, opened: Opened) -> bool:
    try:
        was_left_open = snapshot.restore(opened, core.state, core.wallet)
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(f"the saved state of run {core.id} is damaged") from error
    core.is_restored = True
    core.had_ended = core.state.stop is not None
    if opened.killed:
        core.state.overrule(stops.KILLED)
    return was_left_open


def _bind_budgets(core: Core) -> None:
    bounds = []
    for budget in core.policy.budgets:
        try:
            key = budget._key_for(core.run)
            bounds.append(Bound(budget, key, core.id, core.link, not core.policy.dry_run))
        except Exception as error:
            core.fail(stops.guard_raised("Budget(key=)", error), error)
    core.wallet.bind(bounds, may_keep_tab=not core.options.keep_open)
