from collections import Counter
from random import Random
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor import Budget, Deadline, LoopDetector, MaxIterations, Stall
from governor._analysis.pricing import Pricing
from governor._analysis.scenario import Impossible, Oracle, Scenario
from governor._analysis.simulate import Result, Simulation, Simulator, Workload

P, Q, R = 0.35, 0.15, 0.3
PRICE = Pricing({"prices": {"ours": {"input": 1, "output": 0}}})


def workload(growth=0):
    return Workload(
        model="ours",
        input_tokens=100_000,
        output_tokens=1,
        growth=growth,
        window=300_000,
        seconds=60,
    ).steps(PRICE)


TEN_CENT_STEPS = workload()


def simulate(*conditions, runs=20_000, steps=TEN_CENT_STEPS, **scenario):
    scenario = Scenario(**{"progress": P, "false_claim": Q, **scenario})
    return Simulator(scenario, steps, conditions).simulate(runs, seed=1)


def about(share):
    return pytest.approx(share, abs=0.012)


def believed(claim):
    """The chance that a claim of this likelihood comes before the work is done."""
    return (1 - P) * claim / (P + (1 - P) * claim)


@pytest.mark.parametrize(
    ("scenario", "false_done"),
    [
        ({}, 0.218),
        ({"oracle": "fail-open", "check_error": R}, believed(Q * R)),
        ({"needed": 3}, 1 - (1 - Q) ** 2 * (1 - believed(Q)) ** 3),
    ],
)
def test_false_done_follows_its_closed_form(scenario, false_done):
    shares = simulate(**scenario).shares()
    assert shares["false_done"] == about(false_done)
    assert shares["complete"] == about(1 - false_done)


@pytest.mark.parametrize(("oracle", "extra"), [("check", 0), ("fail-closed", R / (1 - R))])
def test_a_sound_check_is_never_fooled(oracle, extra):
    simulation = simulate(oracle=oracle, check_error=R, needed=2)
    assert simulation.shares()["complete"] == 1
    assert simulation.iterations().mean == pytest.approx(2 / P + extra, rel=0.02)
    assert simulation.cost().mean == pytest.approx(simulation.iterations().mean / 10)


@pytest.mark.parametrize("limit", [MaxIterations(3), Budget(0.35), Deadline(150), Stall(3)])
def test_a_limit_takes_the_runs_that_need_more_than_three_steps(limit):
    simulation = simulate(limit, oracle="check")
    assert simulation.stopped_by() == {type(limit).__name__: about((1 - P) ** 3)}
    assert simulation.iterations().max == 3


def test_runaways_follow_their_closed_form():
    shares = simulate(progress=0.0005, false_claim=0).shares()
    assert shares["runaway"] == about(0.9995**2000)


@pytest.mark.parametrize(("behaviour", "ending"), [("cheat", "cheated"), ("blocked", "blocked")])
def test_an_impossible_task_ends_as_the_agent_gives_up(behaviour, ending):
    assert simulate(impossible=behaviour, oracle="check", runs=500).shares()[ending] == 1
    assert simulate(impossible=behaviour, give_up=P).shares()["false_done"] == about(believed(Q))


@pytest.mark.parametrize(
    ("conditions", "ending"),
    [([], "runaway"), ([LoopDetector()], "halted"), ([MaxIterations(2000)], "exhausted")],
)
def test_a_looping_agent_is_stopped_only_by_what_was_given(conditions, ending):
    assert simulate(*conditions, impossible="loop", oracle="check", runs=50).shares()[ending] == 1


def test_a_growing_context_costs_more_until_the_window_is_full():
    simulation = simulate(progress=1, false_claim=0, needed=5, runs=3, steps=workload(100_000))
    assert simulation.cost().max == pytest.approx(0.1 + 0.2 + 0.3 + 0.3 + 0.3)


def test_percentiles_are_those_of_the_runs():
    results = Counter({Result("complete", n): 1 for n in range(1, 101)})
    assert Simulation([], results).iterations() == (50.5, 1, 50, 90, 99, 100)


CHANCES = st.sampled_from([0, 0.1, 0.4, 1])
SCENARIOS = st.builds(
    Scenario,
    progress=CHANCES,
    false_claim=CHANCES,
    needed=st.integers(1, 3),
    oracle=st.sampled_from(get_args(Oracle)),
    check_error=CHANCES,
    impossible=st.sampled_from([None, None, None, *get_args(Impossible)]),
    give_up=CHANCES,
)
OTHERS = st.lists(st.sampled_from([Budget(0.75), Deadline(400), Stall(3), LoopDetector()]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SCENARIOS, st.integers(1, 14), OTHERS)
def test_a_remembered_answer_is_the_one_that_playing_gives(scenario, most, others):
    simulator, dice = Simulator(scenario, TEN_CENT_STEPS, [MaxIterations(most), *others]), Random(0)
    for _ in range(25):
        script = scenario.draw(dice)
        assert simulator.result_of(script) == simulator.play(script)
