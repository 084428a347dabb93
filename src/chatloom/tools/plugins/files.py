"""The SDK passes files only by URL, so a call that has any gets a loopback server while it lasts."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from chatloom.tools.base import ToolFile
from chatloom.tools.plugins.process import MAX_RESULT_BYTES
from chatloom.values import File

if TYPE_CHECKING:
    from aiohttp import web


class FileExchange:
    def __init__(self, read_file: Callable[[File], Awaitable[bytes]]) -> None:
        self._read_file = read_file
        self._runner: web.ServerRunner | None = None
        self._offered: dict[str, ToolFile] = {}
        self._expected: dict[str, ToolFile] = {}
        self.uploads: list[ToolFile] = []
        self.permanent_links: dict[str, str] = {}
        """Maps each offered file's temporary URL to its permanent link."""

    async def offer(self, value: Any) -> Any:
        """The value with each file in the SDK's form."""
        if isinstance(value, list):
            return [await self.offer(item) for item in value]
        if isinstance(value, dict):
            return {key: await self.offer(item) for key, item in value.items()}
        if not isinstance(value, File):
            return value
        data = await self._read_file(value)
        url = await self._register(self._offered, ToolFile(value.name, value.mime_type, data))
        self.permanent_links[url] = value.url
        return value.to_json() | {"url": url, "remote_url": None, "size": len(data)}

    async def upload_url(self, name: str, mime_type: str) -> str:
        return await self._register(self._expected, ToolFile.of(name, mime_type))

    def find(self, url: str) -> ToolFile | None:
        """The file behind one of this server's own URLs."""
        return self._offered.get(url.rpartition("/")[0].rpartition("/")[2])

    async def aclose(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _register(self, table: dict[str, ToolFile], file: ToolFile) -> str:
        from aiohttp import web

        if self._runner is None:
            server = web.Server(self._handle, access_log=None)
            self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        token = secrets.token_urlsafe()
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/{token}/{quote(file.name, safe='')}"
        table[token] = replace(file, url=url)
        return url

    async def _handle(self, request: "web.BaseRequest") -> "web.Response":
        from aiohttp import web

        token = request.raw_path.split("/")[1]
        if file := self._offered.get(token):
            return web.Response(body=file.data, headers={"Content-Type": file.mime_type})
        if request.method != "POST" or not (expected := self._expected.pop(token, None)):
            return web.Response(status=404)
        room = MAX_RESULT_BYTES - sum(len(file.data or b"") for file in self.uploads)
        field = (await request.clone(client_max_size=max(room, 1)).post()).get("file")
        if not isinstance(field, web.FileField):
            return web.Response(status=400)
        with field.file:
            data = field.file.read()
        file = ToolFile(expected.name, expected.mime_type, data)
        url = await self._register(self._offered, file)
        self.uploads.append(replace(file, url=url))
        described = {
            "id": token,
            "name": file.name,
            "size": len(data),
            "extension": file.name.rpartition(".")[2],
            "mime_type": file.mime_type,
            "preview_url": url,
        }
        return web.json_response(described, status=201)
