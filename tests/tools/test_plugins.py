"""A plugin of our own on Dify's SDK, installed and run for real."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chatloom import Runtime
from chatloom.errors import ModelError, NodeError, SetupError
from chatloom.testing import ScriptedModel
from chatloom.tools import ToolFile, ToolRef
from chatloom.tools.plugins import add_plugin, list_plugins, remove_plugin
from chatloom.values import File
from tests import apps
from tests.agents.parts import constant, tool_node

pytestmark = pytest.mark.skipif(
    not os.environ.get("CHATLOOM_TEST_PLUGINS"),
    reason="installs packages: needs uv, Python 3.12 or newer and CHATLOOM_TEST_PLUGINS=1",
)

PLUGIN = Path(__file__).with_name("plugin")
SAMPLE = "chatloom/sampler/sampler/sample"
CONFIG = 'tools.sampler.credentials.api_key = "k3y-of-sampler"\n'
HOST = """
import asyncio
from chatloom.tools import PluginHost, ToolContext, ToolSettings

async def main():
    host = PluginHost()
    action = host.action("sampler", "sample", ToolSettings(credentials={"api_key": "k"}), "")
    result = await action.run({"do": "whoami"}, ToolContext("", None, None, None))
    print(result.json[0]["pid"], flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def home_with_plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    archive = Path(shutil.make_archive(folder / "sampler", "zip", PLUGIN)).rename(folder / "sampler.difypkg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHATLOOM_HOME", str(folder))
        add_plugin(archive)
    return folder


@pytest.fixture
def installed(home, home_with_plugin, monkeypatch):
    monkeypatch.setenv("CHATLOOM_HOME", str(home_with_plugin))


@pytest.fixture
def model():
    return ScriptedModel(["Hello.", '```json\n{"n": 2}\n```', "Short.", "Short.", ModelError("no quota")])


def wait_until_gone(pid):
    for _ in range(1200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if not state.strip() or "Z" in state:
            return
        time.sleep(0.05)
    pytest.fail(f"process {pid} is still running")


async def test_steps_and_spec(installed, make_tools):
    for provider in ("sampler", "chatloom/sampler/sampler", "91ab-1bb2/sampler/sampler"):
        ref = ToolRef("builtin", provider, "sample")
        assert '[tools."sampler"] credentials = { api_key = "${API_KEY}" }' in make_tools().setup_step(ref)
        assert make_tools(CONFIG).setup_step(ref) is None
    assert "it has: sample" in make_tools(CONFIG).setup_step(ToolRef("builtin", "sampler", "absent"))
    assert list((await make_tools(CONFIG).resolve(ref)).spec.parameters["properties"]) == ["do"]


async def test_results_and_files(installed, make_tools, call):
    tools = make_tools(CONFIG)
    result = await call(tools, SAMPLE, do="everything", count="3")
    assert result.text == "茶 Link: https://example.invalid\n"
    assert (result.json, result.variables) == ([{"count": 3, "loud": False}], {"story": "once upon"})
    assert result.files == [
        ToolFile("a.pdf", "application/pdf", bytes(range(256)) * 400),
        ToolFile("cat.jpg", "image/jpeg", url="https://example.invalid/cat.jpg?size=1"),
    ]
    copied = await call(tools, SAMPLE, do="copy", paper=[File("报告.txt", "document", "text/plain")])
    (copy,) = copied.files
    assert copy == ToolFile("copy of 报告.txt", "text/plain", "BYTES OF 报告.TXT".encode(), copy.url)


async def test_a_picture_in_a_plugins_text_outlives_the_call(installed, tmp_path):
    node = tool_node("sample", do=constant("illustrate")) | {"provider_id": "chatloom/sampler/sampler"}
    config = {"tools": {"sampler": {"credentials": {"api_key": "k3y-of-sampler"}}}}
    app = apps.load(tmp_path, {"tool": node, "answer": apps.answer("{{#tool.text#}}")}, config=config)
    async with Runtime(database=None) as runtime:
        result = await runtime.run(app, "Hi")
    outputs = result.nodes[1].outputs
    (picture,) = outputs["files"]
    assert (result.answer, outputs["json"]) == (f"![]({picture.url})", [{"pictures": [picture.url]}])


async def test_calls_back_to_the_host(installed, make_tools, call, model):
    tools = make_tools(CONFIG)
    result = await call(tools, SAMPLE, do="ask")
    assert (result.text, result.json, result.variables) == (
        "Hello.",
        [{"n": 2}],
        {"summary": "Short.\nShort."},
    )
    assert model.requests[0].messages[0].text == "Hello?"
    assert result.usage.total_tokens > 60_000
    assert [(await call(tools, SAMPLE, do="store")).text for _ in range(2)] == ["xx", "xxxx"]
    for arguments, cause in (
        ({"do": "ask"}, "no quota"),
        ({"do": "store", "count": 2000}, "limited to 1,024 bytes"),
        ({"do": "other_tool"}, "does not serve"),
    ):
        with pytest.raises(NodeError, match=cause):
            await call(tools, SAMPLE, **arguments)


async def test_it_sees_only_its_own_credentials(installed, make_tools, call, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the host's")
    tools = make_tools(f'{CONFIG}tools."*".credentials.other = "someone else"')
    [seen] = (await call(tools, SAMPLE, do="whoami")).json
    assert "OPENAI_API_KEY" not in seen.pop("environment")
    assert seen | {"pid": 0} == {"pid": 0, "user": "ada", "api_key": "[secret]", "region": "north"}
    with pytest.raises(NodeError, match=r"ValueError: bad key \[secret\]"):
        await call(tools, SAMPLE, do="fail")


async def test_it_is_told_the_app_and_the_conversation(installed, tmp_path):
    nodes = {
        "tool": tool_node("sample", do=constant("whereami")) | {"provider_id": "sampler"},
        "answer": apps.answer("{{#tool.text#}} {{#sys.app_id#}}"),
    }
    app = apps.load(tmp_path, nodes, config={"tools": {"sampler": {"credentials": {"api_key": "k3y"}}}})
    async with Runtime(database=None) as runtime:
        result = await runtime.run(app, "Hello")
    told_app, told_conversation, app_id = result.answer.split()
    assert (told_app, told_conversation) == (app_id, result.conversation_id)


async def test_it_stays_warm_and_is_replaced_after_a_crash_or_a_hang(installed, make_tools, call):
    tools = make_tools(
        CONFIG + 'tools.hasty = { plugin = "sampler", timeout = 0.2, credentials.api_key = "k" }'
    )

    async def pid():
        return (await call(tools, SAMPLE, do="whoami")).json[0]["pid"]

    [first] = set(await asyncio.gather(*(pid() for _ in range(20))))
    with pytest.raises(NodeError, match="bad key"):
        await call(tools, SAMPLE, do="fail")
    assert await pid() == first
    with pytest.raises(NodeError, match="chatloom/sampler stopped"):
        await call(tools, SAMPLE, do="crash")
    second = await pid()
    with pytest.raises(NodeError, match="took over"):
        await call(tools, "hasty/sample", do="hang")
    await asyncio.to_thread(wait_until_gone, second)
    assert await pid() not in (first, second)


def test_it_ends_when_the_host_is_killed(installed):
    with subprocess.Popen([sys.executable, "-c", HOST], stdout=subprocess.PIPE) as host:
        try:
            pid = int(host.stdout.readline())
        finally:
            host.kill()
    wait_until_gone(pid)


async def test_add_replace_and_remove(make_tools, call, tmp_path, home):
    folder = shutil.copytree(PLUGIN, tmp_path / "plugin")
    (folder / "requirements.txt").unlink()
    (folder / "pyproject.toml").write_text('[project]\nname = "sampler"\nversion = "1"\ndependencies = []\n')
    add_plugin(folder)
    plugin = add_plugin(folder)
    assert (plugin.id, plugin.version, plugin.tools) == ("chatloom/sampler", "0.0.1", ["sample"])
    with pytest.raises(NodeError, match="No module named 'dify_plugin'"):
        await call(make_tools(CONFIG), SAMPLE, do="whoami")
    (folder / "requirements.txt").write_text("not a requirement")
    with pytest.raises(SetupError, match="could not be installed"):
        add_plugin(folder)
    assert list_plugins() == [plugin]
    assert len(list(plugin.folder.glob("build-*"))) == 1
    remove_plugin("sampler")
    assert not list(home.glob("plugins/*"))
