"""What all three stores must do."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from governor._stores.contract import (
    RUN,
    TOTAL,
    Account,
    Balance,
    Claim,
    Delivery,
    Entry,
    Opened,
    Request,
)
from governor._stores.records import BATCH
from governor._values.money import NOTHING, Amount
from tests.stores.backends import LIFETIMES
from tests.stores.calls import (
    CENT,
    TEAM,
    balances,
    books,
    cents,
    close,
    entry,
    reserve,
    runs,
    settle,
    start,
    statuses,
)

DAY = 86400
shared_by_processes = pytest.mark.parametrize("backend", ["sqlite", "redis"], indirect=True)


@pytest.fixture
def store(backend):
    return backend.connect()


class TestReserving:
    def test_grants_what_fits_delays_what_may_fit_and_refuses_the_rest(self, store):
        settle(store, None, 30)
        assert reserve(store, "a", 40).decision == "granted"
        assert reserve(store, "b", 31).decision == "wait"
        assert reserve(store, "c", 71)[:5] == ("refused", cents(71), [cents(30), cents(30)], 1, 0)
        assert reserve(store, "d", 30).decision == "granted"
        assert books(store) == (30, 0, 70)

    def test_a_balance_of_zero_admits_nothing(self, store):
        settle(store, None, 100)
        assert reserve(store, "a", 0).decision == "refused"
        assert reserve(store, "b", None).decision == "refused"

    def test_a_first_step_holds_the_whole_balance_and_teaches_the_next(self, store):
        assert reserve(store, "a", None)[:2] == ("granted", (None, 0))
        assert reserve(store, "b", 1, run="other").decision == "wait"
        settle(store, "a", 5)
        assert reserve(store, "b", None, run="other")[:2] == ("granted", cents(5))

    def test_a_request_holds_on_all_its_accounts_or_on_none(self, store):
        claims = Claim(TEAM, (100, None)), Claim(Account(TOTAL, "user"), (None, 10))
        reply = store.reserve(Request("a", None, claims, (5, 11)))
        assert (reply.decision, reply.claim, reply.unit) == ("refused", 1, 1)
        assert balances(store) == []

    def test_a_refusal_beats_a_wait_on_an_earlier_claim(self, store):
        reserve(store, "a", 100)
        claims = Claim(TEAM, (100 * CENT, None)), Claim(Account(TOTAL, "user"), (1, None))
        assert store.reserve(Request("b", None, claims, (5, 0))).decision == "refused"

    def test_a_repeated_request_holds_once(self, store):
        assert [reserve(store, "a", 60).decision for _ in range(2)] == ["granted"] * 2
        assert books(store) == (0, 0, 60)

    def test_a_child_never_waits_for_its_lineage(self, store):
        reserve(store, "parent", None)
        assert reserve(store, "child", 5, lineage=("parent",)).decision == "granted"

    def test_a_child_cannot_use_what_its_lineage_holds(self, store):
        reserve(store, "parent", 60)
        assert reserve(store, "child", 41, lineage=("parent",)).decision == "refused"

    def test_two_children_never_wait_for_each_others_parents(self, store):
        reserve(store, "a", 45)
        reserve(store, "b", 45)
        assert reserve(store, "a1", 20, lineage=("a",)).decision == "wait"
        assert reserve(store, "b1", 20, lineage=("b",)).decision == "refused"
        settle(store, "b", 0)
        assert reserve(store, "a1", 20, lineage=("a",)).decision == "granted"
        reserve(store, "c", 20)
        assert reserve(store, "c1", 20, lineage=("c",)).decision == "wait"

    def test_threads_are_granted_exactly_the_balance(self, store):
        with ThreadPoolExecutor(16) as pool:
            replies = pool.map(lambda n: reserve(store, f"t{n}", 5).decision, range(100))
        assert list(replies).count("granted") == 20

    def test_arithmetic_is_exact_up_to_nine_million_dollars(self, store):
        limit = 9 * 10**15
        claims = (Claim(TEAM, (limit, None)),)
        store.deliver(Delivery("w", None, [Entry(1, None, (TEAM,), Amount(limit - 3, 0))]))
        assert store.reserve(Request("a", None, claims, (4, 0))).decision == "refused"
        reply = store.reserve(Request("a", None, claims, (3, 0)))
        assert (reply.decision, reply.spent) == ("granted", [(limit - 3, 0)])

    def test_huge_limits_and_costs_do_not_overflow(self, store):
        assert reserve(store, "a", 5, limit=10**11).decision == "granted"
        assert balances(store)[0].usd_limit == 1e9
        settle(store, "a", 10**14)
        assert reserve(store, "b", 5, limit=10**11).decision == "refused"
        assert balances(store)[0].spent == pytest.approx(1e12)


class TestDelivering:
    def test_a_hold_is_shrunk_emptied_and_dropped(self, store):
        reserve(store, "a", 30)
        settle(store, "a", 10, change="shrink")
        assert books(store) == (10, 0, 20)
        settle(store, "a", 5, change="empty")
        assert books(store) == (15, 0, 0)
        settle(store, "a", 1)
        assert books(store) == (16, 0, 0)

    def test_a_whole_balance_hold_survives_shrinking_but_not_emptying(self, store):
        reserve(store, "a", None)
        settle(store, "a", 10, change="shrink")
        assert reserve(store, "b", 1).decision == "wait"
        settle(store, "a", 0, change="empty")
        assert reserve(store, "b", 1).decision == "granted"

    def test_an_estimate_is_marked_and_can_be_corrected(self, store):
        settle(store, None, 10, estimated=True, learned=NOTHING)
        assert books(store) == (10, 10, 0)
        settle(store, None, -10, estimated=True, learned=NOTHING)
        settle(store, None, 4)
        assert books(store) == (4, 0, 0)

    def test_a_repeated_delivery_applies_only_its_new_entries(self, store):
        start(store)
        first, second = entry(None, 5), entry(None, 7)
        for entries in ([first], [first], [first, second], [first, second]):
            store.deliver(Delivery("writer", "run", entries))
        assert books(store) == (12, 0, 0)
        assert runs(store, 1)[0].iterations == 2

    def test_dropping_a_ticket_that_was_never_held_changes_nothing(self, store):
        reserve(store, "a", 30)
        settle(store, "unknown", 0, steps=0)
        assert books(store) == (0, 0, 30)

    def test_a_late_entry_is_charged_and_the_run_stays_closed(self, store):
        start(store)
        close(store)
        settle(store, None, 5)
        (run,) = runs(store, 5)
        assert (run.status, run.spent, run.iterations) == ("complete", 0.05, 1)

    def test_a_run_that_the_store_has_lost_is_charged_and_known_again(self, store):
        settle(store, "gone", 5, snapshot="{}")
        assert books(store) == (5, 0, 0)
        close(store)
        assert start(store, writer="next") == Opened(True, False, 1, (), cents(5), "{}")

    def test_closing_a_run_that_never_opened_leaves_no_trace(self, store):
        close(store, "failed")
        assert runs(store, 5) == []


class TestRuns:
    def test_a_closed_run_resumes_with_what_it_had(self, store):
        assert start(store) == Opened()
        settle(store, None, 5, snapshot='{"é": 1}')
        close(store)
        assert start(store, writer="next") == Opened(True, False, 1, (), cents(5), '{"é": 1}')

    def test_a_busy_run_is_not_taken_or_changed_by_another_writer(self, backend, store):
        other = backend.connect()
        start(store)
        reserve(store, "a", 5)
        before = runs(store, 5)
        assert start(other, writer="intruder") is None
        close(other, "killed", writer="intruder", snapshot="[]", park=True)
        assert runs(store, 5) == before
        close(store)
        assert start(other, writer="intruder") == Opened(resumed=True)

    def test_runs_are_listed_newest_first(self, store):
        for name in "abc":
            start(store, name, name, parent_id="parent", session_id="session")
        settle(store, None, 5, run="a", writer="a")
        first, second = runs(store, 2)
        assert (first.id, first.parent_id, first.session_id) == ("a", "parent", "session")
        assert (first.status, first.iterations, first.spent, second.id) == ("running", 1, 0.05, "c")
        assert first.updated == pytest.approx(time.time(), abs=60)

    def test_balances_are_listed_by_key_and_period(self, store):
        for period, key in (("2999-02", "b"), (TOTAL, "a"), ("2999-01-31T23", "b")):
            reserve(store, period, 5, account=Account(period, key))
        first, *rest = balances(store)
        amounts = {"spent": 0, "estimated": 0, "reserved": 0.05, "tokens": 0}
        assert first == Balance(key="a", period=None, usd_limit=1, token_limit=None, **amounts)
        assert [balance.period for balance in rest] == ["2999-01-31T23", "2999-02"]

    @pytest.mark.parametrize(
        "name",
        ["", "%", "a b:c\n", "nul\0byte", "日本語🙂", "\udc80", "'; DROP --", "*", "x" * 9999],
    )
    def test_ids_and_keys_are_any_text(self, store, name):
        start(store, name, name)
        reserve(store, f"t{name}", 9, run=name, account=Account(TOTAL, name))
        settle(store, f"t{name}", 5, run=name, writer=name, account=Account(TOTAL, name))
        assert store.kill(name)
        assert store.pulse().killed == {name}
        assert [(run.id, run.iterations) for run in runs(store, 5)] == [(name, 1)]
        assert [(it.key, it.spent, it.reserved) for it in balances(store)] == [(name, 0.05, 0)]


class TestKilling:
    def test_a_kill_reaches_the_store_that_has_the_run_open_until_it_closes(self, backend, store):
        start(store)
        start(store, "spared", "other")
        assert store.pulse().killed == set()
        assert backend.connect().kill("run")
        assert store.pulse().killed == {"run"}
        close(store)
        assert store.pulse().killed == set()
        assert statuses(store) == {"run": "killed", "spared": "running"}

    def test_a_run_can_be_killed_before_it_starts(self, store):
        assert [store.kill("run"), store.kill("run")] == [False, False]
        assert start(store) == Opened(killed=True)
        assert store.pulse().killed == {"run"}

    def test_a_killed_ending_is_for_good(self, store):
        start(store)
        close(store, "killed")
        assert start(store, writer="second").killed
        close(store, writer="second")
        assert start(store, writer="third").killed

    def test_nothing_is_reserved_under_a_killed_ancestor(self, store):
        store.kill("parent")
        claims = Claim(Account(RUN, "child")), Claim(Account(RUN, "parent")), Claim(TEAM, (9, 9))
        reply = store.reserve(Request("a", "child", claims, (1, 1)))
        assert (reply.decision, reply.claim) == ("killed", 1)
        assert balances(store) == []


class TestParking:
    @pytest.fixture(autouse=True)
    def parked(self, store):
        start(store)
        reserve(store, "a", 30)
        close(store, "open", park=True)

    def test_a_parked_hold_outlives_its_process_and_passes_to_the_next(self, backend):
        backend.advance(LIFETIMES.lease * 2)
        heir = backend.connect()
        assert (books(heir), statuses(heir)) == ((0, 0, 30), {"run": "open"})
        assert start(heir, writer="heir").abandoned == ()
        settle(heir, "a", 20, writer="heir")
        backend.advance(LIFETIMES.parked * 2)
        assert books(heir) == (20, 0, 0)

    def test_a_parked_hold_that_nobody_takes_is_charged(self, backend):
        backend.advance(LIFETIMES.parked + 1)
        opened = start(backend.connect(), writer="heir")
        assert (opened.steps, opened.abandoned, opened.spent) == (0, ("a",), cents(30))


@shared_by_processes
class TestLeases:
    @pytest.fixture
    def other(self, backend, store):
        start(store)
        reserve(store, "a", 30)
        return backend.connect()

    def test_a_lapsed_hold_is_charged_as_an_estimate(self, backend, other):
        backend.advance(LIFETIMES.lease + 1)
        assert books(other) == (30, 30, 0)
        (run,) = runs(other, 5)
        assert (run.status, run.iterations, run.spent) == ("abandoned", 1, 0.3)

    def test_a_run_whose_lease_has_lapsed_is_free_to_take(self, backend, store, other):
        backend.advance(LIFETIMES.lease + 1)
        assert start(other, writer="heir") == Opened(True, False, 0, ("a",), cents(30))
        close(store, snapshot="stale")
        assert statuses(other) == {"run": "running"}

    def test_a_slow_process_replaces_the_estimate_with_the_cost(self, backend, store, other):
        backend.advance(LIFETIMES.lease + 1)
        other.pulse()
        settle(store, "a", 20)
        assert books(other) == (20, 0, 0)
        assert [(run.status, run.iterations) for run in runs(other, 5)] == [("running", 1)]

    def test_a_slow_process_still_hears_of_a_kill(self, backend, store, other):
        backend.advance(LIFETIMES.lease + 1)
        other.pulse()
        other.kill("run")
        assert (store.pulse().killed, other.pulse().killed) == ({"run"}, set())

    def test_a_lapsed_whole_balance_hold_costs_nothing(self, backend, store, other):
        reserve(store, "b", None)
        backend.advance(LIFETIMES.lease + 1)
        assert reserve(other, "c", 70).decision == "granted"

    @pytest.mark.parametrize(
        "sign_of_life",
        [lambda it: it.pulse(), lambda it: reserve(it, "b", 999), lambda it: start(it, "x", "x")],
        ids=["pulse", "reserve", "open_run"],
    )
    def test_a_lease_is_kept_alive(self, backend, store, other, sign_of_life):
        for _ in range(3):
            backend.advance(LIFETIMES.lease * 0.8)
            sign_of_life(store)
            assert books(other) == (0, 0, 30)


class TestExpiry:
    def test_old_runs_and_periods_expire_without_a_pulse_but_totals_never(self, backend, store):
        start(store)
        for period in (TOTAL, "2001-01-01", "2999-12"):
            settle(store, None, 5, account=Account(period, "team"))
        close(store, "killed")
        backend.advance(LIFETIMES.retention - DAY)
        start(backend.connect(), "recent", "recent")
        assert (len(runs(store, 5)), len(balances(store))) == (2, 3)
        backend.advance(2 * DAY)
        assert start(backend.connect(), writer="next") == Opened()
        assert set(statuses(store)) == {"run", "recent"}
        assert [balance.period for balance in balances(store)] == ["2999-12", None]

    def test_a_run_that_is_idle_but_alive_is_kept(self, backend, store):
        start(store)
        settle(store, None, 5)
        backend.advance(LIFETIMES.retention + DAY)
        store.pulse()
        assert [(run.status, run.spent) for run in runs(store, 5)] == [("running", 0.05)]

    def test_an_abandoned_step_stays_counted_after_its_marker_expires(self, backend, store):
        start(store)
        reserve(store, "a", 30)
        close(store, "open", park=True)
        backend.advance(LIFETIMES.parked + 1)
        assert start(store, writer="second").abandoned == ("a",)
        backend.advance(LIFETIMES.retention + DAY)
        close(store, writer="second")
        assert start(store, writer="third") == Opened(True, False, 1, (), cents(30))

    @shared_by_processes
    def test_a_backlog_is_cleared_in_batches(self, backend, store):
        for name in map(str, range(BATCH + 10)):
            start(store, name, name)
            close(store, run=name, writer=name)
        backend.advance(LIFETIMES.retention + DAY)
        store.pulse()
        assert len(statuses(store)) == 10
        backend.advance(LIFETIMES.lease)
        store.pulse()
        assert statuses(store) == {}
