"""Web pages, without their scripts and menus."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from selectolax.lexbor import LexborHTMLParser, LexborNode

from chatloom.documents import markdown, tables, text
from chatloom.documents.archive import number
from chatloom.documents.html_visibility import drop_invisible
from chatloom.documents.limits import UnreadableError, check_length
from chatloom.documents.markdown import Span
from chatloom.documents.office import equations
from chatloom.documents.office.numerals import BY_EXAMPLE, numeral
from chatloom.documents.omissions import OBJECTS, PICTURES, leave_out

_NOT_CONTENT = "script, style, noscript, template, rt, rp, annotation, datalist, svg:not(:has(text))"
_BLOCK = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|div|fieldset|fig(ure|caption)|footer"
    "|form|h[1-6r]|header|li|main|[ou]l|p|pre|section|summary|table|t[dhr]|t(body|head|foot)"
)
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")
_NESTING = re.compile(r"<(/?)(?:div|section|blockquote|table|[oud]l|span|font|[biu])[\s>]", re.IGNORECASE)
_MAX_DEPTH = 5000
_MAX_COUNT = 1_000_000
_MARKS = {"sup": "^", "sub": "_"}
_NO_VALUE = ("hidden", "password", "submit", "button", "reset", "image")
_LIST_STYLES = {
    **dict.fromkeys(("lower-alpha", "lower-latin"), "lowerLetter"),
    **dict.fromkeys(("upper-alpha", "upper-latin"), "upperLetter"),
    **dict.fromkeys(("cjk-ideographic", "chinese-informal"), "chineseCounting"),
    "lower-roman": "lowerRoman",
    "upper-roman": "upperRoman",
    "decimal-leading-zero": "decimalZero",
}
_LIST_STYLE = re.compile("|".join(_LIST_STYLES))
# XHTML lets any tag close itself, but an HTML parser would leave these open.
_SELF_CLOSED = re.compile(r"<(?:title|script|style|iframe|a)\b[^<>]*/>", re.IGNORECASE)


def read(data: bytes) -> str:
    return convert(text.read(data, is_markup=True))


def convert(source: str) -> str:
    check_length(len(source))
    check_depth(source)
    page = LexborHTMLParser(_SELF_CLOSED.sub("", source) if source.startswith("<?xml") else source)
    drop_boilerplate(page)
    title = page.css_first("title")
    lead = markdown.heading(1, title.text()) if title and not page.css_first("h1") else ""
    return markdown.join([lead, *(_blocks(page.body) if page.body else ())])


def drop_boilerplate(page: LexborHTMLParser, *more: str) -> None:
    """Remove scripts, menus, invisible text, and whatever the selectors in `more` match."""
    for node in reversed(page.css("nav")):  # first, so that a menu's hidden parts raise no warning
        node.decompose()
    drop_invisible(page)
    for node in reversed(page.css(", ".join([_NOT_CONTENT, *more]))):
        node.decompose()


def check_depth(source: str) -> None:
    """Refuse deep nesting: the parser's time grows with the square of the depth."""
    depth = 0
    for tag in _NESTING.finditer(source):
        depth = max(depth - 1, 0) if tag[1] else depth + 1
        if depth > _MAX_DEPTH:
            raise UnreadableError("it is nested too deeply")


def _children(node: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]


def _is_block(node: LexborNode) -> bool:
    if node.tag in ("-text", "-comment", None):
        return False
    return bool(_BLOCK.fullmatch(node.tag or "")) or any(map(_is_block, node.iter()))


def _blocks(parent: LexborNode) -> Iterator[str]:
    for is_block, nodes in groupby(parent.iter(include_text=True), _is_block):
        if not is_block:
            lines = markdown.spans(span for node in nodes for span in _spans(node)).split("\n")
            yield "\n".join(_SPACE.sub(" ", line).strip() for line in lines).strip()
            continue
        for node in nodes:
            if node.tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
                yield markdown.heading(int(node.tag[1]), " ".join(_blocks(node)))
            elif node.tag == "pre":
                yield "```\n" + node.text().strip("\n") + "\n```"
            elif node.tag in ("ul", "ol"):
                yield "\n".join(_items(node))
            elif node.tag == "table" and not _is_layout(node):
                yield from _table(node)
            else:
                yield from _blocks(node)


def _items(parent: LexborNode) -> Iterator[str]:
    step = -1 if "reversed" in parent.attributes else 1
    position = number(
        parent.attributes.get("start"), len(_children(parent, "li")) if step < 0 else 1, _MAX_COUNT
    )
    named = _LIST_STYLE.search(parent.attributes.get("style") or "")
    style = _LIST_STYLES[named[0]] if named else BY_EXAMPLE.get(parent.attributes.get("type") or "1", "")
    for item in parent.iter():
        if item.tag in ("ul", "ol"):  # editors put a sublist beside its item, not in it
            yield from ("  " + inner.replace("\n", "\n  ") for inner in _items(item))
            continue
        position = number(item.attributes.get("value"), position, _MAX_COUNT)
        if content := "\n".join(filter(None, _blocks(item))):
            label = f"{numeral(position, style)}." if parent.tag == "ol" else "-"
            yield f"{label} " + content.replace("\n", "\n  ")
        position += step * (item.tag == "li")


def _own_rows(table: LexborNode) -> list[LexborNode]:
    groups = [group for tag in ("thead", "tbody", "tfoot") for group in _children(table, tag)]
    return [row for group in groups for row in _children(group, "tr")]


def _is_layout(table: LexborNode) -> bool:
    if table.attributes.get("role") == "presentation":
        return True
    has_names = any(_children(row, "th") for row in _own_rows(table)[:2])
    return not has_names and (len(table.css("table")) > 1 or table.css_first("h1, h2") is not None)


def _table(table: LexborNode, in_cell: bool = False) -> Iterator[str]:
    def cells(row: LexborNode) -> Iterator[tuple[str, int, int]]:
        for cell in _children(row, "td", "th"):
            inner = _children(cell, "table")
            nested = [block for found in inner for block in _table(found, in_cell=True)]
            for found in inner:
                found.decompose()
            width = number(cell.attributes.get("colspan"), 1, 100)
            # A height of 0 reaches to the table's end.
            height = number(cell.attributes.get("rowspan"), 1, _MAX_COUNT) or _MAX_COUNT
            yield "\n".join([*_blocks(cell), *nested]), width, height

    yield from (markdown.caption(" ".join(_blocks(caption))) for caption in _children(table, "caption"))
    rows = tables.placed(map(cells, _own_rows(table)))
    marked = sum(len(_children(head, "tr")) for head in _children(table, "thead"))
    yield tables.flattened(rows) if in_cell else tables.write(rows, marked)


def _spans(node: LexborNode) -> Iterator[Span]:
    tag = node.tag
    if tag == "-text":
        yield _SPACE.sub(" ", node.text()), ""
    elif tag in ("a", "code", "sup", "sub"):
        inner = markdown.spans(span for child in node.iter(include_text=True) for span in _spans(child))
        inner = f"`{inner}`" if tag == "code" and inner else inner
        yield markdown.link(inner, node.attributes.get("href") or ""), _MARKS.get(tag, "")
    elif (own := _replaced(node)) is not None:
        yield own, ""
    else:
        yield from (span for child in node.iter(include_text=True) for span in _spans(child))


def _replaced(node: LexborNode) -> str | None:
    """The text of an element that shows something other than its children."""
    if node.tag == "br":
        return "\n"
    if node.tag == "img":
        leave_out(PICTURES)
        source, label = node.attributes.get("src") or "", node.attributes.get("alt") or ""
        return f"![{label}]({source})" if source.startswith(("http://", "https://")) else label
    if node.tag == "math":
        return f" {equations.from_mathml(_as_xml(node))} "
    if node.tag == "svg":
        return " ".join(label.text() for label in node.css("text"))
    if node.tag == "select":
        chosen = node.css("option[selected]") or node.css("option")[:1]
        return f" {', '.join(option.text() for option in chosen)} "
    if node.tag == "input":
        kind = (node.attributes.get("type") or "").lower()
        if kind in ("checkbox", "radio"):
            return f" {markdown.checkbox('checked' in node.attributes)} "
        return "" if kind in _NO_VALUE else f" {node.attributes.get('value') or ''} "
    if node.tag in ("iframe", "object", "embed", "video", "audio"):
        leave_out(OBJECTS)
        return ""
    return None


def _as_xml(node: LexborNode) -> Element:
    element = Element(node.tag or "", {name: value or "" for name, value in node.attributes.items()})
    element.text = node.text(deep=False)
    element.extend(_as_xml(child) for child in node.iter() if child.tag != "-comment")
    return element
