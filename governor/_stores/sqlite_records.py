"""How records are spelt in a SQLite store. These keys are its format, whatever the code's names.

A key that is read with `get` came with format 2.
"""

import json
from typing import Any

from governor._stores.contract import RUN, Account
from governor._stores.records import Reservation, RunRecord, Tally
from governor._values.money import Amount

Stored = dict[str, Any]


def to_stored(record: Tally | Reservation | RunRecord) -> Stored:
    if isinstance(record, Tally):
        return {
            "spent": record.spent,
            "held": record.held,
            "whole_holds": record.whole_balances,
            "last": record.last,
            "limits": record.limits,
            "estimated_usd": record.estimated_usd,
            "used": record.used,
            "stored_limit": record.stored_limit,
            "marks": record.marks,
        }
    if isinstance(record, Reservation):
        return {
            "owner": record.owner,
            "run_id": record.run_id,
            "accounts": record.accounts,
            "size": record.size,
            "stalled": record.stalled,
            "abandoned": record.abandoned,
            "estimate": record.estimate,
        }
    return {
        "writer": record.writer,
        "owner": record.owner,
        "status": record.status,
        "parent_id": record.parent_id,
        "session_id": record.session_id,
        "steps": record.steps,
        "updated": record.updated,
        "snapshot": record.snapshot,
        "killed": record.is_killed,
        "labels": record.labels,
        "summary": record.summary,
        "pause": record.pause,
        "decision": record.decision,
    }


def tally_from(stored: Stored) -> Tally:
    return Tally(
        spent=stored["spent"],
        held=stored["held"],
        whole_balances=stored["whole_holds"],
        last=stored["last"],
        limits=stored["limits"],
        estimated_usd=stored["estimated_usd"],
        used=stored["used"],
        stored_limit=stored.get("stored_limit"),
        marks=tuple(stored.get("marks", ())),
    )


def reservation_from(stored: Stored) -> Reservation:
    return Reservation(
        owner=stored["owner"],
        run_id=stored["run_id"],
        accounts=tuple(Account(*account) for account in stored["accounts"]),
        size=tuple(stored["size"]),
        stalled=stored["stalled"],
        abandoned=stored["abandoned"],
        estimate=(estimate := stored.get("estimate")) and Amount(*estimate),
    )


def run_from(stored: Stored) -> RunRecord:
    return RunRecord(
        writer=stored["writer"],
        owner=stored["owner"],
        status=stored["status"],
        parent_id=stored["parent_id"],
        session_id=stored["session_id"],
        steps=stored["steps"],
        updated=stored["updated"],
        snapshot=stored["snapshot"],
        is_killed=stored.get("killed", False),
        labels=tuple(stored.get("labels", ())),
        summary=stored.get("summary"),
        pause=stored.get("pause"),
        decision=stored.get("decision"),
    )


def listed_status(run: RunRecord) -> str:
    return run.shown_status


def listed_parent(run: RunRecord) -> str | None:
    return None if run.parent_id is None else json.dumps(run.parent_id)


def listed_account(account: Account) -> str | None:
    """It sorts by key and then period."""
    return None if account.period == RUN else f"{json.dumps(account.name)} {account.period}"
