"""What a store keeps of a run so that it can be resumed, as JSON. It holds none of the steps."""

import json
import time
from typing import Any

from governor._runtime.bill import Basis, Bill
from governor._runtime.state import Admission, RunState
from governor._runtime.wallet import Wallet
from governor._stores.contract import Account, Opened
from governor._values.clip import clip
from governor._values.money import Amount
from governor._values.outcome import Status
from governor._values.stop import Stop


def dump(state: RunState, wallet: Wallet, suspicions: dict[str, int], *, keep_open: bool) -> str:
    """Raises `TypeError` or `ValueError` if a condition's state is not JSON."""
    saved: dict[str, Any] = {
        "conditions": state.condition_states,
        "suspicions": suspicions,
        "nudge": state.nudge,
        "nudges": state.nudges,
        "escalations": state.escalations,
        "largest": wallet.largest,
        "elapsed": state.elapsed,
    }
    if keep_open:
        stop = state.stop
        saved["left_open"] = {
            "at": time.time(),
            "stop": stop and [stop.status, stop.condition, stop.reason, clip(stop.evidence)],
            "admissions": {
                ticket: [a.bill.accounts[0], a.bill.estimate, a.bill.paid, a.bill.basis]
                for ticket, a in state.in_flight.items()
                if not a.is_taken
            },
        }
    return json.dumps(saved, separators=(",", ":"))


def restore(opened: Opened, state: RunState, wallet: Wallet, suspicions: dict[str, int]) -> bool:
    """Take up a run where it was left, and say whether it had been left open."""
    state.iterations = opened.steps + len(opened.abandoned)
    wallet.spent = opened.spent
    if opened.snapshot is None:
        return False
    saved = json.loads(opened.snapshot)
    state.condition_states.update(saved["conditions"])
    suspicions.update(saved["suspicions"])
    state.nudge, state.nudges = saved["nudge"], saved["nudges"]
    state.escalations, wallet.largest = saved["escalations"], saved["largest"]
    left_open = saved.get("left_open")
    away = max(time.time() - left_open["at"], 0) if left_open else 0
    state.advance_clock(saved["elapsed"] + away)
    if not left_open:
        return False

    if left_open["stop"]:
        status, *rest = left_open["stop"]
        state.latch(Stop(Status(status), *rest))
    for ticket, (accounts, estimate, paid, basis) in left_open["admissions"].items():
        bill = Bill([], (estimate[0], estimate[1]), Amount(*paid), list(map(Basis, basis)))
        bill.accounts = [tuple(Account(*each) for each in accounts), *wallet.accounts()[1:]]
        has_lapsed = ticket in opened.abandoned
        if has_lapsed:  # the store counted it, and takes that back once it is recorded
            state.iterations -= 1
            wallet.spent = wallet.spent.minus(bill.still_held())
        state.in_flight[ticket] = Admission(ticket, inherited=not has_lapsed, bill=bill)
    return True
