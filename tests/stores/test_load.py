"""Forks, threads, signals and Ctrl-C lose no money, and no wait is endless or silent."""

import contextvars
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest

import governor as package
from governor import Budget, MaxIterations, Step, Stopped, current_run
from tests.stores import workers
from tests.stores.workers import team
from tests.support import Events, quiet

LIBRARY = str(Path(package.__file__).parent)


def one_step(run):
    return Step(cost=0.05, done=True)


def at_library_call(number, happen, work):
    """Let something happen where a signal handler could run. Say whether `work` got that far."""
    calls = itertools.count(1)

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(LIBRARY) and next(calls) == number:
            happen()

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return next(calls) > number


def settled(governor, run_id):
    """A close that was interrupted is delivered before the next run opens."""
    governor.check_start_sync()
    runs = [run for run in governor.runs_sync(5) if run.id == run_id]
    balances = governor.balances_sync(key=run_id)
    assert not any(run.status == "running" for run in runs)
    assert not any(balance.reserved for balance in balances)
    return sum(balance.spent for balance in balances)


def test_forked_workers_are_counted_exactly(durable_url, start_worker, tmp_path):
    tally = tmp_path / "tally"
    status, _ = start_worker(workers.map_steps_over_forks, durable_url, tally).go().hear()
    assert (status, len(tally.read_text())) == ("exhausted", 20)
    assert [(b.spent, b.estimated) for b in team(durable_url).balances_sync()] == [(1.00, 0)]
    assert [run.iterations for run in team(durable_url).runs_sync()] == [4, 8, 8]


def test_a_forked_worker_cannot_charge_the_memory_store(start_worker, tmp_path):
    tally = tmp_path / "tally"
    status, reason = start_worker(workers.map_steps_over_forks, "memory://", tally).go().hear()
    assert (status, tally.exists()) == ("failed", False)
    assert "store='sqlite:///" in reason


def test_a_pool_of_threads_outlives_its_refused_tasks():
    def task(_):
        run.admit()
        run.record(Step())

    with quiet(MaxIterations(2)).start_sync() as run, ThreadPool(2) as pool:
        tasks = pool.map_async(task, range(20), 1)
        with pytest.raises(Stopped):
            tasks.get(30)
    assert run.iterations == 2


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_charges_finished_steps_and_leaves_nothing_open(store):
    def interrupt():
        raise KeyboardInterrupt

    def attempt(point):
        name, finished = f"run{point}", []
        governor = quiet(Budget(1, key=name), store=store)

        def step(run):
            finished.append(1)
            return Step(text="work", cost=0.05, done=len(finished) == 2)

        try:
            was_reached = at_library_call(
                point, interrupt, lambda: governor.run_sync(step, run_id=name)
            )
        except KeyboardInterrupt:
            was_reached = True
        with pytest.raises(RuntimeError):
            current_run()
        # A step that was admitted and never ran may be charged an estimate.
        assert round(settled(governor, name) / 0.05) - len(finished) in (0, 1)
        return was_reached

    points = itertools.count(1, 2 if store == "memory://" else 13)
    assert next(point for point in points if not attempt(point)) > 200


def test_a_kill_from_a_signal_handler_never_hangs_and_stands(store):
    def attempt(point):
        name = f"run{point}"
        governor = quiet(Budget(1, key=name), store=store)
        was_reached = at_library_call(
            point,
            lambda: governor.kill_sync(name),
            lambda: governor.run_sync(one_step, run_id=name),
        )
        again = governor.run_sync(one_step, run_id=name)
        assert again.status == ("killed" if was_reached else "complete")
        return was_reached

    points = itertools.count(1, 3 if store == "memory://" else 17)
    assert next(point for point in points if not attempt(point)) > 100


def test_a_generator_that_is_collected_anywhere_frees_its_reservation(store):
    other = quiet(Budget(100, key="other"), store=store)

    def attempt(point):
        name = f"run{point}"
        governor = quiet(Budget(1, key=name, reserve=0.05), store=store)

        def stream():
            with governor.start_sync(run_id=name) as run:
                run.admit()
                yield

        abandoned = [stream()]
        contextvars.Context().run(next, abandoned[0])
        was_reached = at_library_call(point, abandoned.clear, lambda: other.run_sync(one_step))
        abandoned.clear()
        assert settled(governor, name) == 0.05
        return was_reached

    points = itertools.count(1, 3 if store == "memory://" else 17)
    assert next(point for point in points if not attempt(point)) > 100


def test_sub_agents_in_threads_outwait_a_reservation_of_the_whole_balance(store, monkeypatch):
    monkeypatch.setattr("governor._money.spending.WHOLE_BALANCE_SECONDS", 0.2)
    governor = team(store)

    def fan_out(run):
        with ThreadPoolExecutor(3) as pool:
            outcomes = pool.map(governor.run_sync, [one_step] * 3)
            return Step(cost=0.05, done=True, value=[each.status for each in outcomes])

    assert governor.run_sync(fan_out).value == ["complete"] * 3
    assert [(b.spent, b.reserved) for b in governor.balances_sync()] == [(0.20, 0)]


def test_a_long_wait_says_what_it_is_for_and_then_gives_up(store, monkeypatch):
    monkeypatch.setattr("governor._runtime.payments.LONG_WAIT_SECONDS", 0.1)
    monkeypatch.setattr("governor._runtime.payments.LONGEST_WAIT_SECONDS", 0.3)
    events = Events()
    governor = quiet(Budget(1, key="team", reserve=0.60), store=store, on_event=events)
    with governor.start_sync() as holder, ThreadPoolExecutor() as pool:
        holder.admit()
        outcome = pool.submit(contextvars.Context().run, governor.run_sync, one_step).result()
        holder.record(Step(cost=0.05))
    (waiting,) = events.named("waiting")
    assert "'team'" in waiting["reason"]
    assert (outcome.status, outcome.iterations) == ("exhausted", 0)
    assert outcome.reason.startswith(waiting["reason"])
