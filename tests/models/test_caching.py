"""Prompt caches: what each provider charges, reports and must be told."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from chatloom.models.base import Message, ModelInfo, ToolCall, Usage
from chatloom.testing import ScriptedModel
from tests.models.calls import IMAGE, WEATHER, ask
from tests.models.mock import Raw, delta, sse
from tests.models.test_anthropic import GREETING, stream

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


ALL_MARKED = [
    replace(message, cache_mark=True)
    for message in (
        Message("system", "Be brief."),
        Message("user", "First"),
        Message("assistant", "Yes."),
        Message("user", "Second", [IMAGE]),
        Message("assistant", "", tool_calls=[ToolCall("1", "weather", "{}")]),
        Message("tool", "Sunny", tool_call_id="1"),
    )
]


def marked_blocks(body):
    contents = [body.get("system"), *(message["content"] for message in body["messages"])]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return [block.get("text", block["type"]) for block in blocks if "cache_control" in block]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("anthropic:claude-sonnet-4-6", (0.9, 0.25, 1024, 300)),
        ("anthropic:claude-not-yet-listed", (0.9, 0.25, 4096, 300)),
        ("openrouter:anthropic/claude-haiku-4.5", (0.9, 0.25, 4096, 300)),
        ("openai:gpt-4o-mini", (0.5, 0, 1024, 300)),
        ("openai:gpt-5.6", (0.9, 0.25, 1024, 1800)),
        ("deepseek:deepseek-flash", (0.98, 0, 64, 3600)),
        ("tongyi:qwen-plus", (0.9, 0.25, 1024, 300)),
        ("tongyi:qwen-max", (0.8, 0, 1024, 300)),
        ("tongyi:qwen-max-latest", (0, 0, 0, None)),
        ("openai:gpt-4-turbo", (0, 0, 0, None)),
        ("office:gpt-4o", (0, 0, 0, None)),
    ],
)
def test_the_catalogue_knows_each_cache_and_claims_no_other(model, spec, expected):
    assert terms(model(spec).info) == expected


async def test_claude_gets_the_first_mark_and_the_latest_three(model, provider):
    provider.replies = [stream(*GREETING)]
    await ask(model("anthropic:claude-sonnet-4-6"), ALL_MARKED, tools=[WEATHER])
    assert marked_blocks(provider.requests[0].json) == ["Be brief.", "Second", "tool_use", "tool_result"]
    await ask(model("anthropic:claude-sonnet-4-6"), ALL_MARKED)
    assert marked_blocks(provider.requests[1].json)[-1] == "The tool gave: Sunny"


@pytest.mark.parametrize("spec", ["openrouter:anthropic/claude-sonnet-4.6", "tongyi:qwen-plus"])
async def test_marks_go_on_text_parts_on_openais_protocol(model, provider, spec):
    await ask(model(spec), ALL_MARKED, tools=[WEATHER])
    assert marked_blocks(provider.requests[0].json) == ["Be brief.", "Yes.", "Second", "Sunny"]


@pytest.mark.parametrize(
    "spec", ["deepseek:deepseek-flash", "openai:gpt-4o", "tongyi:qwen-max", "office:any"]
)
async def test_a_cache_that_needs_no_marks_gets_the_same_request(model, provider, spec):
    await ask(model(spec), ALL_MARKED, tools=[WEATHER])
    await ask(model(spec), [replace(each, cache_mark=False) for each in ALL_MARKED], tools=[WEATHER])
    assert provider.requests[0].body == provider.requests[1].body


async def test_an_unmarked_hit_on_tongyi_has_the_automatic_caches_price(model, provider):
    usage = TOTALS | {"prompt_tokens_details": {"cached_tokens": 1000}}
    provider.replies = [Raw(sse(delta("stop", content="Hi"), {"choices": [], "usage": usage}, "[DONE]"))]
    qwen = model("tongyi:qwen-plus", {"prompt_price": 1000})
    replies = [await ask(qwen, [Message("user", "Hi", cache_mark=mark)]) for mark in (True, False)]
    assert [reply.finish.usage.prompt_price for reply in replies] == [Decimal("0.1"), Decimal("0.2")]
