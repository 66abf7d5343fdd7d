"""`governor demo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.padding import Padding

from governor import Budget, Governor, MaxIterations, Outcome, ScaleDown, Step, ToolCall, Verdict
from governor._cli.demo_agents import MAX_STEPS, SCENES, Scene, price
from governor._cli.output import console, money, plain, print_json, table
from governor._cli.serving import require_serve

_INDENT = 6


@click.command()
@click.option("--classifier", is_flag=True, help="Ask ScaleDown on suspicion. This is paid.")
@click.option("--url", help="The classifier's endpoint, if it is not OpenRouter's.")
@click.option("--log", type=click.Path(dir_okay=False, path_type=Path), help="Append JSON lines.")
@click.option("--json", "as_json", is_flag=True, help="Print only the figures, as JSON.")
@click.option("--serve", is_flag=True, help="Watch agents in the dashboard, and decide for them.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Default: any free one.")
def command(
    classifier: bool,
    url: str | None,
    log: Path | None,
    as_json: bool,
    serve: bool,
    port: int | None,
) -> None:
    """Watch a scripted agent get stuck and be stopped, beside two that finish.

    It needs no key. --classifier reads OPENROUTER_API_KEY, which may be in a .env file.

    \b
    Examples:
      governor demo
      governor demo --serve
      uv run --env-file .env governor demo --classifier
    """
    out, checks = console(), list[Mapping[str, Any]]()
    out.quiet = as_json

    def note_check(event: Mapping[str, Any]) -> None:
        if event["event"] == "escalation":
            checks.append(event)

    if url and not classifier:
        raise click.UsageError("--url has no effect without --classifier")
    if port is not None and not serve:
        raise click.UsageError("--port has no effect without --serve")
    if serve and (classifier or as_json):
        raise click.UsageError("--serve goes with neither --classifier nor --json")
    try:
        governor = Governor(
            MaxIterations(MAX_STEPS),
            Budget(5.00),
            escalation=(ScaleDown(url=url) if url else ScaleDown()) if classifier else None,
            store="memory://",
            log=log or False,
            on_event=note_check,
        )
    except ValueError as error:
        raise click.ClickException(str(error)) from None

    if serve:
        require_serve("the dashboard")
        from governor._cli.demo_fleet import serve_demo

        serve_demo(port or 0, log or False)
        return
    figures = [_figures(scene, _play(out, governor, scene, checks)) for scene in SCENES]
    answered = sum(check["action"] is not None for check in checks)
    if as_json:
        print_json({"runs": figures, "classifier": {"calls": len(checks), "answered": answered}})
        return
    _summarise(out, figures)
    if classifier:
        out.print(f"The classifier was asked {len(checks)} times and answered {answered}.")
    else:
        out.print("No classifier was asked: these checks are free.")


def _play(
    out: Console, governor: Governor, scene: Scene, checks: list[Mapping[str, Any]]
) -> Outcome:
    out.print(plain(scene.title, "bold"))
    with governor.start_sync(task=scene.task, session_id=scene.name) as run:
        for call in scene.calls(run):
            run.admit()
            heard = len(checks)
            verdict = run.record(Step(calls=[call], cost=price(run.iterations + 1)))
            _show_call(out, run.iterations, call)
            for check in checks[heard:]:
                _note(out, "check", _describe_check(check), "cyan")
            _show_verdict(out, verdict)
    out.print()
    assert run.outcome is not None
    return run.outcome


def _show_call(out: Console, number: int, call: ToolCall) -> None:
    [argument] = call.arguments.values()
    line = plain(f"{number:>4}  {call.name} {argument}  ")
    line += plain(call.result.partition(":")[0], "red" if call.error else "dim")
    out.print(line)


def _show_verdict(out: Console, verdict: Verdict) -> None:
    if verdict.action == "nudge":
        _note(out, "nudge", verdict.message or "", "yellow")
    elif verdict.action == "halt":
        _note(out, "halt", verdict.reason, "bold red")
        facts = ", ".join(f"{name}={value}" for name, value in verdict.evidence.items())
        _note(out, "evidence", facts, "red")


def _describe_check(check: Mapping[str, Any]) -> str:
    if check["action"] is None:
        return f"the classifier gave no answer ({check['error']})"
    chances = ", ".join(f"{name} {check[name]:.0%}" for name in ("looping", "stuck", "repeating"))
    return f"the classifier says {chances}: {check['action']} ({money(check['cost'])})"


def _note(out: Console, label: str, text: str, style: str) -> None:
    note = Padding(plain(f"{label}: {text}", style), (0, 0, 0, _INDENT), expand=False)
    out.print(note, width=min(out.width, 100))


def _figures(scene: Scene, outcome: Outcome) -> dict[str, Any]:
    never_run = range(outcome.iterations + 1, MAX_STEPS + 1) if outcome.status == "halted" else ()
    return {
        "run": scene.name,
        "status": outcome.status,
        "steps": outcome.iterations,
        "nudges": outcome.nudges,
        "spent": outcome.spent,
        "steps_saved": len(never_run),
        "dollars_saved": round(sum(map(price, never_run)), 3),
    }


def _summarise(out: Console, figures: list[dict[str, Any]]) -> None:
    headers = [name.replace("_", " ") for name in figures[0]]
    summary = table(*headers, right=tuple(headers[2:]))
    for row in figures:
        cells = {**row, "spent": money(row["spent"]), "dollars_saved": money(row["dollars_saved"])}
        summary.add_row(*map(plain, cells.values()))
    out.print(summary)
    out.print(f"\nSavings are against a cap of {MAX_STEPS} steps, at the script's made-up prices.")
