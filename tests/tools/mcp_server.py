"""An MCP server on the official SDK. Run as a script, it speaks over stdio."""

import asyncio
import os

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import BlobResourceContents, EmbeddedResource, ResourceLink, TextResourceContents


def build():
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int = 1) -> dict[str, int]:
        """Add two numbers."""
        return {"sum": a + b, "pid": os.getpid()}

    @server.tool()
    def logo() -> Image:
        return Image(data=b"pixels", format="png")

    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def refuse() -> str:
        raise ToolError("out of stock")

    @server.tool()
    async def hang() -> None:
        await asyncio.Event().wait()

    @server.tool()
    def crash() -> None:
        os._exit(1)

    @server.tool()
    def manuals() -> list[ResourceLink | EmbeddedResource]:
        text = TextResourceContents(uri="shop://care.txt", text="Descale monthly.")
        blob = BlobResourceContents(uri="shop://manual.pdf", mime_type="application/pdf", blob="cGFnZXM=")
        embedded = [EmbeddedResource(type="resource", resource=resource) for resource in (text, blob)]
        return [ResourceLink(type="resource_link", name="all", uri="shop://all"), *embedded]

    return server


if __name__ == "__main__":
    build().run()
