"""The quick sum for ordinary requests agrees with genai-prices on every model that it lists."""

import random

import genai_prices

from governor import Usage
from governor._pricing.prices import _simple_price
from governor._pricing.table import table


def test_it_agrees_with_the_full_sum():
    chance, compared = random.Random(1), 0
    for provider in table().providers:
        for model in provider.models:
            sent = chance.choice([1000, 200_000, 200_001, 272_001, 900_000])
            read, written = (chance.choice([0, chance.randrange(sent // 2)]) for _ in range(2))
            totals = {"input_tokens": sent, "output_tokens": 700}
            totals |= {"cache_read_tokens": read, "cache_write_tokens": written}
            details = {"output_reasoning_tokens": 300, "cache_write_5m_tokens": written}
            details = chance.choice([{}, details])
            if (quick := _simple_price(Usage(**totals, details=details), model)) is not None:
                full = model.calc_price(genai_prices.Usage(**totals, **details), provider)
                assert quick == float(full.total_price), model.id
                compared += 1
    assert compared > 1000
