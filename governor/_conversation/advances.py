"""Charges for tokens whose real cost is reported later, as a total."""

from governor._runtime.run import Run
from governor._values.step import Usage


class Advances:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._paid = self._guessed = 0.0

    async def pay(self, usage: Usage, ticket: str | None) -> bool:
        """Say whether there was anything to price the tokens by. If not, they are free for now."""
        usd, is_guess = self._run._expected_cost(usage)
        self._paid += usd or 0
        self._guessed += (usd or 0) * is_guess
        await self._run.charge(0 if usd is None else None, usage=usage, ticket=ticket)
        return usd is not None

    async def settle(self, usd: float | None) -> float | None:
        """What is still due of the total. If too much was paid, a guess is taken back, and any
        other surplus counts towards the next total."""
        surplus = 0 if usd is None else round(self._paid - usd, 9)
        refund = max(min(surplus, self._guessed), 0)
        self._paid, self._guessed = max(surplus - refund, 0), 0
        if refund:
            await self._run._refund(refund)
        return None if usd is None else max(-surplus, 0)
