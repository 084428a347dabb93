import json

import pytest

from chatloom.errors import ModelError
from chatloom.models.base import Message
from tests.models.calls import IMAGE, KEY, PDF, SCHEMA, WEATHER, after, ask
from tests.models.mock import Raw, sse

NEWEST = "openai:gpt-6-luna"
USAGE = {
    "input_tokens": 100,
    "output_tokens": 7,
    "input_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 9},
}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": '{"city":"Oslo"}'}


def stream(*events, end="completed", **response):
    ending = {"type": f"response.{end}", "response": {"usage": USAGE, "error": None, **response}}
    return Raw(sse({"type": "response.created", "response": {}}, *events, ending), piece=40)


def text(delta):
    return {"type": "response.output_text.delta", "delta": delta}


def item(value):
    return {"type": "response.output_item.done", "item": value}


async def test_reasoning_is_kept_across_tool_rounds(model, provider):
    provider.replies = [stream(item(THOUGHT | {"status": None}), item(CALL)), stream(text("晴"), text("天"))]
    gpt, options = model(NEWEST, wire="responses"), {"tools": [WEATHER], "parameters": {"temperature": 0.7}}
    first = await ask(gpt, **options)
    second = await ask(gpt, after(first), **options)
    assert (first.finish.reason, second.text, second.tokens) == ("tool_calls", "晴天", (100, 7))
    assert (second.finish.usage.cached_tokens, second.finish.usage.cache_write_tokens) == (80, 9)
    sent = provider.requests[1]
    assert (sent.path, sent.json["include"]) == ("/v1/responses", ["reasoning.encrypted_content"])
    assert sent.json["input"][1:] == [
        THOUGHT,
        CALL,
        {"type": "function_call_output", "call_id": "call_1", "output": "Sunny"},
    ]


async def test_files_a_schema_settings_and_cache_marks_take_its_shape(model, provider):
    provider.replies = [
        stream(text("{"), end="incomplete", incomplete_details={"reason": "max_output_tokens"})
    ]
    messages = [Message("system", "Be brief.", cache_mark=True), Message("user", "Look", [IMAGE, PDF])]
    parameters = {"max_tokens": 1, "reasoning_effort": "low", "verbosity": "low"}
    reply = await ask(
        model(NEWEST, wire="responses"), messages, parameters=parameters, json_schema=SCHEMA, stop=["x"]
    )
    body = provider.requests[0].json
    assert (reply.finish.reason, body["reasoning"], body["text"]["format"]["schema"]) == (
        "length",
        {"effort": "low"},
        SCHEMA,
    )
    assert body["input"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert [part["type"] for part in body["input"][1]["content"]] == [
        "input_image",
        "input_file",
        "input_text",
    ]


async def test_a_pro_model_that_cannot_stream_answers_whole(model, provider):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    whole = {"object": "response", "error": None, "output": [THOUGHT, said], "usage": USAGE}
    provider.replies = [Raw(json.dumps(whole, indent=1).encode(), "application/json")]
    assert (await ask(model("openai:gpt-5-pro", wire="responses"))).text == "Hi"
    assert provider.requests[0].json["stream"] is False


async def test_a_failed_or_broken_reply_is_an_error(model, provider):
    provider.replies = [
        stream(end="failed", error={"code": "invalid_prompt", "message": "No."}),
        Raw(sse(text("Hal"))),
    ]
    for message in ("reported an error: No", "broke off"):
        with pytest.raises(ModelError, match=message):
            await ask(model(NEWEST, wire="responses"))


async def test_azure_uses_it_for_the_models_that_need_it(model, provider):
    provider.replies = [stream(text("Hi")), "Hi"]
    for name in ("gpt-5.6", "gpt-4o"):
        await ask(model(f"azure_openai:{name}", base_url=provider.origin))
    assert [each.path for each in provider.requests] == [
        "/openai/v1/responses",
        "/openai/v1/chat/completions",
    ]


async def test_openais_own_address_uses_it_and_another_only_when_told(models, model, provider, monkeypatch):
    with pytest.raises(ModelError, match=r'wire = "responses" under \[providers.openai\]'):
        await ask(model(NEWEST), tools=[WEATHER])
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setattr("chatloom.models.endpoint.Endpoint.default_url", lambda _: provider.url)
    provider.replies = [stream(text("Hi"))]
    assert (await ask(models({"openai": {"api_key": KEY}}).from_spec(NEWEST), tools=[WEATHER])).text == "Hi"
