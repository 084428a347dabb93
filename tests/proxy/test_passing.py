"""Everything but the prompt is forwarded unchanged."""

import gzip
import http.client
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from click.testing import CliRunner

from chatloom.cli import main
from chatloom.testing import ToolCall
from tests.models.mock import AUDIO, BreakOff, Raw, Refusal, Stall, delta, sse
from tests.proxy.shop import CACHED, KETTLE, KEY, Customer, system, user
from tests.server.serving import eventually

ASKED = [system(KETTLE), user("What does it weigh?")]


def status_of(proxy, response):
    ran = proxy.cli("explain", response.headers["X-Chatloom-Run"], "--json")
    return json.loads(ran.stdout)["status"] if ran.returncode == 0 else None


def test_options_and_headers_reach_the_upstream_and_its_bytes_come_back(proxy):
    stream = b": comment\r\n\r\n" + sse(
        delta(content="一点二"), delta("stop"), {"usage": {"new": 1}}, "[DONE]"
    )
    proxy.model.replies = [Raw(stream, piece=7)]
    tools = [{"type": "function", "function": {"name": "weigh", "parameters": {"type": "object"}}}]
    fields = {"tools": tools, "seed": 2**62, "top_p": 0.1, "unheard_of": {"a": [None]}, "user": "ann"}
    response = proxy.complete(ASKED, headers={"X-Trace": "t1", "X-Conversation-Id": "c"}, **fields)
    (received,) = proxy.model.requests
    assert response.content == stream and response.headers["X-Chatloom"] == "compiled"
    assert (
        received.json | {"messages": ASKED}
        == {"model": "stand-in", "stream": True, "messages": ASKED} | fields
    )
    assert (received.headers["Authorization"], received.headers["X-Trace"]) == (f"Bearer {KEY}", "t1")
    assert "X-Conversation-Id" not in received.headers


def test_a_call_for_a_tool_is_recorded(proxy):
    proxy.model.replies = [ToolCall("c1", "weigh", '{"item": "kettle"}')]
    response = proxy.complete(ASKED)
    (call,) = json.loads(proxy.cli("explain", response.headers["X-Chatloom-Run"], "--json").stdout)["calls"]
    assert call["tool_calls"] == [{"name": "weigh", "arguments": '{"item": "kettle"}'}]


@pytest.mark.parametrize("status", [400, 401, 429, 503])
def test_a_refusal_comes_back_once_with_its_headers(proxy, status):
    proxy.model.replies = [Refusal(status, f"No, {KEY}.", {"Retry-After": "17"})]
    response = proxy.complete(ASKED)
    assert (response.status_code, response.headers["Retry-After"]) == (status, "17")
    assert response.json() == {"error": {"message": f"No, {KEY}."}} and len(proxy.model.requests) == 1
    assert status_of(proxy, response) == (None if status == 401 else "failed")


def test_text_arrives_as_it_is_sent_and_hanging_up_reaches_the_upstream(proxy):
    proxy.model.replies = [Stall("One")]
    with proxy.complete(ASKED, stream=True) as response:
        assert any(b"One" in line for line in response.iter_lines(chunk_size=None))
    eventually(proxy.model.abandoned.is_set)
    assert eventually(lambda: status_of(proxy, response)) == "stopped"


def test_a_reply_that_breaks_off_does_so_for_the_caller(proxy):
    proxy.model.replies = [BreakOff("One")]
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        proxy.complete(ASKED)


class Echo(BaseHTTPRequestHandler):
    """Answers with what it was sent: compressed, or as a redirect if the query asks for one."""

    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.compress(f"{self.command} {self.path} ".encode() + sent)
        self.send_response(307 if "moved" in self.path else 200)
        for header in (
            ("Content-Encoding", "gzip"),
            ("Content-Length", len(body)),
            ("Location", "/v1/other"),
        ):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def test_other_routes_and_unreadable_bodies_go_through_byte_for_byte(start):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as echo:
        threading.Thread(target=echo.serve_forever, daemon=True).start()
        proxy = start(
            upstream=f"http://127.0.0.1:{echo.server_port}/api/v4/", config="[server]\nbody_mb = 0.1"
        )
        for method, path in (("GET", "/models?a=%2F"), ("DELETE", "/models/a%2Fb"), ("POST", "/embeddings")):
            assert (
                proxy.request(method, f"/v1{path}", data=b"\xff").content
                == f"{method} /api/v4{path} ".encode() + b"\xff"
            )
        assert proxy.request("GET", "/v1/moved", allow_redirects=False).status_code == 307
        untagged = b'{ "messages": [{"role": "user", "content": "\\u4f60"}] }'
        for body in (b"{", b"[1]", b'{"messages": 3}', b"[" * 50_000, b" " * 500_000, untagged):
            response = proxy.request("POST", "/v1/chat/completions", data=body)
            assert response.content == b"POST /api/v4/chat/completions " + body
            assert response.headers["X-Chatloom"] == "unchanged" and response.headers["X-Chatloom-Reason"]
        echo.shutdown()
    assert "traceback" not in proxy.log


def test_speech_and_half_characters_pass(proxy):
    assert proxy.request("POST", "/v1/audio/speech", json={"input": "Hi"}).content == AUDIO
    customer = Customer(proxy)
    assert "\ud83d\0" in customer.ask("Weight? \ud83d\0", f"{KETTLE} \udc00")
    assert status_of(proxy, customer.response) == "succeeded"


def test_a_path_cannot_leave_the_upstreams_base(proxy):
    for path in ("/v1/../admin", "/v1/%2e%2e/admin"):
        connection = http.client.HTTPConnection(proxy.url.removeprefix("http://"))
        connection.request("POST", path)
        assert connection.getresponse().status == 400 and not proxy.model.requests
        connection.close()


def test_an_upstream_that_is_down_is_a_502_in_openais_form(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        response = start(upstream=f"http://127.0.0.1:{closed.getsockname()[1]}/v1").complete(ASKED)
    assert (response.status_code, response.json()["error"]["code"]) == (502, "upstream_unreachable")


def test_a_provider_that_needs_cache_marks_gets_them(start):
    proxy = start(config='[proxy]\nprovider = "openrouter"')
    customer = Customer(proxy, model="anthropic/claude-of-tomorrow")
    customer.ask("The kettle?", KETTLE + " It is made of brushed steel." * 700)  # past the cache's minimum
    customer.ask("Its weight?")
    assert ["cache_control" in json.dumps(message) for message in customer.sent] == [True, False, True, False]


@pytest.mark.parametrize(
    ("upstream", "config", "remedy"),
    [
        ("127.0.0.1/v1", CACHED, "base URL"),
        ("http://ann:secret@127.0.0.1/v1", CACHED, "no user name"),
        ("http://127.0.0.1/v1/chat/completions", CACHED, "without /chat/completions"),
        ("http://127.0.0.1/v1", "[proxy]\ntag = 1", "proxy.tag: there is no such setting"),
        ("http://127.0.0.1/v1", '[proxy]\ntags = ["a b"]', "one word"),
    ],
)
def test_a_slip_in_the_set_up_is_named(upstream, config, remedy, tmp_path):
    (path := tmp_path / "c.toml").write_text(config)
    ran = CliRunner().invoke(main, ["proxy", "--upstream", upstream, "--port", "0", "--config", str(path)])
    assert ran.exit_code == 1 and remedy in ran.stderr and "secret" not in ran.stderr
