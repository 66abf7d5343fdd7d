"""A loop detector's options, already checked."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    patience: float
    window: int
    block_after: int | None
    cycle_after: int | None
    idle_tools: frozenset[str]
    exempt_tools: frozenset[str]
    ignore_arguments: frozenset[str]
