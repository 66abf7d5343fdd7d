"""What a store keeps of a run so that it can be resumed, as JSON. It holds none of the steps."""

import json
import time
from typing import Any

from governor._runtime.bill import Basis, Bill
from governor._runtime.state import Admission, Escalations, RunState
from governor._runtime.wallet import Wallet
from governor._stores.contract import Account, Opened
from governor._values.clip import clip
from governor._values.errors import StoreError
from governor._values.money import Amount
from governor._values.outcome import Status
from governor._values.stop import Stop


def dump(state: RunState, wallet: Wallet, *, keep_open: bool) -> str:
    """Raises `TypeError` or `ValueError` if a condition's state is not JSON."""
    saved: dict[str, Any] = {
        "conditions": state.condition_states,
        "nudges": state.nudges,
        "escalations": vars(state.escalations),
        "user_messages": state.user_messages,
        "largest": wallet.largest,
        "elapsed": state.elapsed,
    }
    if keep_open:
        # An outage passes, and must not stop the run for good.
        stop = None if isinstance(state.error, StoreError) else state.stop
        saved["left_open"] = {
            "at": time.time(),
            "nudge": state.nudge,
            "stop": stop and [stop.status, stop.condition, stop.reason, clip(stop.evidence)],
            "admissions": {
                ticket: [a.bill.accounts[0], a.bill.estimate, a.bill.paid, a.bill.basis]
                for ticket, a in state.in_flight.items()
                if not a.is_taken
            },
        }
    return json.dumps(saved, separators=(",", ":"))


def restore(opened: Opened, state: RunState, wallet: Wallet) -> bool:
    """Take up a run where it was left, and say whether it had been left open."""
    state.iterations = opened.steps + len(opened.abandoned)
    wallet.spent = opened.spent
    if opened.snapshot is None:
        return False
    saved = json.loads(opened.snapshot)
    state.condition_states.update(saved["conditions"])
    state.nudges, state.escalations = saved["nudges"], Escalations(**saved["escalations"])
    wallet.largest = saved["largest"]
    state.user_messages = saved["user_messages"]
    left_open = saved.get("left_open")
    away = max(time.time() - left_open["at"], 0) if left_open else 0
    state.advance_clock(saved["elapsed"] + away)
    if not left_open:
        return False

    state.nudge = left_open["nudge"]
    if left_open["stop"]:
        status, *rest = left_open["stop"]
        state.latch(Stop(Status(status), *rest))
    for ticket, (accounts, estimate, paid, basis) in left_open["admissions"].items():
        bill = Bill([], (estimate[0], estimate[1]), Amount(*paid), list(map(Basis, basis)))
        bill.accounts = [tuple(Account(*each) for each in accounts), *wallet.claims().accounts[1:]]
        has_lapsed = ticket in opened.abandoned
        if has_lapsed:  # the store counted it, and takes that back once it is recorded
            state.iterations -= 1
            wallet.spent = wallet.spent.minus(bill.still_held())
        state.in_flight[ticket] = Admission(ticket, inherited=not has_lapsed, bill=bill)
    return True
