"""A pause, and the rulings that end one.

A ruling travels through the store as JSON, so its keys are a stored format.
"""

import json
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from governor._money.store_client import StoreClient
from governor._values.errors import StoreError
from governor._values.money import TOKENS, USD, Amount, exact, show
from governor._values.outcome import Status
from governor._values.stop import Kind, Shortfall, Stop

PAUSING = Status.HALTED, Status.EXHAUSTED, Status.BLOCKED


class Pause(NamedTuple):
    stop: Stop
    """What the run ends with if nobody decides."""
    name: str | None
    """Under which the store takes a ruling. None once it is too late for one."""
    until: float
    """Unix time, by the store's clock."""


class Extra(NamedTuple):
    """What approvals add to a run's own limits."""

    usd: float = 0.0
    tokens: int = 0
    steps: int = 0
    seconds: float = 0.0

    def plus(self, other: "Extra") -> "Extra":
        return Extra._make(mine + theirs for mine, theirs in zip(self, other, strict=True))

    @property
    def money(self) -> Amount:
        return Amount(exact(self.usd), self.tokens)

    def covers(self, need: Shortfall) -> bool:
        added = self._asdict()[need.unit]
        # Time has to be left over, where a step only has to fit.
        return bool(added > need.amount if need.unit == "seconds" else added >= need.amount)

    def stored(self) -> list[float]:
        return [self.usd, self.tokens, self.steps, self.seconds]


class Ruling(NamedTuple):
    kind: Literal["approved", "limit raised", "lapsed"]
    extra: Extra = Extra()
    message: str | None = None
    by: str | None = None

    def encode(self) -> str:
        extra = self.extra.stored()
        return json.dumps(
            {"kind": self.kind, "extra": extra, "message": self.message, "by": self.by}
        )

    @staticmethod
    def decode(text: str) -> "Ruling":
        stored = json.loads(text)
        return Ruling(stored["kind"], Extra(*stored["extra"]), stored["message"], stored["by"])


LAPSED, LIMIT_RAISED = Ruling("lapsed"), Ruling("limit raised")


class Rulings:
    """Where one run looks for the ruling on its pause. The store keeps only the first."""

    def __init__(self, store: StoreClient, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._looked_at: object = None

    def find(self, pause: Pause, limits: object, has_room: Callable[[Stop], bool]) -> Ruling | None:
        """Blocks. The store is asked only if it has news, or `limits` have changed."""
        client, run_id, name = self._store, self._run_id, pause.name or ""
        is_over = client.now() >= pause.until
        news = name, client.changes, limits
        if news == self._looked_at and not is_over:
            return None
        try:
            stored = client.call(lambda store: store.run(run_id))
            if not (stored and stored.decision):
                is_raised = pause.stop.kind is Kind.LIMIT and has_room(pause.stop)
                if ours := LIMIT_RAISED if is_raised else LAPSED if is_over else None:
                    client.call(lambda store: store.decide(run_id, name, ours.encode()))
                    stored = client.call(lambda store: store.run(run_id))
            if stored and stored.pause == name:
                if stored.decision:
                    return Ruling.decode(stored.decision)
                self._looked_at = news
        except StoreError:
            pass
        return LAPSED if is_over else None


def what_to_add(needs: Iterable[Shortfall]) -> str:
    return ", and ".join(map(_remedy, needs))


def _remedy(need: Shortfall) -> str:
    unit, amount, key, per, _ = need
    size = {
        "usd": show(exact(amount), USD),
        "tokens": show(int(amount), TOKENS),
        "steps": f"{amount:.0f} step{'s' * (amount != 1)}",
        "seconds": f"{amount:.1f} s",
    }[unit]
    if unit == "seconds" and amount < 0.05:
        return "add time (seconds=, --seconds)"
    if key is None:
        return f"add {'more than' if unit == 'seconds' else 'at least'} {size} ({unit}=, --{unit})"
    budget = f"the shared budget {key!r}{f' per {per}' if per else ''}"
    how = "set_limit(), governor limit" if unit == "usd" else "in the policy"
    return f"raise {budget} to at least {size} ({how})"
