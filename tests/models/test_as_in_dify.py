"""Settings and defaults that Dify's model plugins give a meaning to."""

import base64
import json
import random
from decimal import Decimal

import pytest

from chatloom.errors import ModelError
from chatloom.models.base import Attachment, Message, Request, ToolCall
from tests.models.calls import HELLO, IMAGE, WEATHER, after, ask
from tests.models.mock import Raw, Refusal, delta, sse
from tests.models.test_anthropic import GREETING, stream
from tests.models.test_caching import marked_blocks
from tests.models.test_gemini import event

COMPATIBLE = "openai_api_compatible:qwen3"
ABSENT = object()


def reply_for(spec):
    return {
        "anthropic": stream(*GREETING),
        "google": Raw(sse(event({"text": "Hi"}, reason="STOP"))),
        "ollama": Raw(b'{"done":true,"message":{"content":"Hi"}}\n'),
    }.get(spec.partition(":")[0], "Hi")


@pytest.mark.parametrize(
    ("spec", "parameters", "expected"),
    [
        ("tongyi:qwen3.6-plus", {}, {"enable_thinking": False}),
        ("tongyi:glm-5", {}, {"enable_thinking": False}),
        ("tongyi:glm-5", {"enable_thinking": True}, {"enable_thinking": True}),
        ("tongyi:qwq-plus", {}, {"enable_thinking": ABSENT}),
        ("anthropic:claude-sonnet-4-6", {}, {"max_tokens": 128_000, "thinking": ABSENT}),
        (
            "anthropic:claude-opus-5",
            {"thinking": False, "effort": "max"},
            {"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}},
        ),
        ("anthropic:claude-sonnet-5-5", {"thinking": False}, {"thinking": {"type": "between_tools"}}),
        ("anthropic:claude-fable-5-1", {"thinking": False}, {"thinking": ABSENT}),
        ("zhipuai:glm-5.3", {"thinking": False}, {"thinking": {"type": "enabled"}}),
        ("zhipuai:glm-5", {"web_search": False}, {"tools": ABSENT, "web_search": ABSENT}),
        (
            "openrouter:a/b",
            {"reasoning_budget": 900, "reasoning_effort": "low", "exclude_reasoning_tokens": True},
            {"reasoning": {"max_tokens": 900, "exclude": True}},
        ),
        ("openrouter:a/b", {"reasoning_effort": "low"}, {"reasoning": {"effort": "low"}}),
        ("openrouter:a/b", {"enable_thinking": False}, {"reasoning": {"enabled": False}}),
        ("ollama:gpt-oss", {"think": True, "think_level": "low"}, {"think": "low"}),
        ("ollama:qwen3", {"think": False, "think_level": "low"}, {"think": False}),
        ("hunyuan:hy4", {"enable_thinking": False}, {"thinking": {"type": "disabled"}}),
        ("minimax:MiniMax-M3", {"temperature": 0}, {"temperature": 0.01}),
        ("langgenius/x/x:grok-4.7", {"presence_penalty": 1}, {"stop": ABSENT}),
        (
            "xinference:qwen3",
            {"enable_thinking": False},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
    ],
)
async def test_what_is_sent(model, provider, spec, parameters, expected):
    provider.replies = [reply_for(spec)]
    await ask(model(spec), parameters=parameters, stop=["END"])
    assert {name: provider.requests[0].json.get(name, ABSENT) for name in expected} == expected


async def test_a_default_that_is_refused_is_dropped_but_a_nodes_own_setting_is_not(model, provider):
    refusal = Refusal(400, "The value of the enable_thinking parameter is restricted to True.")
    provider.replies = [lambda request: refusal if "enable_thinking" in request.json else "Hi"]
    assert (await ask(model("tongyi:qwen3.9-max"))).text == "Hi"
    with pytest.raises(ModelError, match="restricted"):
        await ask(model("tongyi:qwen3.9-max"), parameters={"enable_thinking": False})


async def test_zhipu_searches_beside_the_nodes_tools(model, provider):
    await ask(model("zhipuai:glm-5"), parameters={"web_search": True}, tools=[WEATHER])
    assert [tool["type"] for tool in provider.requests[0].json["tools"]] == ["function", "web_search"]


async def test_qwen_mt_gets_its_languages_and_one_message(model, provider):
    provider.replies = [Raw(b'{"choices":[{"message":{"content":"Bonjour"}}]}', "application/json")]
    messages = [Message("system", "Translate."), *HELLO]
    reply = await ask(model("tongyi:qwen-mt-plus"), messages, parameters={"target_lang": "French"})
    assert reply.text == "Bonjour"
    assert provider.requests[0].json["translation_options"] == {
        "source_lang": "auto",
        "target_lang": "French",
    }


async def test_anthropics_caching_settings_mark_what_they_name_and_price_an_hour(model, provider):
    start = {"type": "message_start", "message": {"usage": {"cache_creation_input_tokens": 1000}}}
    provider.replies = [stream(start, *GREETING[1:])]
    names = ("system_message", "images", "tool_definitions")
    parameters = {f"prompt_caching_{name}": True for name in names} | {
        "prompt_caching_ttl": "1h",
        "prompt_caching_message_flow": 3,
    }
    messages = [Message("system", "<cache>Rules</cache> Today"), Message("user", "one two three", [IMAGE])]
    claude = model("anthropic:claude-sonnet-4-6", {"prompt_price": 1000})
    reply = await ask(claude, messages, parameters=parameters, tools=[WEATHER])
    body = provider.requests[0].json
    assert marked_blocks(body) == ["Rules", "image", "one two three"]
    assert body["tools"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert reply.finish.usage.prompt_price == Decimal(2)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<think>\nHm < 3.\n</think>\n\n答案", "答案"),
        ("\n<think></think>{}", "{}"),
        ("<think>cut off", ""),
        ("Models write <think> first.", "Models write <think> first."),
        ("  <th", "  <th"),
    ],
)
async def test_a_compatible_servers_thinking_is_taken_out_however_it_is_split(
    model, provider, written, shown
):
    provider.replies = [written]
    for provider.chunk_size in (1, 3, 100):
        assert (await ask(model(COMPATIBLE))).text == shown


async def test_a_compatible_servers_thinking_is_shown_only_if_the_node_turned_it_on(model, provider):
    provider.replies = [Raw(sse(delta(reasoning_content="Hm."), delta("stop", content="Hi")))]
    settings = ({}, {"enable_thinking": False}, {"enable_thinking": True})
    assert [(await ask(model(COMPATIBLE), parameters=each)).reasoning for each in settings] == ["", "", "Hm."]


async def test_deepseek_always_gets_reasoning_back_with_a_call(model, provider):
    provider.replies = [ToolCall("1", "weather", "{}"), "Sunny."]
    deepseek = model("deepseek:deepseek-flash")
    await ask(deepseek, after(await ask(deepseek, tools=[WEATHER])), tools=[WEATHER])
    assert provider.requests[1].json["messages"][1]["reasoning_content"] == ""


async def test_gemini_gets_back_only_the_ids_that_it_gave(model, provider):
    calls = [{"functionCall": {"name": "weather", "id": "a1"}}, {"functionCall": {"name": "weather"}}]
    provider.replies = [Raw(sse(event(*calls, reason="STOP")))]
    gemini = model("google:gemini-3.8-flash")
    await ask(gemini, after(await ask(gemini, tools=[WEATHER])), tools=[WEATHER])
    _, asked, answered = (content["parts"] for content in provider.requests[1].json["contents"])
    assert [part["functionCall"].get("id") for part in asked] == ["a1", None]
    assert [part["functionResponse"].get("id") for part in answered] == ["a1", None]


async def test_a_generated_picture_is_a_file(model, provider):
    data = base64.b64encode(b"png").decode()
    drawn = {"inlineData": {"mimeType": "image/png", "data": data}}
    provider.replies = [
        Raw(sse(event(drawn | {"thought": True}, drawn, reason="STOP"))),
        Raw(sse(delta("stop", images=[{"image_url": {"url": f"data:image/png;base64,{data}"}}]))),
    ]
    for spec in ("google:gemini-3.1-flash-image", "openrouter:google/gemini-3.1-flash-image"):
        *chunks, _ = [chunk async for chunk in model(spec).stream(Request(HELLO))]
        assert chunks == [Attachment("image", "image/png", "generated.png", b"png")]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("deepseek:deepseek-flash", {"max_tokens": 150, "thinking": {"type": "disabled"}}),
        ("anthropic:claude-opus-5", {"max_tokens": 150, "thinking": {"type": "disabled"}}),
        ("anthropic:claude-opus-5-5", {"max_tokens": 4246, "thinking": ABSENT}),
        ("siliconflow:any/unlisted", {"max_tokens": 4246, "enable_thinking": ABSENT}),
        ("openai:gpt-4o", {"max_tokens": 150}),
    ],
)
async def test_thinking_cannot_use_up_a_brief_reply(model, provider, spec, expected):
    provider.replies = [reply_for(spec)]
    await ask(model(spec), parameters={"max_tokens": 150}, brief=True)
    assert {name: provider.requests[0].json.get(name, ABSENT) for name in expected} == expected


@pytest.mark.parametrize(
    ("spec", "parameters", "unsent"),
    [
        (
            "openai:gpt-4o",
            {"temperature": 0.7, "top_k": 5, "web_search": True, "grounding": False},
            ["top_k", "web_search"],
        ),
        ("openai:gpt-5", {"temperature": 0.7, "response_format": "json_object"}, ["temperature"]),
        (
            "anthropic:claude-opus-5",
            {"max_tokens": 128_000, "effort": "high", "prompt_caching_images": True},
            [],
        ),
        ("zhipuai:glm-5", {"web_search": True, "temperature": 1.5}, []),
    ],
)
def test_settings_that_change_nothing_are_named(model, spec, parameters, unsent):
    assert model(spec).unsent(parameters) == unsent


@pytest.mark.parametrize(
    ("spec", "refusal", "expected"),
    [
        (
            "deepseek:deepseek-chat",
            Refusal(400, "Bad request"),
            'since 2026-07-24.*"deepseek-chat"] use = "deepseek:deepseek-v4-flash"',
        ),
        (
            "anthropic:claude-3-5-sonnet-20241022",
            Refusal(404, "model"),
            'since 2025-10-28.*use = "anthropic:claude-sonnet-5-5"',
        ),
        ("volcengine_maas:Doubao-Pro-32k", Refusal(404, "No"), 'label.*"Doubao-Pro-32k"] use = '),
        ("siliconflow:a/b", Refusal(400, "Model does not exist."), '"a/b"] use = "siliconflow:NAME"'),
        ("openai:gpt-6-luna", Refusal(400, "Too long"), "Too long.$"),
    ],
)
async def test_a_refused_name_comes_with_the_line_that_replaces_it(model, provider, spec, refusal, expected):
    provider.replies = [refusal]
    with pytest.raises(ModelError, match=expected):
        await ask(model(spec))


async def test_the_successor_that_is_named_is_not_itself_retired(model, provider, monkeypatch):
    monkeypatch.setattr("chatloom.models.retirement.today", lambda: "2026-12-01")
    provider.replies = [Refusal(400, "Bad request")]
    with pytest.raises(ModelError, match='use = "deepseek:deepseek-flash"'):
        await ask(model("deepseek:deepseek-chat"))


def at_mock(models, provider, name):
    return models({name: {"base_url": provider.url, "api_key": "any-key", "retries": 0}})


def answer(body):
    return Raw(json.dumps(body).encode(), "application/json")


async def test_a_text_too_long_for_the_embedder_is_embedded_in_pieces(models, provider):
    def refuse_long(request):
        is_long = any(len(text) > 512 for text in request.json["input"])
        return Refusal(413, "input must have less than 512 tokens") if is_long else "vectors"

    provider.replies = [refuse_long]
    chinese = "".join(random.Random(1).choices("水壶退货运费保修", k=1000))
    embedder = at_mock(models, provider, "siliconflow").embedder("siliconflow:BAAI/bge-large-zh-v1.5")
    long, short = await embedder.embed([chinese, "kettle"])
    assert "".join(provider.requests[-1].json["input"]) == chinese + "kettle"
    assert sum(value * value for value in long) == pytest.approx(1)
    provider.requests.clear()
    assert await embedder.embed([chinese, "kettle"]) == [long, short]
    assert len(provider.requests) == 1


async def test_a_refusal_that_no_length_mends_is_an_error(models, provider):
    provider.replies = [Refusal(400, "Invalid token")]
    with pytest.raises(ModelError, match="Invalid token"):
        await at_mock(models, provider, "jina").embedder("jina:any").embed(["word " * 500])


@pytest.mark.parametrize(
    ("spec", "path", "reply", "sent"),
    [
        (
            "google:gemini-embedding-001",
            "/v1beta/models/gemini-embedding-001:batchEmbedContents",
            {"embeddings": [{"values": [3, 4]}]},
            '"taskType": "RETRIEVAL_QUERY"',
        ),
        (
            "vertex_ai:gemini-embedding-001",
            "/publishers/google/models/gemini-embedding-001:predict",
            {"predictions": [{"embeddings": {"values": [3, 4]}}]},
            '"content": "水壶"',
        ),
        (
            "bedrock:amazon.titan-embed-text-v2:0",
            "/model/amazon.titan-embed-text-v2%3A0/invoke",
            {"embedding": [3, 4]},
            '"inputText": "水壶"',
        ),
        (
            "bedrock:cohere.embed-multilingual-v3",
            "/model/cohere.embed-multilingual-v3/invoke",
            {"embeddings": {"float": [[3, 4]]}},
            '"input_type": "search_query"',
        ),
    ],
)
async def test_embeddings_on_other_protocols(models, provider, spec, path, reply, sent):
    provider.replies = [answer(reply)]
    embedder = at_mock(models, provider, spec.partition(":")[0]).embedder(spec)
    assert await embedder.embed(["水壶"], query=True) == [[0.6, 0.8]]
    assert provider.requests[0].path == path
    assert sent in provider.requests[0].body.decode()


async def test_tongyi_reranks_on_its_own_route(models, provider):
    results = [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": 0.1}]
    provider.replies = [answer({"output": {"results": results}})]
    tongyi = models({"tongyi": {"base_url": f"{provider.origin}/compatible-mode/v1", "api_key": "any-key"}})
    assert await tongyi.reranker("tongyi:gte-rerank-v2").rerank("q", ["a", "b"]) == [0.1, 0.9]
    assert provider.requests[0].path == "/api/v1/services/rerank/text-rerank/text-rerank"
    assert provider.requests[0].json["input"] == {"query": "q", "documents": ["a", "b"]}
