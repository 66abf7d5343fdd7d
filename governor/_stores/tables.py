"""What a ledger needs from whatever keeps its records."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from governor._stores.contract import Account
from governor._stores.records import Hold, RunRecord, Tally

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
    def holds(self) -> Table[str, Hold]:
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

    def lapsed_owners(self, now: float) -> list[str]: ...

    def holds_of_owner(self, owner: str) -> list[tuple[str, Hold]]: ...

    def holds_of_run(self, run_id: str) -> list[tuple[str, Hold]]: ...

    def stalled_holds(self) -> list[tuple[str, Hold]]: ...

    def runs_of_owner(self, owner: str) -> list[tuple[str, RunRecord]]: ...

    def kills_of_owner(self, owner: str) -> set[str]: ...

    def recent_runs(self, limit: int) -> list[tuple[str, RunRecord]]: ...

    def keyed_accounts(self) -> Iterable[tuple[Account, Tally]]: ...

    def old_accounts(self, before: float) -> list[tuple[Account, Tally]]:
        """Some or all of the accounts last used before then."""

    def old_markers(self, before: float) -> list[tuple[str, Hold]]:
        """Some or all of the holds abandoned before then."""

    def forget_writers(self, before: float) -> None: ...
