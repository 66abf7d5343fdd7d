import pytest

from governor import Usage
from governor._pricing.families import latest_relatives
from governor._pricing.prices import family_estimate, list_price, price_of

KNOWN = [
    *("claude-3-opus-latest", "claude-opus-4-1", "claude-opus-5", "claude-opus-5-5"),
    *("claude-3-5-haiku-latest", "claude-haiku-4-5", "gpt-4o", "gpt-5.4", "gpt-5.5", "gpt-5"),
    *("gpt-5.4-mini", "o3-mini", "gemini-3-pro-preview", "llama-3.3-70b", "llama-3.1-8b"),
]
OPUS = ["claude-opus-5", "claude-opus-5-5"]


def usage(model):
    return Usage(model=model, input_tokens=10_000, output_tokens=1_000, cache_read_tokens=2_000)


@pytest.mark.parametrize(
    ("model", "relatives"),
    [
        ("claude-opus-5-6", OPUS),
        ("Claude-Opus-6-20270101", OPUS),
        ("claude-opus-5-6[1m]", OPUS),
        ("claude-opus-6@20270101", OPUS),
        ("anthropic/claude-opus-5.6", OPUS),
        ("us.anthropic.claude-opus-5-6-20270101-v1:0", OPUS),
        ("claude-haiku-6", ["claude-3-5-haiku-latest", "claude-haiku-4-5"]),
        ("gpt-7-2027-03-01", ["gpt-5.4", "gpt-5.5"]),
        ("gpt-7.1-mini", ["gpt-5.4-mini"]),
        ("o5-mini", ["o3-mini"]),
        ("gemini-5-pro-preview-05-20", ["gemini-3-pro-preview"]),
        ("llama-4-70b", ["llama-3.3-70b"]),
        ("claude-epic-6", []),
        ("gpt-7-colossus", []),
        ("claude-opus", []),
        ("prod-chat", []),
    ],
)
def test_a_family_is_the_name_without_its_version(model, relatives):
    assert latest_relatives(model, KNOWN) == relatives


def test_a_new_version_costs_the_dearer_of_the_two_latest():
    dearer = max(list_price(usage(name)) for name in ("gpt-5.4-pro", "gpt-5.5-pro"))
    assert price_of(usage("gpt-98.1-pro"), []) is None
    assert family_estimate(usage("gpt-98.1-pro")) == dearer


@pytest.mark.parametrize("model", [None, "", "scripted", "my-model-2", "gpt-98-colossus"])
def test_any_other_model_has_no_estimate(model):
    assert family_estimate(usage(model)) is None


def test_an_exception_in_a_users_prices_is_passed_on():
    with pytest.raises(KeyError, match="gpt-5"):
        price_of(usage("gpt-5"), [lambda usage: {}[usage.model]])
