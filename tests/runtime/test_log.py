import json
import logging

import pytest
import structlog

from governor import Budget, Governor, MaxIterations, PermanentError, Step, ToolCall, read_runs
from tests.support import Events, costing, new_step, quiet, script

FIELDS = {
    *("event", "run_id", "session_id", "iteration", "elapsed", "cost", "spent", "score", "done"),
    *("tools", "fingerprint", "failure", "action", "condition", "reason"),
}


async def test_one_json_line_for_each_iteration(tmp_path):
    path = tmp_path / "log.jsonl"
    governor = Governor(MaxIterations(2), log=path)
    await governor.run(script(lambda: new_step(cost=0.1, score=float("nan"))), session_id="s")
    lines = [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]
    assert [line["event"] for line in lines] == ["run_started", *["iteration"] * 2, "run_ended"]
    assert lines[2].keys() >= FIELDS
    assert [lines[2][key] for key in ("session_id", "iteration", "spent", "tools")] == [
        *("s", 2, 0.2, ["read_file"])
    ]


@pytest.mark.parametrize(
    "last", [PermanentError("SECRET"), Step(blocked="SECRET"), OSError("SECRET")]
)
async def test_no_prompt_argument_or_result_reaches_a_log_or_a_store(last, tmp_path):
    call = ToolCall(name="sh", arguments={"cmd": "SECRET"}, result="SECRET", error="SECRET")
    step = Step(text="SECRET", calls=[call], value="SECRET")
    governor = quiet(log=tmp_path / "log", store=f"sqlite:///{tmp_path}/g.db")
    for steps in ([step, last], [step]):
        await governor.run(script(*steps), task="SECRET")
    async with governor.start(task="SECRET", keep_open=True) as run:
        await run.record(last if isinstance(last, Step) else Step(error=last))
    assert not [path for path in tmp_path.iterdir() if b"SECRET" in path.read_bytes()]


async def test_the_default_is_stderr_and_nothing_global_is_set(capsys):
    await Governor().run(script(Step(done=True)))
    out, err = capsys.readouterr()
    assert (out, json.loads(err.splitlines()[1])["event"]) == ("", "iteration")
    assert not structlog.is_configured()


async def test_the_applications_structlog_is_used(capsys):
    capture = structlog.testing.LogCapture()
    structlog.configure(processors=[capture])
    try:
        await Governor().run(script(Step(done=True)))
    finally:
        structlog.reset_defaults()
    assert [entry["event"] for entry in capture.entries] == [
        "run_started",
        "iteration",
        "run_ended",
    ]
    assert capsys.readouterr() == ("", "")


def refuse(event):
    raise RuntimeError("the listener is broken")


@pytest.mark.parametrize("sink", [{"log": "/dev/full"}, {"on_event": refuse}])
async def test_a_broken_sink_is_reported_once_and_harms_no_run(sink, caplog):
    with caplog.at_level(logging.WARNING, "governor"):
        outcome = await quiet(Budget(1), **sink).run(costing(0.25))
    assert (outcome.condition, outcome.spent) == ("Budget", 1.0)
    assert len(caplog.records) == 1


async def test_the_application_hears_once_of_a_budget_near_its_end_and_of_empty_steps():
    events = Events()
    await quiet(Budget(1), on_event=events).run(script(Step(cost=0.1)))
    assert [(e["spent"], e["limit"]) for e in events.named("budget_low")] == [(0.8, 1.0)]
    assert len(events.named("empty_step")) == 1


def test_a_replay_of_the_log_sees_no_loop_in_what_a_person_asked_for_again(tmp_path):
    passing = ToolCall(name="run_tests", result="3 passed")
    with quiet(log=tmp_path / "log").start_sync() as run:
        for number in range(12):
            run.admit(user="Again." if number > 6 else None)
            run.record(Step(calls=[passing], user="Again." if number < 6 else None))
    [recorded] = read_runs(tmp_path / "log")
    assert len({step.calls[0].result for step in recorded.steps}) == 12


def test_a_refused_call_is_logged_as_the_repeat_that_it_is():
    events = Events()
    with quiet(on_event=events).start_sync() as run:
        while run.outcome is None:
            refusal = run.check_call("look", {"q": "a"})
            call = ToolCall(name="look", arguments={"q": "a"}, result=refusal or "the same")
            run.record(Step(calls=[call]))
    assert refusal
    assert len({event["fingerprint"] for event in events.named("iteration")}) == 1
