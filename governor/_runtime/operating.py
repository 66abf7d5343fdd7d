"""What a person or a service does to a store's runs and budgets from outside. All of it blocks."""

import getpass
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

from governor._money.store_client import StoreClient
from governor._runtime import listing
from governor._runtime.listing import RunInfo, Summary
from governor._runtime.pause import LAPSED, Extra, Ruling, what_to_add
from governor._stores.contract import (
    TOTAL,
    Account,
    Balance,
    BalanceQuery,
    RunIndex,
    RunQuery,
    StoredRun,
)
from governor._stores.records import PAUSED, renewal_of
from governor._values.allowance import period_at
from governor._values.errors import ApprovalError
from governor._values.stop import Shortfall

PAGE = 500
"""Records in one call to a store, so that a long listing holds up no run."""


class RunDetails(NamedTuple):
    info: RunInfo
    summary: Summary
    timeline: list[dict[str, Any]]
    """The latest steps, oldest first, with the fields of their log lines."""
    waits_for: str | None
    """The id of a paused ancestor."""


class Operator:
    def __init__(self, client: StoreClient) -> None:
        self._client = client

    def runs(
        self,
        limit: int,
        status: str | None,
        labels: Mapping[str, Any],
        parent_id: str | None,
        after: tuple[float, str] | None,
    ) -> list[RunInfo]:
        lines = [listing.label_line(name, value) for name, value in labels.items()]
        indexes: list[RunIndex] = [("parent", parent_id)] if parent_id else []
        indexes += [("status", status)] if status else []
        indexes += [("label", line) for line in lines]
        self._client.report_open_runs()
        found = (
            run
            for run in self._pages_of_runs(indexes, min(limit, PAGE), after)
            if status in (None, run.status)
            and parent_id in (None, run.parent_id)
            and set(lines) <= set(run.labels)
        )
        return [listing.info_of(run) for run in islice(found, limit)]

    def _pages_of_runs(
        self, indexes: Sequence[RunIndex], size: int, after: tuple[float, str] | None
    ) -> Iterator[StoredRun]:
        """Each index has every match, in one order. Taking turns soon ends with the narrowest."""
        for turn, index in enumerate(cycle(indexes or [None])):
            query = RunQuery(size if turn <= len(indexes) else PAGE, index, after)
            page = self._client.call(partial(lambda asked, store: store.runs(asked), query))
            yield from map(self._lapsed_if_due, page)
            if len(page) < query.limit:
                return
            after = page[-1].updated, page[-1].id

    def _run(self, run_id: str) -> StoredRun | None:
        run = self._client.call(lambda store: store.run(run_id))
        return run and self._lapsed_if_due(run)

    def _lapsed_if_due(self, run: StoredRun) -> StoredRun:
        """The pause of a run that no process has can lapse only when someone looks."""
        if run.status != PAUSED or (name := run.pause) is None:
            return run
        said = listing.summary_of(run)
        if self._client.now() < (said.until or 0):
            return run
        self._client.call(lambda store: store.decide(run.id, name, LAPSED.encode(), said.status))
        return self._client.call(lambda store: store.run(run.id)) or run

    def details(self, run_id: str) -> RunDetails | None:
        self._client.report_open_runs()
        if (run := self._run(run_id)) is None:
            return None
        timeline = listing.timeline_of(self._client.call(lambda store: store.timeline(run_id)))
        info, summary = listing.info_of(run), listing.summary_of(run)
        return RunDetails(info, summary, timeline, self._paused_ancestor(run))

    def _paused_ancestor(self, run: StoredRun) -> str | None:
        if run.status not in ("running", "open"):
            return None
        seen = {run.id}  # resumed runs can have been each other's parent
        while run.parent_id and run.parent_id not in seen and (parent := self._run(run.parent_id)):
            if parent.status == PAUSED:
                return parent.id
            seen.add((run := parent).id)
        return None

    def balances(self, key: str | None, limit: int | None, after: Account | None) -> list[Balance]:
        found: list[Balance] = []
        while limit is None or len(found) < limit:
            query = BalanceQuery(min(PAGE, limit - len(found)) if limit else PAGE, key, after)
            page = self._client.call(partial(lambda asked, store: store.balances(asked), query))
            found += page
            if len(page) < query.limit:
                break
            after = account_of(page[-1])
        return found

    def approve(self, run_id: str, extra: Extra, message: str | None, by: str | None) -> None:
        run = self._run(run_id)
        if run and (ancestor := self._paused_ancestor(run)):
            raise ApprovalError(f"run {run_id} waits for run {ancestor}; approve that one")
        if run is None or run.status != PAUSED or (name := run.pause) is None:
            raise ApprovalError(_why_not_paused(run_id, run))
        # A refused approval adds nothing, so the next one has to cover all the run's own limits.
        needs = [n for n in listing.summary_of(run).needs if not self._is_met(n, Extra())]
        if not all(self._is_met(need, extra) for need in needs):
            raise ApprovalError(f"run {run_id} would stop again at once; {what_to_add(needs)}")
        ruling = Ruling("approved", extra, message, by or _user()).encode()
        if not self._client.call(lambda store: store.decide(run_id, name, ruling)):
            raise ApprovalError(_why_not_paused(run_id, self._run(run_id), is_too_late=True))
        self._client.hear_news()

    def _is_met(self, need: Shortfall, extra: Extra) -> bool:
        if need.key is None:
            return extra.covers(need)
        now = self._account(need.key, need.per)
        current = [each for each in self.balances(need.key, None, None) if account_of(each) == now]
        if not current:  # a new period has begun
            return need.per is not None
        limit = current[0].usd_limit if need.unit == "usd" else current[0].token_limit
        return limit is not None and limit >= need.amount

    def set_limit(self, key: str, usd: int | None, per: str | None) -> None:
        if usd is not None and (doubt := doubt_about_limit(self.balances(key, None, None), per)):
            warnings.warn(doubt, stacklevel=3)
        self._client.call(lambda store: store.set_limit(self._account(key, per), usd))
        self._client.hear_news()

    def _account(self, key: str, per: str | None) -> Account:
        return Account(period_at(self._client.now(), per) if per else TOTAL, key)


def doubt_about_limit(balances: Sequence[Balance], per: str | None) -> str | None:
    """Why a limit in dollars may bind no run, going by the balances of its key."""
    renewal = per or TOTAL
    used = [each for each in balances if each.spent or each.tokens or not each.limit_is_stored]
    same = [each for each in used if renewal_of(account_of(each).period) == renewal]
    if used and not same:
        other = _renewed(min(renewal_of(account_of(each).period) for each in used))
        why = f"been {other}, but this limit is for one that is {_renewed(renewal)}"
    elif same and all(each.usd_limit is None and each.token_limit for each in same):
        why = "limited only tokens, and a stored limit replaces one in dollars"
    else:
        return None
    return f"so far the budget {used[0].key!r} has {why}, so it may bind no run"


def account_of(balance: Balance) -> Account:
    return Account(balance.period or TOTAL, balance.key)


def _renewed(renewal: str) -> str:
    return "never renewed" if renewal == TOTAL else f"renewed per {renewal}"


def _why_not_paused(run_id: str, run: StoredRun | None, *, is_too_late: bool = False) -> str:
    if run is None:
        return f"the store has no run {run_id}"
    if run.status == "killed":
        return f"run {run_id} has been killed"
    if run.decision is None:
        if is_too_late:
            return f"someone else has just decided on run {run_id}"
        return f"run {run_id} is not paused: its status is {run.status}"
    ruling = Ruling.decode(run.decision)
    if ruling.kind == "lapsed":
        return f"the pause of run {run_id} ended before anyone decided, so its stop stands"
    if ruling.kind == "limit raised":
        return f"run {run_id} is going on already, since its limit was raised"
    return f"run {run_id} has already been approved{f' by {ruling.by}' if ruling.by else ''}"


def _user() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None
