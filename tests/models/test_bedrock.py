import json
import struct
import zlib
from itertools import pairwise

import pytest

from chatloom.errors import ModelError, SetupError
from chatloom.models.base import Message, ToolCall
from tests.models.calls import FILM, IMAGE, KEY, PDF, WEATHER, Reply, after, ask
from tests.models.mock import Raw
from tests.models.test_caching import ALL_MARKED, counts

pytest.importorskip("botocore", reason="needs the `bedrock` extra")

CLAUDE = "bedrock:us.anthropic.claude-3-7-sonnet-20250219-v1:0"
NOVA = "bedrock:amazon.nova-pro-v1:0"


def frame(kind, **body):
    name = b":exception-type" if kind.endswith("Exception") else b":event-type"
    header = bytes([len(name)]) + name + struct.pack(">BH", 7, len(kind)) + kind.encode()
    payload = json.dumps(body).encode()
    data = struct.pack(">II", 16 + len(header) + len(payload), len(header))
    data += struct.pack(">I", zlib.crc32(data)) + header + payload
    return data + struct.pack(">I", zlib.crc32(data))


def change(index, **delta):
    return frame("contentBlockDelta", contentBlockIndex=index, delta=delta)


def stream(*frames, reason="end_turn"):
    end = frame("messageStop", stopReason=reason) + frame(
        "metadata", usage={"inputTokens": 11, "outputTokens": 7}
    )
    return Raw(frame("messageStart", role="assistant") + b"".join(frames) + end, piece=33)


def failure(kind):
    return Raw(frame(kind, message="Not now"))


def check_against_amazons_own_description(request):
    from botocore.session import Session
    from botocore.validate import validate_parameters

    operation = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
    validate_parameters(request.json | {"modelId": "any"}, operation.input_shape)


@pytest.mark.parametrize(
    ("spec", "after_blocks"),
    [
        (CLAUDE, ["text", "text", "toolUse", "toolResult"]),
        (NOVA, ["text"] * 4),
        ("bedrock:deepseek.v3.2", []),
    ],
)
async def test_cache_points_go_only_where_the_model_takes_them(model, provider, spec, after_blocks):
    usage = {"inputTokens": 4, "cacheReadInputTokens": 90, "cacheWriteInputTokens": 6, "outputTokens": 7}
    provider.replies = [Raw(stream(change(0, text="Hi")).body + frame("metadata", usage=usage))]
    assert counts(await ask(model(spec), ALL_MARKED, tools=[WEATHER])) == (100, 90, 6)
    check_against_amazons_own_description(provider.requests[0])
    body = provider.requests[0].json
    blocks = body["system"] + [block for message in body["messages"] for block in message["content"]]
    assert [next(iter(one)) for one, then in pairwise(blocks) if "cachePoint" in then] == after_blocks


async def test_a_conversation_takes_bedrocks_shape(model, provider):
    provider.replies = [failure("throttlingException"), stream(change(0, text="你"), change(0, text="好"))]
    messages = [Message("system", "Be brief."), Message("user", "Look", [IMAGE, PDF, PDF, FILM])]
    reply = await ask(model(NOVA), messages, parameters={"max_new_tokens": 99, "top_p": 0.9, "top_k": 0})
    assert (reply.text, reply.tokens, reply.finish.reason) == ("你好", (11, 7), "stop")
    request = provider.requests[1]
    check_against_amazons_own_description(request)
    assert request.path == "/model/amazon.nova-pro-v1%3A0/converse-stream"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert request.json["inferenceConfig"] == {"maxTokens": 99, "topP": 0.9}
    _, first, second, *_ = request.json["messages"][0]["content"]
    assert (first["document"]["name"], second["document"]["name"]) == ("document 2", "document 3")


async def test_signed_reasoning_goes_back_with_the_tool_call(model, provider):
    provider.replies = [
        stream(
            change(0, reasoningContent={"text": "Ask."}),
            change(0, reasoningContent={"signature": "sig"}),
            frame(
                "contentBlockStart",
                contentBlockIndex=1,
                start={"toolUse": {"toolUseId": "t1", "name": "weather"}},
            ),
            change(1, toolUse={"input": '{"city": "Oslo"}'}),
            reason="tool_use",
        )
    ]
    options = {"tools": [WEATHER], "parameters": {"reasoning_type": True, "reasoning_budget": 2048}}
    reply = await ask(model(CLAUDE), **options)
    assert (reply.reasoning, reply.finish.reason) == ("Ask.", "tool_calls")
    await ask(model(CLAUDE), after(reply), **options)
    check_against_amazons_own_description(provider.requests[1])
    body = provider.requests[1].json
    assert body["additionalModelRequestFields"] == {"thinking": {"type": "enabled", "budget_tokens": 2048}}
    assert body["messages"][1]["content"] == [
        {"reasoningContent": {"reasoningText": {"text": "Ask.", "signature": "sig"}}},
        {"toolUse": {"toolUseId": "t1", "name": "weather", "input": {"city": "Oslo"}}},
    ]


async def test_earlier_calls_become_words_when_no_tools_are_offered(model, provider):
    provider.replies = [stream(change(0, text="Sunny."))]
    calls = [ToolCall("a", "weather", '{"city": "Oslo"}'), ToolCall("b", "weather", "{}")]
    await ask(model(CLAUDE), [*after(Reply("Let me see.", calls=calls)), Message("user", "Answer now.")])
    (request,) = provider.requests
    check_against_amazons_own_description(request)
    assert "toolConfig" not in request.json
    assert [[block["text"] for block in each["content"]] for each in request.json["messages"]] == [
        ["Hello"],
        ['Let me see.\nI called weather with {"city": "Oslo"}\nI called weather with {}'],
        ["The tool gave: Sunny", "The tool gave: Sunny", "Answer now."],
    ]


async def test_a_blank_result_and_a_high_temperature_are_brought_within_bounds(model, provider):
    provider.replies = [stream(change(0, text="Unknown."))]
    *asked, _ = after(Reply(calls=[ToolCall("a", "weather", "{}")]))
    messages = [*asked, Message("tool", " ", tool_call_id="a")]
    await ask(model(NOVA), messages, tools=[WEATHER], parameters={"temperature": 1.2})
    body = provider.requests[0].json
    assert body["inferenceConfig"] == {"temperature": 1}
    assert body["messages"][2]["content"][0]["toolResult"]["content"] == [{"text": "(empty)"}]


async def test_the_signature_is_of_the_request_that_arrived(model, provider, monkeypatch):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    provider.replies = [stream(change(0, text="Hi"))]
    await ask(model(NOVA, api_key="", region="eu-west-1"))
    (sent,) = provider.requests
    stamp = sent.headers["X-Amz-Date"]
    arrived = AWSRequest("POST", provider.origin + sent.path, {"X-Amz-Date": stamp}, sent.body)
    arrived.context["timestamp"] = stamp
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", KEY), "bedrock", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)
    assert sent.headers["Authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (failure("validationException"), "Not now"),
        (Raw(change(0, text="So far") + change(0, text="and")[:-3]), "broke off"),
        (Raw(b"<html>Sign in to the gateway</html>"), "damaged"),
    ],
)
async def test_no_failure_passes_for_an_answer(model, provider, reply, message):
    provider.replies = [reply]
    with pytest.raises(ModelError, match=message):
        await ask(model(NOVA, retries=0))


async def test_what_is_missing_is_named(model, monkeypatch):
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SetupError, match="AWS_REGION"):
        await ask(model(NOVA, api_key=""))
    with pytest.raises(ModelError, match=r'Nova Pro V1.*\[models\."amazon nova"\]'):
        await ask(model("bedrock:amazon nova"), parameters={"model_name": "Nova Pro V1"})
