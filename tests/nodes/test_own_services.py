"""Nodes that rely on services of Dify's own: file links, speech and network rules."""

import pytest

from chatloom import Runtime
from chatloom.runtime.check import check
from chatloom.services import Overrides, SharedServices
from tests import apps
from tests.agents.parts import constant, tool_node
from tests.models.mock import AUDIO, TRANSCRIPT, MockProvider

SWALLOWING = """
import socket

def main():
    try:
        socket.create_connection(("shop.test", 443))
    except OSError:
        return %s
"""


async def run(app, **options):
    async with Runtime(database=None) as runtime:
        return await runtime.run(app, **options)


@pytest.mark.parametrize(
    ("name", "data", "body"),
    [
        ("notes.md", "# 水壶".encode(), "# 水壶"),
        (
            "prices.csv",
            "名称,价格\n不锈钢水壶,二百八十元".encode("gb18030"),
            "名称,价格\n不锈钢水壶,二百八十元",
        ),
        ("order.json", b'{"n": 1}', '{"n": 1}'),
        ("server.unknown", b"started", "started"),
        ("manual.pdf", b"%PDF-1.7", ""),
    ],
)
async def test_an_http_node_reads_an_uploads_link_with_no_network(tmp_path, name, data, body):
    (tmp_path / name).write_bytes(data)
    nodes = {"get": apps.http("{{#start.f.url#}}"), "end": apps.end(body="get.body", files="get.files")}
    app = apps.load(tmp_path, nodes, mode="workflow", inputs=[apps.field("f", "file")])
    outputs = (await run(app, inputs={"f": tmp_path / name})).outputs
    assert (outputs["body"], len(outputs["files"])) == (body, 0 if body else 1)


async def test_the_audio_tools_use_the_model_and_voice_of_their_nodes(tmp_path):
    model, audio = "langgenius/openai/openai#tts-1", {"provider_id": "audio"}
    nodes = {
        "say": tool_node("tts", {"model": model, f"voice#{model}": "nova"}, text=constant("Hi")) | audio,
        "hear": tool_node(
            "asr", {"model": "openai#whisper-1"}, audio_file={"type": "variable", "value": ["say", "files"]}
        )
        | audio,
        "end": apps.end(text="hear.text"),
    }
    async with MockProvider() as provider:
        config = {"providers": {"openai": {"base_url": provider.url, "api_key": "any"}}}
        result = await run(apps.load(tmp_path, nodes, mode="workflow", config=config))
    assert result.outputs == {"text": TRANSCRIPT}
    assert (provider.requests[0].json["voice"], AUDIO in provider.requests[1].body) == ("nova", True)


@pytest.mark.parametrize(
    ("provider_id", "plugin"),
    [("jina", "jina_tool"), ("langgenius/jina/jina", "jina_tool"), ("aws", "aws_tools")],
)
def test_an_old_id_names_the_plugin_that_it_became(tmp_path, provider_id, plugin):
    nodes = {"tool": tool_node("any") | {"provider_id": provider_id}, "answer": apps.answer("Hi")}
    report = check(apps.write(tmp_path, apps.export(nodes)), None, SharedServices(None, Overrides()))
    assert f"plugin langgenius/{plugin} " in report.problems[0].message


@pytest.mark.parametrize(
    ("returned", "status"), [('{"text": ""}', "succeeded"), ('{"error": "?"}', "failed")]
)
async def test_a_refusal_of_the_network_is_told_though_the_code_caught_it(tmp_path, returned, status):
    nodes = {"code": apps.code(SWALLOWING % returned, {"text": "string"}), "end": apps.end(text="code.text")}
    result = await run(apps.load(tmp_path, nodes, mode="workflow"))
    assert result.status == status
    assert "may not connect to shop.test:443" in (result.error or result.warnings[0])
