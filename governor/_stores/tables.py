"""What a ledger needs from whatever keeps its records."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from governor._stores.contract import Account, BalanceQuery, RunQuery
from governor._stores.records import Reservation, RunRecord, Tally

Key = TypeVar("Key", contravariant=True)
Value = TypeVar("Value")


class Table(Protocol[Key, Value]):
    """The part of `dict` that a ledger uses. A changed record must be put back."""

    def get(self, key: Key, /) -> Value | None: ...

    def __setitem__(self, key: Key, value: Value, /) -> None: ...

    def pop(self, key: Key, default: None, /) -> object: ...


class Tables(Protocol):
    @property
    def accounts(self) -> Table[Account, Tally]: ...

    @property
    def reservations(self) -> Table[str, Reservation]:
        """By ticket."""

    @property
    def runs(self) -> Table[str, RunRecord]: ...

    @property
    def kills(self) -> Table[str, str]:
        """For each killed run, the owner that has it open."""

    @property
    def leases(self) -> Table[str, float]:
        """For each owner, when its lease lapses."""

    @property
    def writers(self) -> Table[str, tuple[int, float]]:
        """For each writer, the last sequence number that was applied, and when."""

    @property
    def limits(self) -> Table[tuple[str, str], int]:
        """Stored limits, by the length of period that they renew in and the budget's key."""

    @property
    def counters(self) -> Table[str, int]: ...

    @property
    def links(self) -> Table[str, tuple[list[str], float]]:
        """For each name, the runs that it leads to with the newest last, and when that was set."""

    def lapsed_owners(self, now: float) -> list[str]: ...

    def reservations_of_owner(self, owner: str) -> list[tuple[str, Reservation]]: ...

    def reservations_of_run(self, run_id: str) -> list[tuple[str, Reservation]]: ...

    def stalled_reservations(self) -> list[tuple[str, Reservation]]: ...

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]: ...

    def kills_of_owner(self, owner: str) -> set[str]: ...

    def listed_runs(self, query: RunQuery) -> list[tuple[str, RunRecord]]: ...

    def index_labels(self, run_id: str, labels: Sequence[str], updated: float) -> None: ...

    def add_to_timeline(self, run_id: str, slot: int, step: str) -> None: ...

    def timeline(self, run_id: str) -> list[str]: ...

    def forget_run(self, run_id: str) -> None:
        """With its labels and its timeline."""

    def listed_accounts(self, query: BalanceQuery) -> list[tuple[Account, Tally]]: ...

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        """Some or all of the accounts last used before then."""

    def old_markers(self, before: float) -> list[tuple[str, Reservation]]:
        """Some or all of the reservations abandoned before then."""

    def forget_writers(self, before: float) -> None: ...

    def forget_links(self, before: float) -> None: ...
