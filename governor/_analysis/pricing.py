"""What recorded or simulated tokens would have been charged, in the order that a live run looks."""

import warnings
from typing import NamedTuple

from governor._config.schema import Settings
from governor._pricing.prices import family_estimate, price_of, pricer
from governor._transcripts.fields import MAX_DOLLARS
from governor._values.clip import clip_text
from governor._values.step import Usage

_MOST_NAMED = 20


class Price(NamedTuple):
    usd: float | None = None
    is_estimated: bool = False


class Pricing:
    def __init__(self, settings: Settings) -> None:
        self._own = [pricer(settings.get("prices", {}))]
        budgets = [{**settings, "usd": settings.get("budget")}, *settings.get("budgets", ())]
        self._has_reserve = any(each.get("usd") and each.get("reserve") for each in budgets)
        self.estimated_models: list[str] = []

    def price(self, usage: Usage) -> Price:
        if not usage.input_tokens + usage.output_tokens:
            return Price()
        usd, is_estimated = price_of(usage, self._own), usage.estimated
        if usd is None and not self._has_reserve:
            usd, is_estimated = family_estimate(usage, self._own), True
            if usd is not None:
                self._warn_of(clip_text(self.unlisted(usage) or "", 200))
        return Price(usd, is_estimated) if usd is not None and usd <= MAX_DOLLARS else Price()

    def unlisted(self, usage: Usage) -> str | None:
        """The first model that has no price of its own."""
        parts = usage.parts or [usage]
        return next((part.model for part in parts if price_of(part, self._own) is None), None)

    def _warn_of(self, model: str) -> None:
        if model not in self.estimated_models and len(self.estimated_models) < _MOST_NAMED:
            self.estimated_models.append(model)
            warnings.warn(
                f"there is no price for {model!r}, so its cost is estimated from earlier versions; "
                "run `governor prices --refresh`, or give its [prices] in a policy file",
                stacklevel=1,
            )
