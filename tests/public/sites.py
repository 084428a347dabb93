"""A shop's site, and an HTTPS proxy that puts a server below a prefix. Both are on loopback."""

import asyncio
import ssl
import subprocess
import threading

import aiohttp
from aiohttp import web

PREFIX = "/support"
_HOP_BY_HOP = ("host", "connection", "transfer-encoding", "content-length")
# Styles that would wreck a widget that let them in.
STYLES = "body{font:20px serif;margin:40px}body>*:not(h1,p,input),button,iframe,svg{display:none!important}"


class Site:
    """Answers every request with `handle`, from a thread."""

    tls = None

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result(20)
        return self

    async def _listen(self):
        self._runner = web.ServerRunner(
            web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls).start()
        self.port = self._runner.addresses[0][1]

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(20)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Shop(Site):
    """A page's query gives the script's data attributes. It has the strictest policy that can work."""

    chat = ""

    @property
    def url(self):
        """Another site than the chat's 127.0.0.1, so that the frame is a third party."""
        return f"http://localhost:{self.port}"

    async def handle(self, request):
        if request.path == "/shop.css":
            return web.Response(text=STYLES, content_type="text/css")
        options = " ".join(f'data-{name}="{value}"' for name, value in request.query.items())
        page = (
            '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f'<link rel="stylesheet" href="/shop.css">'
            f'<script src="{self.chat}/embed.js" {options} async></script>'
            '<h1>Tents</h1><p>For every weather.</p><input aria-label="Search">'
        )
        policy = (
            f"default-src 'none'; style-src 'self'; script-src {self.chat}/; frame-src {self.chat}/; "
            "require-trusted-types-for 'script'"
        )
        return web.Response(text=page, content_type="text/html", headers={"Content-Security-Policy": policy})


class Proxy(Site):
    def __init__(self, folder):
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
        subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.load_cert_chain(certificate, key)
        self.upstream = ""
        self._open = set()

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}{PREFIX}"

    def cut(self):
        """Drops every request under way, as a change of network does."""
        for transport in list(self._open):
            self._loop.call_soon_threadsafe(transport.abort)

    async def handle(self, request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP}
        headers |= {"X-Forwarded-For": request.remote, "X-Forwarded-Proto": "https"}
        url = self.upstream + request.raw_path.removeprefix(PREFIX)
        self._open.add(transport := request.transport)
        try:
            body = await request.content.read() or None
            async with aiohttp.request(request.method, url, headers=headers, data=body) as answer:
                passed = {k: v for k, v in answer.headers.items() if k.lower() not in _HOP_BY_HOP}
                response = web.StreamResponse(status=answer.status, headers=passed)
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
                return response
        except aiohttp.ClientError:
            transport.abort()
            return web.Response(status=502)
        finally:
            self._open.discard(transport)
