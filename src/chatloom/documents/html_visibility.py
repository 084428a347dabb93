"""Removes hidden and struck-out text from a web page."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from chatloom.documents.omissions import HIDDEN, STRUCK, leave_out

_HIDES = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|mso-hide\s*:\s*all)"
)
_SHOWS = re.compile(r"(?<![\w-])(?:display\s*:\s*+(?!none)|visibility\s*:\s*visible)")
_STRIKES = re.compile(r"text-decoration(?:-line)?\s*:[^;]*line-through")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_MAX_RULES = 200  # each costs a pass over the page
# Bootstrap's and Tailwind's classes, whose style sheets are in other files. With a second class such as
# `md:block` they hide an element only on small screens.
_HIDING_CLASSES = (
    ".d-none:not([class*='d-md-'], [class*='d-lg-'], [class*='d-sm-']), .hidden:not([class*=':'])"
)


def drop_invisible(page: LexborHTMLParser) -> None:
    """Panels that a click opens, such as tabs and the answers of a FAQ, are kept."""
    rules = list(_rules(page))
    opened = {_subject(selector) for selector, body, _ in rules if _SHOWS.search(body)}
    controlled = {key for node in page.css("[aria-controls]") for key in _words(node, "aria-controls")}
    always = [(selector, body) for selector, body, is_conditional in rules if not is_conditional]
    hiding = [
        selector for selector, body in always if _HIDES.search(body) and _subject(selector) not in opened
    ]
    striking = [selector for selector, body in always if _STRIKES.search(body)]
    for selector in ["[hidden]", _HIDING_CLASSES, *hiding[:_MAX_RULES], "[style]"]:
        for node in _matching(page, selector):
            style, attributes = (node.attributes.get("style") or "").lower(), node.attributes
            is_hidden = _HIDES.search(style) if selector == "[style]" else not _SHOWS.search(style)
            is_panel = attributes.get("role") == "tabpanel" or attributes.get("id") in controlled
            if is_hidden and not is_panel and attributes.get("hidden") != "until-found":
                _remove(node, HIDDEN)
    for selector in ["del, s, strike, .line-through", *striking[:_MAX_RULES], "[style]"]:
        for node in _matching(page, selector):
            if selector != "[style]" or _STRIKES.search((node.attributes.get("style") or "").lower()):
                _remove(node, STRUCK)


def _remove(node: LexborNode, what: str) -> None:
    if node.tag in ("html", "body"):  # hidden until its scripts have loaded
        return
    if node.text(strip=True):
        leave_out(what)
    # A cell is emptied rather than removed, so that later cells keep their columns.
    keeps_place = node.tag in ("td", "th", "li") and what == STRUCK
    for gone in list(node.iter(include_text=True)) if keeps_place else [node]:
        gone.decompose()


def _matching(page: LexborHTMLParser, selector: str) -> list[LexborNode]:
    """Innermost nodes first, so that no node is used after its parent is removed."""
    try:
        return list({node.mem_id: node for node in page.css(selector)}.values())[::-1]
    except SelectolaxError:
        return []


def _rules(page: LexborHTMLParser) -> Iterator[tuple[str, str, bool]]:
    """Each selector, its declarations, and whether they apply only to some media."""
    for sheet in page.css("style"):
        is_for_print = sheet.attributes.get("media") not in (None, "all", "screen")
        opened: list[str] = []
        for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", _COMMENT.sub("", sheet.text())):
            if brace == "{":
                opened.append(text.rpartition(";")[2].strip())
            elif opened:
                for selector in re.findall(r"(?:[^,(]|\([^)]*+\)?)++", opened.pop()):
                    yield selector.strip(), text.lower(), is_for_print or bool(opened)


def _subject(selector: str) -> str:
    """The first name in a selector's last part: `.answer` for `.open > .answer.long`."""
    last = re.split(r"[\s>+~]", selector)[-1]
    name = re.search(r"[.#][\w-]+", last)
    return name[0] if name else last


def _words(node: LexborNode, attribute: str) -> list[str]:
    return (node.attributes.get(attribute) or "").split()
