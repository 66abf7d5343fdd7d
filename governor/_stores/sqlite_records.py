"""How records are spelt in a SQLite store. These keys are its format, whatever the code's names."""

from typing import Any

from governor._stores.contract import Account
from governor._stores.records import Hold, RunRecord, Tally

Stored = dict[str, Any]


def to_stored(record: Tally | Hold | RunRecord) -> Stored:
    if isinstance(record, Tally):
        return {
            "spent": record.spent,
            "held": record.held,
            "whole_holds": record.whole_holds,
            "last": record.last,
            "limits": record.limits,
            "estimated_usd": record.estimated_usd,
            "used": record.used,
        }
    if isinstance(record, Hold):
        return {
            "owner": record.owner,
            "run_id": record.run_id,
            "accounts": record.accounts,
            "size": record.size,
            "stalled": record.stalled,
            "abandoned": record.abandoned,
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
    }


def tally_from(stored: Stored) -> Tally:
    return Tally(
        spent=stored["spent"],
        held=stored["held"],
        whole_holds=stored["whole_holds"],
        last=stored["last"],
        limits=stored["limits"],
        estimated_usd=stored["estimated_usd"],
        used=stored["used"],
    )


def hold_from(stored: Stored) -> Hold:
    return Hold(
        owner=stored["owner"],
        run_id=stored["run_id"],
        accounts=tuple(Account(*account) for account in stored["accounts"]),
        size=tuple(stored["size"]),
        stalled=stored["stalled"],
        abandoned=stored["abandoned"],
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
    )
