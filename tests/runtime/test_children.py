import asyncio
import multiprocessing
from contextlib import suppress
from functools import partial

import anyio
import pytest

from governor import (
    Budget,
    Condition,
    Deadline,
    KillSwitch,
    MaxIterations,
    Step,
    Stopped,
    Usage,
    Verdict,
)
from tests.support import costing, hang, new_step, on_both_loops, quiet, script


def delegating(child, step, outcomes, cost=0.0):
    async def parent_step(run):
        outcomes.append(await child.run(step))
        return Step(cost=cost, done=True)

    return parent_step


@on_both_loops
async def test_a_child_spends_its_parents_budget_without_waiting_for_it():
    children = []
    outcome = await quiet(Budget(1)).run(delegating(quiet(), costing(0.25), children))
    assert (children[0].status, children[0].iterations) == ("exhausted", 4)
    assert children[0].evidence["run_id"] == outcome.run_id
    assert outcome.spent == 1.0


async def test_a_shared_key_is_charged_once(name):
    budget = Budget(1, key=name)
    child = quiet(budget, MaxIterations(2))
    outcome = await quiet(budget).run(delegating(child, costing(0.1), [], cost=0.05))
    assert outcome.spent == 0.25
    assert [b.spent for b in await child.balances() if b.key == name] == [0.25]


async def test_a_child_leaves_room_for_its_parents_step():
    step = delegating(quiet(), costing(0.1), [], cost=0.5)
    assert (await quiet(Budget(1, reserve=0.5)).run(step)).spent == 1.0


async def test_a_child_in_another_store_is_bound_too(tmp_path):
    children, url = [], f"sqlite:///{tmp_path}/g.db"
    for parent, child in [(url, None), (None, url)]:
        step = delegating(quiet(store=child), costing(0.25), children)
        assert (await quiet(Budget(1), store=parent).run(step)).spent == 1.0
    assert [child.iterations for child in children] == [4, 4]


async def test_children_of_two_parents_do_not_wait_for_each_other_for_ever(name):
    budget, both_in = Budget(1, reserve=0.5, key=name), asyncio.Barrier(2)

    async def step(run):
        await both_in.wait()
        await quiet(budget).run(costing(0.5))
        return Step(cost=0.1, done=True)

    outcomes = await asyncio.gather(quiet(budget).run(step), quiet(budget).run(step))
    assert [outcome.status for outcome in outcomes] == ["complete", "complete"]
    assert sum(outcome.spent for outcome in outcomes) <= 1


@on_both_loops
async def test_siblings_share_what_is_left():
    async def slow(run):
        await anyio.sleep(0.001)
        return new_step(cost=0.05)

    async def step(run):
        async with anyio.create_task_group() as group:
            for _ in range(10):
                group.start_soon(quiet().run, slow)
        return Step(cost=0, done=True)

    assert (await quiet(Budget(1)).run(step)).spent == 1.0


@pytest.mark.parametrize("status", ["killed", "exhausted"])
async def test_a_child_stops_with_an_ancestor_that_cannot_cancel_it(status):
    governor, children = quiet(Deadline(0.1 if status == "exhausted" else 60)), []

    async def grandchild_step(run):
        if status == "killed":
            await governor.kill(top.id)
        await hang()

    async with governor.start() as top:
        await top.admit()
        middle = await quiet().run(delegating(quiet(), grandchild_step, children))
        await top.admit()
    assert top.outcome.status == status
    assert {outcome.status for outcome in children or [middle]} == {status}


def test_a_childs_stop_is_the_parents_only_if_its_limit_made_it():
    def run_child(parent, child):
        @child
        def agent():
            while True:
                child.step(new_step)(cost=0.5)

        with pytest.raises(Stopped), parent.start_sync() as run:
            agent()
        return run.outcome.status

    assert run_child(quiet(Budget(1)), quiet()) == "exhausted"
    assert run_child(quiet(), quiet(Budget(1))) == "failed"


def test_a_step_that_only_runs_a_child_needs_no_cost():
    def step(run):
        quiet().run_sync(lambda _: Step(cost=0.25, done=True))
        return Step(done=run.spent == 1)

    outcome = quiet(Budget(1)).run_sync(step)
    assert (outcome.status, outcome.iterations) == ("complete", 4)


@pytest.mark.parametrize("status", ["exhausted", "killed"])
def test_retrying_a_refused_child_cannot_go_on_for_ever(status, monkeypatch):
    monkeypatch.setattr("governor._runtime.controller._MOST_REFUSED_CHILDREN", 100)
    switch, child = KillSwitch(), quiet()
    sub_agent = child(child.step(lambda: Step(cost=0.5)))

    @quiet(Budget(1), switch)
    def agent():
        if status == "killed":
            switch.trip()
        while True:
            with suppress(Exception):
                sub_agent()

    with pytest.raises(Stopped, match=status):
        agent()


def test_a_child_that_the_budget_refuses_exhausts_the_step_that_it_leaves():
    child = quiet()
    sub_agent = child(child.step(lambda: Step(cost=0.3)))
    assert quiet(Budget(1)).run_sync(lambda run: sub_agent() and Step()).status == "exhausted"


def test_a_child_with_no_price_stops_the_owner_of_the_budget():
    def step(run):
        quiet().run_sync(lambda _: Step(usage=Usage(model="mine", input_tokens=9), done=True))

    outcome = quiet(Budget(1)).run_sync(step)
    assert (outcome.iterations, "no price" in outcome.reason) == (1, True)


def test_two_spellings_of_one_file_are_one_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    child = quiet(Budget(1, key="k"), store="sqlite:///g.db")
    parent = quiet(Budget(1, key="k"), store=f"sqlite:///{tmp_path}/g.db")
    asyncio.run(parent.run(delegating(child, costing(0.25), [])))
    assert [balance.spent for balance in parent.balances_sync()] == [1.0]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_charged(tmp_path):
    url = f"sqlite:///{tmp_path}/g.db"

    def step(run):
        work = partial(quiet(store=url).run_sync, lambda _: Step(cost=0.25, done=True))
        process = multiprocessing.get_context("fork").Process(target=work)
        process.start()
        process.join()
        return Step(cost=0)

    governor = quiet(Budget(1, key="k"), MaxIterations(8), store=url)
    assert governor.run_sync(step).iterations == 4
    assert [balance.spent for balance in governor.balances_sync()] == [1.0]


@pytest.mark.parametrize("at_once", [True, False])
async def test_a_parent_keeps_the_answers_of_a_fan_out_wider_than_its_budget(at_once):
    child, answer = quiet(defaults=False), script(Step(cost=0.05, done=True, value="answer"))

    async def step(run):
        if at_once:
            outcomes = await asyncio.gather(*(child.run(answer) for _ in range(1200)))
        else:
            outcomes = [await child.run(answer) for _ in range(1200)]
        return Step(cost=0, done=True, value=[each.value for each in outcomes if each.value])

    assert (await quiet(Budget(5)).run(step)).value == ["answer"] * 100


async def test_each_of_many_tasks_is_refused_gently():
    governor = quiet(MaxIterations(100), defaults=False)

    async def worker():
        with suppress(Stopped):
            return await governor.step(script("answer"))(None)

    async with governor.start():
        answers = await asyncio.gather(*(worker() for _ in range(1200)))
    assert answers.count("answer") == 100


@pytest.mark.parametrize("more", [{}, {"cost": "unknown"}])
def test_a_childs_evidence_cannot_pass_for_its_parents_stop(more):
    class Blames(Condition):
        def check(self, run, step):
            return Verdict.halt("enough", evidence={"run_id": parent.id, **more})

    child = quiet(Blames())

    @child
    def sub_agent():
        while True:
            child.step(new_step)()

    with quiet().start_sync() as parent:
        with pytest.raises(Stopped, match="enough"):
            child.step(sub_agent)()
        assert parent.outcome is None
    assert parent.outcome.status == "complete"
