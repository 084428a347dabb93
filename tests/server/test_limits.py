import asyncio
import json
from contextlib import suppress

import pytest
import uvicorn

from chatloom.server.http import connections, streaming
from tests.server.serving import ok, refusal


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b"[]", 400, "JSON object"),
        (b"\xff\xfe{}", 400, "UTF-8"),
        (b'{"inputs": {"a": NaN}}', 400, "finite"),
        (b'{"inputs": {"a": 1e999}}', 400, "finite"),
        (b'{"a": ' + b"9" * 5000 + b"}", 400, "not valid JSON"),
        (b'{"a":' + b"[" * 70 + b"]" * 70 + b"}", 400, "64 levels"),
        (b"[" * 500_000, 400, "64 levels"),
        (b" " * 1_100_000, 413, "body_mb"),
    ],
    ids=range(9),
)
def test_a_bad_body_is_refused_with_its_cause(client, body, status, cause):
    response = client("plain").raw("POST", "/chat-messages", data=body)
    assert refusal(response)[0] == status and cause in response.json()["message"]


def test_a_body_of_no_stated_length_is_held_to_the_limit_too(client):
    assert refusal(client("plain").raw("POST", "/chat-messages", data=iter([b" " * 600_000] * 2)))[0] == 413


def test_text_that_a_database_would_refuse_is_mended(client):
    body = "\ufeff" + json.dumps({"query": "a\0b\ud800", "user": 42})
    reply = ok(client("echo").raw("POST", "/chat-messages", data=body.encode()))
    assert reply["answer"].strip() == "ab\ufffd"
    assert client("echo").get("/messages", conversation_id=reply["conversation_id"], user="4\0002")["data"]


@pytest.fixture
async def stream_of(monkeypatch):
    """Serves a generator as a stream, with short times, and gives a connection that has asked for it."""
    monkeypatch.setattr(streaming, "PING_SECONDS", 0.05)
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.2)
    opened = []

    async def connect(frames, request=b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"):
        config = uvicorn.Config(
            streaming.EventStream(frames),
            port=0,
            http=connections.TimedConnection,
            lifespan="off",
            log_config=None,
        )
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup()
        reader, writer = await asyncio.open_connection(*server.servers[0].sockets[0].getsockname())
        writer.write(request)
        opened.append((server, writer))
        return reader

    yield connect
    for server, writer in opened:
        writer.transport.abort()
        await server.shutdown()


async def test_a_quiet_stream_is_pinged_with_no_data_line(stream_of):
    async def quiet():
        await asyncio.Event().wait()
        yield ""

    reader = await stream_of(quiet())
    assert b"data:" not in await reader.readuntil(b"event: ping\n\n")


async def test_a_client_that_stops_reading_is_buffered_for_little_and_then_dropped(stream_of):
    sent, closed = 0, asyncio.Event()

    async def endless():
        nonlocal sent
        try:
            while True:
                sent += 100_000
                yield "x" * 100_000
                await asyncio.sleep(0)
        finally:
            closed.set()

    reader = await stream_of(endless())
    await closed.wait()
    assert sent < 20_000_000
    with suppress(ConnectionResetError):
        assert len(await reader.read()) < sent  # the connection is closed, and what waited is let go


@pytest.mark.parametrize("said", [b"", b"GET / HTTP/1.1\r\nHost: loc"])
async def test_a_client_that_sends_no_whole_request_is_dropped(stream_of, said):
    reader = await stream_of(None, said)
    with suppress(ConnectionResetError):
        assert await reader.read() == b""


async def test_a_quiet_stream_that_is_read_outlives_the_stall_limit(stream_of):
    async def slow():
        await asyncio.sleep(4 * connections.STALL_SECONDS)
        yield "data: late\n\n"

    await (await stream_of(slow())).readuntil(b"data: late")
