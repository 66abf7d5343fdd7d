"""A log's spending in the terminal and as JSON."""

from typing import Any

from governor._analysis.usage import Accounts, AccountsByLabel, Projection, Spending
from governor._cli.output import console, money, plain
from governor._cli.views.terminal import grid
from governor._cli.views.words import counted
from governor._values.money import USD, exact, show


def accounts_json(accounts: Accounts, projection: Projection) -> dict[str, Any]:
    answers = accounts.answers
    return {
        "runs": accounts.runs,
        "endings": dict(accounts.endings),
        "unfinished": accounts.unfinished,
        "agent": {"steps": accounts.agent.count, **_figures(accounts.agent)},
        "classifier": {"calls": accounts.classifier.count, **_figures(accounts.classifier)},
        "usd": accounts.usd,
        "nudges": {
            "given": accounts.nudges,
            "recovered": accounts.recovered,
            "undecided": accounts.undecided,
        },
        "suspicions": {
            "cleared": answers["continue"],
            "nudged": answers["nudge"],
            "halted": answers["halt"],
            "failed": answers["failed"],
        },
        "pauses": accounts.pauses,
        "approvals": accounts.approvals,
        "false_alarms": accounts.false_alarms,
        "projection": {
            **projection._asdict(),
            "on_suspicion": projection.on_suspicion._asdict(),
            "on_schedule": projection.on_schedule._asdict(),
        },
    }


def groups_json(groups: AccountsByLabel) -> dict[str, Any]:
    rows = [
        {
            "value": value,
            "runs": each.runs,
            "steps": each.agent.count,
            "usd": each.usd,
            "unknown": each.agent.unknown,
            "false_alarms": each.false_alarms,
        }
        for value, each in groups.dearest_first()
    ]
    return {"by": groups.label, "groups": rows}


def print_groups(groups: AccountsByLabel) -> None:
    out, numbers = console(), ("Runs", "Steps", "Spent", "False alarms")
    rows = [
        (
            "(none)" if value is None else value,
            f"{each.runs:,}",
            f"{each.agent.count:,}",
            f"{'at least ' if each.usd and each.agent.unknown else ''}{_dollars(each.usd)}",
            f"{each.false_alarms:,}",
        )
        for value, each in groups.dearest_first()
    ]
    out.print()
    out.print(plain(f"By {groups.label}", "bold"))
    out.print(grid(("", *numbers), rows, right=numbers))
    if groups.accounts.keys() <= {None}:
        out.print(plain(f"No run in the log has the label {groups.label}.", "yellow"))


def _figures(spending: Spending) -> dict[str, Any]:
    return {"usd": spending.usd, "estimated": spending.estimated, "unknown": spending.unknown}


def print_accounts(accounts: Accounts, projection: Projection) -> None:
    out, answers = console(), accounts.answers
    endings = [*accounts.endings.most_common(), ("unfinished", accounts.unfinished)]
    listed = ", ".join(f"{n:,} {name}" for name, n in endings if n)
    out.print(plain(f"{counted(accounts.runs, 'run')}: {listed}", "bold"))
    undecided = f", {accounts.undecided:,} in unfinished runs" if accounts.undecided else ""
    rows = [
        ("Agent", _spent(accounts.agent, "step")),
        ("Classifier", _spent(accounts.classifier, "call")),
        ("Total", _dollars(accounts.usd)),
        ("Nudges", f"{accounts.nudges:,} given, {accounts.recovered:,} recovered{undecided}"),
        (
            "Suspicions",
            f"{answers['continue']:,} cleared, {answers['nudge']:,} nudged, "
            f"{answers['halt']:,} halted, {answers['failed']:,} unanswered",
        ),
    ]
    if accounts.pauses or accounts.approvals:
        alarms = f"{counted(accounts.false_alarms, 'false alarm')} (approved loop halts)"
        rows.append(("Pauses", f"{accounts.pauses:,}, {accounts.approvals:,} approved, {alarms}"))
    out.print(grid(("", ""), rows), "")
    out.print(plain(f"A run of {counted(projection.steps, 'step')}, at these rates", "bold"))
    checks = {
        "Classifier on suspicion": projection.on_suspicion,
        f"Classifier on a schedule, every {counted(projection.every, 'step')}": (
            projection.on_schedule
        ),
    }
    rows = [("Agent", "unknown" if projection.agent_usd is None else money(projection.agent_usd))]
    rows += [
        (n, f"{_dollars(c.usd)} for {counted(round(c.calls), 'call')}") for n, c in checks.items()
    ]
    out.print(grid(("", ""), rows))
    if projection.price_estimated:
        price = _dollars(projection.usd_per_call)
        note = f"The log has no priced call, so each is put at {price}, for a full transcript."
        out.print(plain(note, "dim"))


def _spent(spending: Spending, noun: str) -> str:
    doubts = ((spending.estimated, "estimated"), (spending.unknown, "of unknown cost"))
    notes = "".join(f", {number:,} {what}" for number, what in doubts if number)
    return f"{_dollars(spending.usd)} for {counted(spending.count, noun)}{notes}"


def _dollars(usd: float | None) -> str:
    """In full, since a classifier's call costs a small part of a cent."""
    return "unknown" if usd is None else show(exact(round(usd, 6)), USD)
