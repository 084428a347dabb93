"""The provider `webscraper`: the text of a page or a document."""

import asyncio
from typing import Any

from chatloom.documents import extract_text
from chatloom.documents.limits import UnreadableError
from chatloom.errors import InputError
from chatloom.models.base import ToolSpec
from chatloom.outbound import Outbound, Response, Timeouts
from chatloom.tools.base import Schema, ToolAction, ToolContext, ToolResult, object_schema
from chatloom.tools.summary import summarise
from chatloom.values import UNKNOWN_TYPE

_SPEC = ToolSpec(
    "webscraper",
    "Read the text of a web page or an online document.",
    object_schema({"url": {"type": "string"}}, ["url"]),
)
_SETTINGS: dict[str, Schema] = {
    "user_agent": {"type": "string", "default": "Mozilla/5.0 (compatible; chatloom)"},
    "generate_summary": {"type": "boolean", "default": False},
}
_PAGE_CHROME = ("body > header", "body > footer", "body > aside")


def action(outbound: Outbound) -> ToolAction:
    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        headers = {"User-Agent": arguments["user_agent"]}
        response = await outbound.request(
            "GET", arguments["url"], headers=headers, timeouts=Timeouts(read=60)
        )
        if response.status != 200:
            # As in Dify this is not an error: flows that read a list of links expect to get past a dead link.
            return ToolResult(f"URL returned status code {response.status}.")
        text = await asyncio.to_thread(_text, response)
        if not arguments["generate_summary"]:
            return ToolResult(text)
        summary, usage = await summarise(text, "", context)
        return ToolResult(summary, usage=usage)

    return ToolAction(_SPEC, run, _SETTINGS)


def _text(response: Response) -> str:
    if response.mime_type in ("text/html", "application/xhtml+xml"):
        return _page(response)
    if response.mime_type.startswith(("image/", "audio/", "video/")):
        return f"Unsupported content-type [{response.mime_type}] of URL."
    is_typed = response.mime_type not in ("", UNKNOWN_TYPE)
    body = (
        response.text.encode("utf-8-sig")
        if response.charset and response.mime_type.startswith("text/")
        else response.body
    )
    return extract_text("" if is_typed else response.filename, body, response.mime_type)


def _page(response: Response) -> str:
    from selectolax.lexbor import LexborHTMLParser

    from chatloom.documents import html

    source = response.text
    try:
        html.check_depth(source)
    except UnreadableError as error:
        raise InputError(f"The page cannot be read: {error}.") from None
    page = LexborHTMLParser(source)
    title, author = page.css_first("title"), page.css_first('meta[name="author"]')
    html.drop_boilerplate(page, *_PAGE_CHROME)
    content = page.css_first("main") or page.body
    text = extract_text("page.html", (content.html or "").encode("utf-8-sig")) if content else ""
    if not text.strip():
        return ""
    byline = author.attributes.get("content") or "" if author else ""
    return f"\nTITLE: {title.text(strip=True) if title else ''}\nAUTHOR: {byline}\nTEXT:\n\n{text}\n"
