"""Finding a model's price by the name that a reply gives it."""

import pytest

from governor import Budget, Step, Usage
from tests.support import quiet


def charged(model, prices=None):
    step = Step(usage=Usage(model=model, input_tokens=100_000), done=True)
    return quiet(Budget(99, prices=prices)).run_sync(lambda _: step).spent


@pytest.mark.parametrize(
    ("priced", "replied"),
    [
        ("gpt-5", "gpt-5-2025-08-07"),
        ("gpt-4", "gpt-4-0613"),
        ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929"),
        ("claude-sonnet-4-5", "claude-sonnet-4-5@20250929"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
        ("gemini-2.0-flash", "gemini-2.0-flash-001"),
    ],
)
def test_your_price_covers_the_dated_snapshots_of_a_model(priced, replied):
    assert charged(replied, {priced: (70, 70)}) == 7
    assert charged(replied, {priced: (70, 70), replied: (80, 80)}) == 8


def test_your_price_covers_no_other_model():
    assert charged("gpt-5-mini", {"gpt-5": (70, 70)}) == charged("gpt-5-mini")


def test_an_embedding_model_is_known_by_its_name_alone():
    assert charged("text-embedding-3-small") == 0.002
