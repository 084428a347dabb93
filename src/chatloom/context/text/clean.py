"""Take markup and blank runs out of evidence, and reasoning and echoed evidence out of answers."""

import html
import re
from collections.abc import Sequence

# Only real tag names, so that `<id:5150>`, `List<int>` and `a <b and c> d` stay as they are.
_BLOCKS = (
    "address|article|aside|blockquote|body|br|caption|center|dd|details|div|dl|dt|figcaption|figure|footer"
    "|form|h[1-6]|head|header|hr|html|li|main|nav|ol|p|pre|section|summary|table|tbody|tfoot|thead|title|tr|ul"
)
_INLINE = (
    "a|abbr|audio|b|big|button|cite|code|col|colgroup|del|em|embed|font|i|iframe|img|ins|kbd|label|link|mark"
    "|meta|picture|s|script|small|source|span|strike|strong|style|sub|sup|td|th|time|u|video"
)
_ATTRIBUTE = r"""\s++(?:[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++)|controls|autoplay|loop|muted
    |allowfullscreen|async|defer|open|hidden|nowrap)"""
_TAG = re.compile(
    rf"<(/?)({_BLOCKS}|{_INLINE})((?:{_ATTRIBUTE})*+)\s*+/?>|<!--[^<]*?-->|<!doctype[^<>]*+>", re.I | re.X
)
# A closing tag is required, so that prose that mentions `<script>` is not removed.
_UNSHOWN = re.compile(r"<(script|style)\b[^<>]*+>(?:[^<]++|<(?!/?(?:script|style)\b))*+</\1>", re.I)
_BLOCK = re.compile(_BLOCKS)
_LINK = re.compile(r"""\b(?:src|href)\s*=\s*["']?([^\s"'>]+)""", re.I)
_ALT = re.compile(r"""\balt\s*=\s*["']([^"']*)""", re.I)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[\da-fA-F]{1,6});")
_CODE = re.compile(r"(^[ \t]*+```.*?(?:^[ \t]*+```|\Z)|`[^`\n]++`)", re.M | re.S)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\u200b\ufeff\ud800-\udfff]")
_SPACES = re.compile(r"(?<=\S)[ \u3000]{2,}+")
_BLANK_LINES = re.compile(r"\n{3,}")
_REASONING = re.compile(
    r"<(think|thinking)>.*?(?:</\1>|\Z)"
    r"|<details[^<>]*+>\s*+<summary>\s*+(?:thinking|思考)[^<]*+</summary>.*?(?:</details>|\Z)",
    re.I | re.S,
)


def clean(text: str) -> str:
    """Plain text or Markdown, with code as it was."""
    text = _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    parts = _CODE.split(text) if "`" in text else [text]
    parts[::2] = map(_clean_prose, parts[::2])
    return "".join(parts).strip()


def _clean_prose(text: str) -> str:
    if _TAG.search(text):
        text = _Markup().convert(_UNSHOWN.sub("", text))
    text = _ENTITY.sub(lambda match: html.unescape(match[0]), text).replace("\xa0", " ")
    if "  " in text or "\u3000" in text:
        text = _SPACES.sub(" ", text)
    *lines, last = text.split("\n")  # the last line may continue in code
    return _BLANK_LINES.sub("\n\n", "\n".join([*map(str.rstrip, lines), last]))


class _Markup:
    """Turns the tags in a text into Markdown. A chunk of a page is rarely well formed, so no tree."""

    def __init__(self) -> None:
        self.lists: list[int | None] = []
        self.in_row = False
        self.link = ""

    def convert(self, text: str) -> str:
        parts: list[str] = []
        position = 0
        at_marker = False
        for tag in _TAG.finditer(text):
            between = text[position : tag.start()]
            position = tag.end()
            if between.strip():
                parts.append(" ".join(between.split()) if self.in_row else between)
                at_marker = False
            elif between and parts and not parts[-1][-1].isspace():
                parts.append(" ")
            mark = self._mark((tag[2] or "").lower(), bool(tag[1]), tag[3] or "")
            if mark == "\n" and at_marker:
                continue
            if not parts or parts[-1].endswith("\n"):
                mark = mark.removeprefix("\n").lstrip(" ")
            if mark:
                parts.append(mark)
                at_marker = mark.endswith(("- ", ". ", "# "))
        return "".join(parts) + text[position:]

    def _mark(self, name: str, closing: bool, attributes: str) -> str:
        found = _LINK.search(attributes)
        link = found[1] if found and not found[1].startswith(("#", "data:", "javascript:")) else ""
        match name, closing:
            case "a", False:
                self.link = link
                return "[" if link else ""
            case "a", True:
                link, self.link = self.link, ""
                return f"]({link})" if link else ""
            case "img", False if link:
                alt = _ALT.search(attributes)
                return f"![{alt[1] if alt else ''}]({link})"
            case "video" | "audio" | "source" | "iframe" | "embed", False if link:
                return f" [{'audio' if name == 'audio' else 'video'}]({link}) "
            case "sup", False:
                return "^"
            case "del" | "s" | "strike", _:
                return "~~"
            case "tr", _:
                self.in_row = not closing
                return " |\n" if closing else "\n"
            case "td" | "th", False:
                return " | "
            case _ if self.in_row:
                return " "
            case "ol" | "ul", False:
                self.lists.append(0 if name == "ol" else None)
            case "ol" | "ul", True:
                del self.lists[-1:]
            case "li", False:
                if not self.lists or self.lists[-1] is None:
                    return "\n- "
                self.lists[-1] += 1
                return f"\n{self.lists[-1]}. "
            case "h1" | "h2" | "h3" | "h4" | "h5" | "h6", False:
                return f"\n{'#' * int(name[1])} "
        return "\n" if _BLOCK.fullmatch(name) else ""


def strip_reasoning(text: str) -> str:
    """Remove a model's reasoning: think tags, closed or not, and the `details` element of older apps."""
    # Some chat templates open the tag in the prompt, so that the reply holds only its end.
    stripped = _REASONING.sub("", text).rpartition("</think>")[2]
    return text if stripped == text else stripped.strip()


def take_echoes(answer: str, tags: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the answer without the named tags, and the tags' contents."""
    if not tags:
        return answer, []
    names = "|".join(re.escape(tag.strip("<>/ ")) for tag in tags)
    echo = re.compile(rf"<({names})(?:\s[^<>]*+)?>(.*?)(?:</\1>|\Z)", re.I | re.S)
    return echo.sub("", answer).strip(), [match[2] for match in echo.finditer(answer)]
