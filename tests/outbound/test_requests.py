import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import traceback
import tracemalloc

import pytest
from aiohttp import web

from chatloom.errors import NodeError
from chatloom.outbound import (
    FormBody,
    Multipart,
    MultipartField,
    NetworkSettings,
    Outbound,
    Response,
    Timeouts,
)
from tests.outbound.servers import serving


async def site(request):
    match request.path:
        case "/redirect":
            return web.Response(
                status=int(request.query["status"]), headers={"Location": request.query["to"]}
            )
        case "/circle":
            return web.Response(status=302, headers={"Location": "/circle", "Set-Cookie": "who=alice"})
        case "/bomb":
            return web.Response(
                body=gzip.compress(bytes(1_000_000)) * 300, headers={"Content-Encoding": "gzip"}
            )
        case "/drip":
            response = web.StreamResponse()
            await response.prepare(request)
            while True:
                await response.write(b".")
                await asyncio.sleep(float(request.query["pause"]))
        case "/parts":
            form = await request.post()
            return web.json_response([form["note"], form["file"].filename, form["file"].file.read().decode()])
    seen = {"method": request.method, "target": request.raw_path, "body": await request.text()}
    return web.json_response(seen | {"headers": {k.lower(): v for k, v in request.headers.items()}})


@pytest.fixture
async def base():
    async with serving(site) as url:
        yield url


@pytest.fixture
async def client():
    made = []

    def make(**settings):
        made.append(Outbound(NetworkSettings(**settings)))
        return made[-1]

    yield make
    for outbound in made:
        await outbound.close()


async def echoed(outbound, *args, **options):
    return json.loads((await outbound.request(*args, **options)).text)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "0x7f000001", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_until_the_shown_line_is_added(base, client, host):
    url = base.replace("127.0.0.1", host)
    with pytest.raises(NodeError, match="private address") as refused:
        await client().request("GET", url)
    entry = str(refused.value).split('allow = ["')[1].split('"')[0]
    assert (await client(allow=[entry]).request("GET", url)).status == 200


async def test_a_redirect_is_checked_too(base, client):
    async with serving(site) as other:
        for outbound, trusted in ((client(allow=[base]), False), (client(), True)):
            with pytest.raises(NodeError, match=f"{other.removeprefix('http://')} is a private"):
                await outbound.request("GET", f"{base}/redirect?status=302&to={other}", trusted=trusted)
    with pytest.raises(NodeError, match="not an HTTP URL"):
        await client(allow=[base]).request("GET", f"{base}/redirect?status=302&to=file:///notes.txt")


async def test_a_trusted_request_opens_nothing_for_later_ones(base, client):
    outbound, url = client(), base.replace("127.0.0.1", "localhost")
    assert (await outbound.request("GET", url, trusted=True)).status == 200
    with pytest.raises(NodeError, match="private address"):
        await outbound.request("GET", url)


async def test_credentials_stay_with_their_origin(base, client):
    outbound = client(allow=["127.0.0.1"])
    headers = {"Authorization": "Bearer k", "X-Custom-Key": "k", "Accept": "text/x"}
    same = await echoed(outbound, "GET", f"{base}/redirect?status=302&to=/next", headers=headers)
    assert same["headers"]["x-custom-key"] == "k"
    async with serving(site) as other:
        url = f"{base.replace('//', '//user:k@')}/redirect?status=302&to={other}"
        crossed = await echoed(outbound, "GET", url, headers=headers)
    assert {"authorization", "x-custom-key", "accept"} & crossed["headers"].keys() == {"accept"}


@pytest.mark.parametrize(
    ("status", "method", "body"), [(302, "GET", ""), (303, "GET", ""), (307, "POST", "茶")]
)
async def test_a_redirects_status_decides_the_method(base, client, status, method, body):
    seen = await echoed(client(allow=[base]), "post", f"{base}/redirect?status={status}&to=/x", body="茶")
    assert (seen["method"], seen["body"]) == (method, body)


async def test_redirects_end_and_no_cookie_is_kept(base, client):
    outbound, url = client(allow=["localhost"]), base.replace("127.0.0.1", "localhost")
    with pytest.raises(NodeError, match="more than 10 times"):
        await outbound.request("GET", f"{url}/circle")
    assert "cookie" not in (await echoed(outbound, "GET", url))["headers"]


async def test_the_most_specific_route_wins(base, client):
    outbound = client(
        routes={"*": f"{base}/all", "a.invalid": f"{base}/host/", "a.invalid:81": f"{base}/port"}
    )
    for host, prefix in (("b.invalid", "all"), ("a.invalid", "host"), ("a.invalid:81", "port")):
        response = await outbound.request("GET", f"https://{host}/x?y=1")
        assert json.loads(response.text)["target"] == f"/{prefix}/x?y=1"
        assert response.url == f"https://{host}/x?y=1"


async def test_a_url_keeps_its_escapes_and_params_are_added(base, client):
    seen = await echoed(client(allow=[base]), "GET", f" {base}/a%2Fb/茶?sig=x%2F%3A ", params={"q": "a&b=c"})
    assert seen["target"] == "/a%2Fb/%E8%8C%B6?sig=x%2F%3A&q=a%26b%3Dc"


async def test_bodies(base, client):
    outbound = client(allow=[base])
    form = await echoed(
        outbound, "POST", base, body=FormBody({"a": "1&b=2"}), headers={"Content-Length": "1"}
    )
    assert form["body"] == "a=1%26b%3D2"
    assert form["headers"]["content-type"] == "application/x-www-form-urlencoded"
    raw = await echoed(outbound, "PUT", base, body=b"{}", headers={"content-type": "application/json"})
    assert (raw["body"], raw["headers"]["content-type"]) == ("{}", "application/json")
    parts = Multipart(
        [MultipartField("note", "茶"), MultipartField("file", b"data", '报告 "1"\r\n.txt', "text/plain")]
    )
    seen = await echoed(
        outbound, "POST", f"{base}/parts", body=parts, headers={"content-type": "multipart/form-data"}
    )
    assert seen == ["茶", "报告 %221%22%0D%0A.txt", "data"]


@pytest.mark.parametrize("headers", [{"X-Name": "a\r\nX-Admin: 1"}, {"X-Name: a\r\nX-Admin": "1"}])
async def test_a_value_cannot_add_a_header(base, client, headers):
    with pytest.raises(NodeError, match="header"):
        await client(allow=[base]).request("GET", base, headers=headers)


async def test_size_is_bounded_after_decompression(base, client):
    outbound = client(allow=[base], max_bytes=2_000_000)
    tracemalloc.start()
    with pytest.raises(NodeError, match="over 2,000,000 bytes"):
        await outbound.request("GET", f"{base}/bomb", max_bytes=10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000_000


async def test_time_is_bounded(base, client):
    with pytest.raises(NodeError, match=r"took over 0\.2 s"):
        await client(allow=[base], timeout=0.2).request("GET", f"{base}/drip?pause=0.01")
    with pytest.raises(NodeError, match=r"sent nothing for 0\.1 s"):
        await client(allow=[base]).request("GET", f"{base}/drip?pause=9", timeouts=Timeouts(read=0.1))


async def test_an_error_shows_only_the_origin(client):
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    async with serving(hang_up) as base:
        url = f"{base.replace('//', '//me:hunter2@')}/bot-hunter2?key=hunter2"
        with pytest.raises(NodeError, match=f"{base} failed") as failure:
            await client(allow=[base]).request("GET", url)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("Text/HTML; charset=GBK", "茶".encode("gbk")),
        ("text/html", "\ufeff茶".encode()),
        ("text/html; charset=x", "茶".encode()),
    ],
)
def test_text_follows_the_charset(content_type, body):
    response = Response(200, {"content-type": content_type}, body, "http://a.invalid/%E8%8C%B6.html?x")
    assert (response.text, response.mime_type, response.filename) == ("茶", "text/html", "茶.html")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_certificates_are_verified_unless_waived(client, tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    async with serving(site, tls) as url:
        outbound = client(allow=[url])
        assert (await outbound.request("GET", url, verify_tls=False)).status == 200
        with pytest.raises(NodeError, match="certificate is not trusted"):
            await outbound.request("GET", url)
