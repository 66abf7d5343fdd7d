import json

import pytest

from governor import Governor, Step, ToolCall, read_runs
from governor._detection.fingerprints import failure_signature, step_fingerprint
from governor._transcripts import spool
from governor._transcripts.own_log import read_events
from governor._transcripts.reader import TranscriptError
from tests.transcripts.samples import OWN_LOG, TEXTS, event, iteration

LINE = json.dumps(iteration())


def test_a_run_keeps_its_figures_and_its_ending(read_one):
    run = read_one(OWN_LOG)
    first, second = run.steps
    assert (run.id, run.outcome, run.ended) == ("a", "success", "complete")
    assert (first.cost, first.at, first.score, first.usage.input_tokens) == (0.05, 1.5, 2, 30)
    assert (first.done, second.done) == (False, True)


@pytest.mark.parametrize("check", [{"false_done": True}, {"check": "not_run"}])
def test_a_halted_run_has_no_known_outcome_and_an_unproven_done_is_not_done(read_one, check):
    run = read_one([iteration(done=True, **check), event("run_ended", status="halted")])
    assert (run.outcome, run.ended, run.steps[0].done) == (None, "halted", False)


@pytest.mark.parametrize("tools", [["shell"], []])
def test_equal_hashes_are_repeats_and_close_ones_are_not(read_one, tools):
    hashes = ["000000000001", "000000000001", "000000000002"]
    steps = read_one([iteration(tools=tools, fingerprint=h, failure=h) for h in hashes]).steps
    for first, same, other in (
        map(step_fingerprint, steps),
        (failure_signature(step.error) for step in steps),
    ):
        assert first == same != other


def test_new_work_differs_in_arguments_and_in_result(read_one):
    hashes = ["1", "2", None, None]
    calls = [s.calls[0] for s in read_one([iteration(fingerprint=h) for h in hashes]).steps]
    assert len({call.arguments for call in calls} | {call.result for call in calls}) == 8


def test_an_empty_step_stays_empty(read_one):
    (step,) = read_one([iteration(tools=[], fingerprint=None, cost=None)]).steps
    assert (step.text, step.calls, step.cost, step.error) == ("", [], None, None)


def test_interleaved_runs_are_told_apart_even_when_too_many_to_remember(read, monkeypatch):
    monkeypatch.setattr(spool, "_REMEMBERED_RUNS", 2)
    runs = read([iteration(name, elapsed=at) for at in range(3) for name in "cab"])
    assert [(run.id, [step.at for step in run.steps]) for run in runs] == [
        (name, [0, 1, 2]) for name in "cab"
    ]


def test_steps_are_a_sequence_that_outlives_the_file(read_one, tmp_path):
    steps = read_one([iteration(elapsed=at) for at in range(5)]).steps
    (tmp_path / "log.txt").unlink()
    assert list(steps) == list(steps)
    assert (len(steps), steps[-1].at, [step.at for step in steps[1:4:2]]) == (5, 4, [1, 3])
    with pytest.raises(IndexError):
        steps[5]


def test_an_id_used_again_is_a_new_run_unless_it_resumes(read):
    resumed = [event("run_started", resumed=True), iteration()]
    runs = read(OWN_LOG + OWN_LOG + resumed)
    assert [(len(run.steps), run.ended) for run in runs] == [(2, "complete"), (3, None)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("count", [1, 12_000])
def test_other_output_is_passed_over(read_one, count):
    noise = '[INFO] ready\n{"event": "request", "path": "/"}\n' * count
    assert len(read_one(f"{noise}{LINE}\n{noise}50%|###| {LINE}\n").steps) == 2


def test_another_application_s_errors_are_not_a_home_made_log(read_one):
    assert read_one([{"event": "retry", "error": "timeout"}, *OWN_LOG]).format == "governor"


@pytest.mark.parametrize("cut", range(1, len(LINE), 7))
def test_an_event_appended_behind_a_cut_line_is_kept(read_one, cut):
    with pytest.warns(UserWarning, match=r"log\.txt, line 1: the line is cut short"):
        assert len(read_one(f"{LINE[:cut]}{LINE}\n{LINE}\n").steps) == 2


def play(steps, log):
    with Governor(log=log).start_sync() as run:
        for step in steps:
            if run.record(step).action == "halt":
                break
    return run.outcome.status, run.outcome.condition, run.outcome.iterations


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda n: Step(calls=[ToolCall(name="ls", arguments={}, result="a")]), "halted"),
        (lambda n: Step(calls=[ToolCall(name="ls", arguments=n % 2, result=n % 2)]), "halted"),
        (lambda n: Step(calls=[ToolCall(name="cat", arguments=n, result=f"page {n}")]), "complete"),
        (lambda n: Step(error="no such file"), "failed"),
    ],
)
def test_a_real_log_replays_to_the_same_ending(tmp_path, make, status):
    path = tmp_path / "governor.jsonl"
    live = play(map(make, range(60)), path)
    (run,) = read_runs(path)
    assert (live[0], run.ended) == (status, status)
    assert play(run.steps, False) == live


def test_a_newer_log_is_refused(read):
    with pytest.raises(TranscriptError, match=r"line 1: log version 2 is newer.*upgrade"):
        read([event("run_started", log_version=2), iteration()])


@pytest.mark.parametrize(
    "field", [{"cost": -1}, {"cost": "a lot"}, {"elapsed": True}, {"score": "x"}, {"tools": [1]}]
)
def test_a_wrong_value_is_named(read, save, field):
    log, message = [iteration(), iteration(**field)], f"line 2: {next(iter(field))} must be"
    with pytest.raises(TranscriptError, match=message):
        read(log)
    with pytest.raises(TranscriptError, match=message):
        list(read_events(save(log)))


def test_raw_events_are_streamed_with_the_same_care(save):
    path = save(f'starting\n{{"event": "other"}}\n{TEXTS["governor"]}{LINE[:30]}')
    with pytest.warns(UserWarning, match="line 7: the line is cut short"):
        assert list(read_events(path)) == OWN_LOG
    with pytest.raises(TranscriptError, match=r"log\.txt: not a governor log"):
        list(read_events(save(TEXTS["csv"])))
