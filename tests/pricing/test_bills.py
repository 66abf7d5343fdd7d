"""A reply is charged what genai-prices says that its provider bills."""

import genai_prices
import pytest
from genai_prices.data import providers

from governor import Usage
from governor._pricing.prices import price_of, pricer
from governor._wire.chat import CHAT
from governor._wire.gemini import GEMINI
from governor._wire.messages import MESSAGES
from governor._wire.responses import RESPONSES

IO = {"input_tokens": 20_000, "output_tokens": 2_000}
CHAT_IO = {"prompt_tokens": 20_000, "completion_tokens": 2_000}


def listed(model, provider, context=None, **counts):
    usage = genai_prices.Usage(**counts or IO)
    price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    return pytest.approx(float(price.total_price))


def charged(api, response, url="http://127.0.0.1/v1", **request):
    return price_of(api.reply(response, api.asked(url, request)).usage, [])


@pytest.mark.parametrize(
    ("usage", "output"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 500}, "total_tokens": 22_000}, 2_000),
        ({"completion_tokens_details": {"reasoning_tokens": 500}, "total_tokens": 22_500}, 2_500),
        ({"completion_tokens_details": {"reasoning_tokens": 6_000}}, 8_000),
        ({"total_tokens": 25_000}, 5_000),
    ],
    ids=["within", "beside", "beside with no total", "only in the total"],
)
def test_reasoning_is_output(usage, output):
    expected = listed("grok-4", "x-ai", input_tokens=20_000, output_tokens=output)
    assert charged(CHAT, {"model": "grok-4", "usage": CHAT_IO | usage}) == expected


def test_a_total_that_adds_the_cache_is_no_reasoning():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 900, "total_tokens": 915}
    counted = CHAT.reply({"usage": usage}).usage
    assert (counted.input_tokens, counted.output_tokens) == (910, 5)


@pytest.mark.parametrize(
    ("asked", "served", "tier"),
    [("priority", None, "priority"), ("priority", "default", None), ("auto", "flex", "flex")],
)
@pytest.mark.parametrize(("api", "usage"), [(CHAT, CHAT_IO), (RESPONSES, IO)])
def test_the_tier_that_served_the_request(api, usage, asked, served, tier):
    response = {"model": "gpt-5.5", "usage": usage, "service_tier": served}
    expected = listed("gpt-5.5", "openai", tier and {"service_tier": tier})
    assert charged(api, response, service_tier=asked) == expected
    assert (expected == 0.16) == (tier is None)


@pytest.mark.parametrize(
    ("usage", "context", "counts"),
    [
        ({"speed": "fast"}, {"speed": "fast"}, {}),
        ({"service_tier": "batch"}, {"processing": "batch"}, {}),
        ({"server_tool_use": {"web_search_requests": 3}}, None, {"web_searches": 3}),
        (
            {
                "cache_creation_input_tokens": 900,
                "cache_creation": {"ephemeral_1h_input_tokens": 600},
            },
            None,
            {"input_tokens": 20_900, "cache_write_tokens": 900, "cache_write_1h_tokens": 600},
        ),
    ],
)
def test_anthropics_options_plain_and_streamed(usage, context, counts):
    model = "claude-opus-5"
    expected = listed(model, "anthropic", context, **IO | counts)
    assert expected != listed(model, "anthropic").expected
    stream = MESSAGES.stream({})
    start = {"model": model, "usage": IO | usage | {"output_tokens": 0}}
    stream.add({"type": "message_start", "message": start})
    stream.add({"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 2_000}})
    for response in ({"model": model, "usage": IO | usage}, stream.response()):
        assert charged(MESSAGES, response) == expected


def test_each_iteration_is_priced_by_itself_under_its_own_model():
    long = {"input_tokens": 150_000, "output_tokens": 100}
    iterations = [
        {"type": "compaction", **long},
        {"type": "message", **long},
        {"type": "advisor_message", "model": "claude-opus-5", **IO},
        {"type": "message", **long},
    ]
    usage = {"input_tokens": 300_000, "output_tokens": 200, "iterations": iterations}
    usage["server_tool_use"] = {"web_search_requests": 1}
    response = {"model": "claude-sonnet-4-5", "usage": usage}
    short = listed("claude-sonnet-4-5", "anthropic", **long).expected
    advice = listed("claude-opus-5", "anthropic").expected
    assert charged(MESSAGES, response) == pytest.approx(3 * short + advice + 0.01)
    counted = MESSAGES.reply(response).usage
    assert counted.input_tokens == 470_000
    free_advice = pricer({"claude-opus-5": (0, 0)})
    assert price_of(counted, [free_advice]) == pytest.approx(3 * short + 0.01)


def test_audio_beside_cached_tokens():
    usage = CHAT_IO | {"prompt_tokens_details": {"audio_tokens": 5_000, "cached_tokens": 8_000}}
    counts = {"input_audio_tokens": 5_000, "cache_read_tokens": 8_000, "cache_audio_read_tokens": 0}
    expected = listed("gpt-realtime", "openai", **IO, **counts)
    assert charged(CHAT, {"model": "gpt-realtime", "usage": usage}) == expected


def test_details_that_contradict_the_totals_leave_the_totals_priced():
    usage = CHAT_IO | {"prompt_tokens_details": {"audio_tokens": 90_000}}
    assert charged(CHAT, {"model": "gpt-audio", "usage": usage}) == listed("gpt-audio", "openai")


@pytest.mark.parametrize(
    ("told", "searches"), [(None, 1), ({"web_search": {"num_requests": 4}}, 4)]
)
def test_openais_own_tools(told, searches):
    output = [
        {"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")
    ]
    output.append({"type": "file_search_call"})
    response = {"model": "gpt-5.5", "usage": IO, "output": output, "tool_usage": told}
    expected = listed("gpt-5.5", "openai", **IO, web_searches=searches, storage_searches=1)
    assert charged(RESPONSES, response) == expected


@pytest.mark.parametrize(
    ("url", "model", "provider", "name"),
    [
        ("https://me:key@api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq", None),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", "groq", None),
        ("https://api.cerebras.ai/v1", "gpt-oss-120b", "cerebras", None),
        ("https://acme.openai.azure.com/openai", "gpt-4o", "azure", None),
        ("https://api.groq.com/openai/v1", "gpt-4o", "openai", None),
        ("", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws", None),
        ("", "claude-sonnet-4-5@20250929", "google", None),
        ("", "groq/llama-3.3-70b-versatile", "groq", "llama-3.3-70b-versatile"),
        ("", "models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("", "claude-opus-5-5[1m]", "anthropic", "claude-opus-5-5"),
        ("", "ft:gpt-4o-2024-08-06:acme::abc", "openai", None),
    ],
)
def test_the_provider_that_served_the_model(url, model, provider, name):
    response = {"model": model, "usage": CHAT_IO}
    assert charged(CHAT, response, url, model="alias") == listed(name or model, provider)


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_nothing_that_a_providers_extractor_counts_is_lost(provider):
    block = CHAT_IO | {"reasoning_tokens": 300, "citation_tokens": 200, "num_search_queries": 2}
    block |= {"prompt_tokens_details": {"cached_tokens": 700, "audio_tokens": 50}}
    block |= {"completion_tokens_details": {"reasoning_tokens": 300}}
    ours = CHAT.reply({"usage": block}, Usage(provider=provider.id)).usage
    ours = ours.model_dump() | ours.details
    flavours = {each.api_flavor: each for each in provider.extractors or ()}
    extractor = flavours.get("chat") or (provider.id == "perplexity" and flavours["default"])
    theirs = vars(extractor.extract({"usage": block})[1]) if extractor else IO
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-flash", 1), ("gemini-3.5-flash", 2)])
def test_gemini(model, searches):
    usage = {"promptTokenCount": 20_000, "cachedContentTokenCount": 5_000}
    usage |= {"candidatesTokenCount": 500, "thoughtsTokenCount": 1_500, "totalTokenCount": 22_300}
    usage |= {"toolUsePromptTokenCount": 300, "trafficType": "ON_DEMAND_PRIORITY"}
    grounded = {"groundingMetadata": {"webSearchQueries": ["a", "b", ""]}}
    response = {"modelVersion": model, "usageMetadata": usage, "candidates": [grounded]}
    counts = {"input_tokens": 20_300, "output_tokens": 2_000, "cache_read_tokens": 5_000}
    expected = listed(
        model, "google", {"service_tier": "priority"}, **counts, web_searches=searches
    )
    assert charged(GEMINI, response) == expected


def test_a_usage_can_still_be_a_key():
    assert {Usage(details={"web_searches": 1}): 1}[Usage(details={"web_searches": 1})] == 1


@pytest.mark.parametrize(
    "cost", [{"cost_in_usd_ticks": 2_500_000_000}, {"cost": {"total_cost": 0.25}}, {"cost": 0.25}]
)
def test_a_reported_cost_is_read_in_each_spelling(cost):
    assert CHAT.reply({"usage": CHAT_IO | cost}).cost == 0.25


@pytest.mark.parametrize(
    "chunk",
    [
        {"x_groq": {"usage": CHAT_IO}, "choices": [{"finish_reason": "stop"}]},
        {"choices": [{"finish_reason": "stop", "usage": CHAT_IO}]},
    ],
)
def test_usage_is_found_beside_its_usual_place(chunk):
    (stream := CHAT.stream({})).add(chunk)
    for response in (chunk, stream.response()):
        assert charged(CHAT, response, model="gpt-5") == listed("gpt-5", "openai")
