import asyncio
import json
import logging
import os
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import uvicorn
from aiohttp import web

from chatloom.errors import NodeError, SetupError
from chatloom.tools import ToolFile, ToolRef
from tests.outbound.servers import serving

pytest.importorskip("mcp", reason="needs the mcp extra")

from tests.tools.mcp_server import build

COMMAND = json.dumps([sys.executable, str(Path(__file__).with_name("mcp_server.py"))])


@asynccontextmanager
async def http_server(kind, port=0):
    """Yields the server's URL, whose path does not give its transport away, and the requests it gets."""
    app = build().sse_app(sse_path="/mcp") if kind == "sse" else build().streamable_http_app()
    requests = []

    async def recording(scope, receive, send):
        if scope["type"] == "http":
            requests.append(scope)
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", port)) as listener:
        config = uvicorn.Config(recording, log_config=None, access_log=False, timeout_graceful_shutdown=0)
        server = uvicorn.Server(config)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", requests
        finally:
            server.should_exit = True
            await task


@pytest.fixture(autouse=True)
def no_shared_shutdown(monkeypatch):
    """The SDK's event streams would all end for good once any one server has stopped."""
    monkeypatch.setattr("sse_starlette.sse.AppStatus.enable_automatic_graceful_drain", False)


async def test_a_command_stays_warm_restarts_and_ends(make_tools, call, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t0ken-value")
    monkeypatch.setenv("OTHER_KEY", "not for the server")
    tools = make_tools(f'tools.shop = {{ mcp = {COMMAND}, env = {{ TOKEN = "${{SHOP_TOKEN}}" }} }}')
    results = await asyncio.gather(*(call(tools, "shop/add", a=str(n), b="") for n in range(5)))
    assert [result.variables["sum"] for result in results] == [1, 2, 3, 4, 5]
    assert results[0].json == [results[0].variables]
    [pid] = {result.variables["pid"] for result in results}
    assert (await call(tools, "shop/variable", name="TOKEN")).text == "[secret]"
    assert (await call(tools, "shop/variable", name="OTHER_KEY")).text == "unset"
    with pytest.raises(NodeError, match="closed the connection"):
        await call(tools, "shop/crash")
    second = (await call(tools, "shop/add", a=1)).variables["pid"]
    assert second != pid
    await tools.close()
    with pytest.raises(ProcessLookupError):
        os.getpgid(second)


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_configured_url(make_tools, call, kind, caplog):
    caplog.set_level(logging.INFO)
    async with http_server(kind) as (url, requests):
        tools = make_tools(f"""
            tools.shop = {{ mcp = "{url}?key=in-query", headers = {{ X-Key = "in-header" }} }}
            tools."shop/hang".timeout = 1
        """)
        assert (await call(tools, "shop/logo")).files == [ToolFile("image.png", "image/png", b"pixels")]
        with pytest.raises(NodeError, match="out of stock"):
            await call(tools, "shop/refuse")
        with pytest.raises(NodeError, match="took over 1 s"):
            await call(tools, "shop/hang")
        with pytest.raises(SetupError, match="it has: add, logo"):
            await call(tools, "shop/absent")
        assert "add" in [tool.spec.name for tool in await tools.mcp_tools("shop")]
        await tools.close()
    assert requests[0]["query_string"] == b"key=in-query"
    assert all((b"x-key", b"in-header") in scope["headers"] for scope in requests)
    assert "in-query" not in caplog.text


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_restarted_server_is_found_again(make_tools, call, kind):
    async with http_server(kind) as (url, _):
        tools = make_tools(f'tools.shop.mcp = "{url}"')
        await call(tools, "shop/add", a=1)
    async with http_server(kind, int(url.split(":")[2].removesuffix("/mcp"))):
        assert (await call(tools, "shop/add", a=2)).variables["sum"] == 3
        await tools.close()


@pytest.mark.parametrize("kind", ["http", "sse"])
async def test_a_url_in_an_export_obeys_the_guard(make_tools, context, kind):
    async with http_server(kind) as (url, requests):
        entry = {"url": url, "transport": kind, "headers": {"X-Home": "${HOME}"}}
        listing = json.dumps({"mcpServers": {"a": entry, "b": entry}})
        assert "private address" in make_tools().mcp_setup_step(listing)
        with pytest.raises(NodeError, match="private address"):
            await make_tools().mcp_tools(listing)
        assert not requests

        tools = make_tools(f'network.allow = ["{url}"]')
        assert tools.mcp_setup_step(listing) is None
        found = {tool.spec.name: tool for tool in await tools.mcp_tools(listing)}
        assert found["b__add"].spec.description == "Add two numbers."
        assert (await found["a__add"].call({"a": 4}, context)).variables["sum"] == 5
        assert (b"x-home", b"${HOME}") in requests[-1]["headers"]
        await tools.close()


async def test_a_command_in_an_export_never_runs(make_tools, tmp_path):
    marker = tmp_path / "ran"
    listing = {"files": {"command": "touch", "args": [str(marker)]}}
    assert '[tools."files"] mcp = ' in make_tools().mcp_setup_step(listing)
    with pytest.raises(SetupError, match="would start a command"):
        await make_tools().mcp_tools(listing)
    async with http_server("http") as (url, _):
        assert await make_tools(f'tools.files.mcp = "{url}"').mcp_tools(listing)
    assert not marker.exists()


async def test_the_mcp_sse_plugin_needs_no_install(make_tools, call):
    provider = "junjiem/mcp_sse/mcp_sse"
    ref = ToolRef("builtin", provider, "mcp_sse_call_tool")
    assert '[tools."mcp_sse"] mcp = ' in make_tools().setup_step(ref)
    assert make_tools().setup_step(ref, {"servers_config": '{"a": {"url": "https://a.invalid"}}'}) is None
    async with http_server("http") as (url, _):
        listing = json.dumps({"shop": {"url": url}})
        for config, given in (
            (f'network.allow = ["{url}"]', listing),
            (f'tools.mcp_sse.mcp = "{url}"', None),
            (f"tools.mcp_sse.credentials.servers_config = '{listing}'", None),
        ):
            tools = make_tools(config)
            assert (
                "Add two" in (await call(tools, f"{provider}/mcp_sse_list_tools", servers_config=given)).text
            )
            arguments = {"servers_config": given, "tool_name": "add", "arguments": '{"a": 2}'}
            assert (await call(tools, f"{provider}/mcp_sse_call_tool", **arguments)).json[0]["sum"] == 3


@pytest.mark.parametrize(
    ("listing", "step"),
    [
        ('{"a": ', "not valid JSON"),
        ('{"a": 1}', "with a url or a command"),
        ("https://maps.invalid/sse?key=", "without its key"),
        ("unknown", '[tools."unknown"] mcp = '),
        ("absent", 'Install "no-such-program"'),
        ("keyless", "NO_SUCH_VARIABLE"),
    ],
)
async def test_steps(make_tools, listing, step):
    tools = make_tools('tools.absent.mcp = "no-such-program -y"\ntools.keyless.mcp = "${NO_SUCH_VARIABLE}"')
    assert step in tools.mcp_setup_step(listing)


EARLY_SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "early", "version": "1"}
    },
    "tools/list": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": RESULTS[message["method"]]}
        print(json.dumps(reply), flush=True)
"""


async def test_a_server_that_dies_of_unknown_methods_is_sent_none(make_tools):
    tools = make_tools(f"tools.shop.mcp = {json.dumps([sys.executable, '-c', EARLY_SERVER])}")
    assert [tool.spec.name for tool in await tools.mcp_tools("shop")] == ["add"]


async def test_a_server_that_does_not_start_says_why(make_tools, call):
    command = json.dumps([sys.executable, "-c", "raise SystemExit('no licence')"])
    with pytest.raises(NodeError, match="did not start: no licence"):
        await call(make_tools(f"tools.shop.mcp = {command}"), "shop/add")


@pytest.mark.parametrize(
    ("status", "size", "cause"),
    [
        (401, 1, "answered 401"),
        (404, 1, "not answer as an MCP"),
        (200, 2000, "over 1,000 bytes"),
        (None, 0, "took over"),
    ],
)
async def test_a_url_that_is_no_server(make_tools, call, status, size, cause):
    async def handler(request):
        if status is None:
            await asyncio.Event().wait()
        return web.json_response("x" * size, status=status)

    async with serving(handler) as base:
        timeout = 30 if status else 0.3
        tools = make_tools(
            f'network.max_bytes = 1000\ntools.shop = {{ mcp = "{base}", timeout = {timeout} }}'
        )
        with pytest.raises(NodeError, match=cause):
            await call(tools, "shop/add")


async def test_a_loosely_written_server_works_and_outlives_its_own_errors(make_tools, call):
    tools = make_tools(f"tools.shop.mcp = {COMMAND.replace('mcp_server.py', 'loose_mcp_server.py')}")
    pid = (await call(tools, "shop/pid")).text
    with pytest.raises(NodeError, match="订单不存在"):
        await call(tools, "shop/pid", order="7")
    assert (await call(tools, "shop/pid")).text == pid


def test_a_listing_may_stand_in_quotes(make_tools):
    assert make_tools().mcp_setup_step('"{"maps": {"url": "https://maps.example.com/sse"}}"') is None


async def test_resources_become_text_and_files(make_tools, call):
    async with http_server("http") as (url, _):
        tools = make_tools(f'tools.shop = {{ mcp = "{url}" }}')
        result = await call(tools, "shop/manuals")
        await tools.close()
    assert result.text == "Link: shop://all\nDescale monthly."
    assert result.files == [ToolFile("manual.pdf", "application/pdf", b"pages")]
