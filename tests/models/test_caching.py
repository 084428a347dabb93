"""Prompt caches: what each provider charges, reports and must be told."""

import json
from decimal import Decimal

import pytest

from chatloom.models.base import Message, ModelInfo, Usage
from chatloom.testing import ScriptedModel
from tests.models.calls import ask
from tests.models.mock import Raw, delta, sse

PRICED = ModelInfo("p", "m", prompt_price=Decimal(10), cache_discount=0.9, cache_surcharge=0.25)
TOTALS = {"prompt_tokens": 1000, "completion_tokens": 5}


def terms(info):
    return info.cache_discount, info.cache_surcharge, info.cache_minimum, info.cache_lifetime


def counts(reply):
    usage = reply.finish.usage
    return usage.prompt_tokens, usage.cached_tokens, usage.cache_write_tokens


def test_cached_and_written_tokens_are_priced_summed_and_stored():
    usage = PRICED.usage(1_000_000, 0, cached_tokens=700_000, cache_write_tokens=200_000)
    assert usage.prompt_price == Decimal("0.7") + Decimal("2.5") + 1
    twice = usage + usage
    assert (twice.cached_tokens, twice.cache_write_tokens) == (1_400_000, 400_000)
    assert Usage.from_json(twice.to_json()) == twice
    assert twice.to_json()["prompt_unit_price"] == "4.2"


def test_usage_stored_without_cache_counts_opens():
    stored = {name: value for name, value in Usage(3, 4).to_json().items() if "cache" not in name}
    assert Usage.from_json(stored) == Usage(3, 4)


def test_a_count_past_the_prompt_cannot_make_a_price_negative():
    assert PRICED.usage(100, 0, cached_tokens=500, cache_write_tokens=9).prompt_price == Decimal("0.0001")


def test_a_discount_in_the_config_means_a_warm_cache_unless_told_more(model):
    spec = "anthropic:claude-sonnet-4-6"
    assert terms(model(spec, {"cache_discount": 0.5}).info) == (0.5, 0, 0, None)
    assert terms(model(spec, {"cache_discount": 0.5, "cache_minimum": 9}).info) == (0.5, 0, 9, None)


@pytest.mark.parametrize(
    ("usage", "written"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 900}}, 0),
        ({"prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100, "prompt_tokens_details": None}, 0),
        ({"cached_tokens": 900, "prompt_tokens_details": {"cached_tokens": None}}, 0),
        ({"prompt_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 60}}, 60),
        ({"prompt_tokens_details": {"cached_tokens": 900, "cache_creation_input_tokens": 60}}, 60),
    ],
    ids=["openai", "deepseek", "moonshot", "openrouter", "tongyi"],
)
async def test_cache_counts_are_read_on_openais_protocol_streamed_or_not(model, provider, usage, written):
    whole = {"choices": [{"message": {"content": "Hi"}}], "usage": TOTALS | usage}
    provider.replies = [
        Raw(sse(delta("stop", content="Hi"), {"choices": [], "usage": TOTALS | usage}, "[DONE]")),
        Raw(json.dumps(whole).encode(), "application/json"),
    ]
    assert [counts(await ask(model())) for _ in range(2)] == [(1000, 900, written)] * 2


async def test_anthropic_counts_the_three_parts_of_a_prompt_apart(model, provider):
    usage = {"input_tokens": 40, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 60}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}
    provider.replies = [Raw(sse({"type": "message_start", "message": {"usage": usage}}, end))]
    assert counts(await ask(model("anthropic:claude-sonnet-4-6"))) == (1000, 900, 60)


async def test_gemini_counts_cached_tokens_within_the_prompt(model, provider):
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 5}
    provider.replies = [Raw(sse({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}))]
    assert counts(await ask(model("google:gemini-2.5-flash"))) == (1000, 900, 0)


async def test_a_scripted_model_with_a_discount_caches_the_start_that_it_has_seen():
    model = ScriptedModel("Yes.", info=PRICED)
    first = [Message("system", "s" * 400), Message("user", "u" * 40, cache_mark=True)]
    longer = [first[0], Message("user", "u" * 40), Message("user", "v" * 40)]
    changed = [Message("system", "t" * 400), first[1]]
    replies = [await ask(model, messages) for messages in (first, longer, changed)]
    assert list(map(counts, replies)) == [(110, 0, 110), (120, 110, 10), (110, 0, 110)]
