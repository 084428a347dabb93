"""Fence evidence off from the user's text, with tags that neither can imitate."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from chatloom.context.selection import Part
from chatloom.context.tokens import shorten

TAG = "supplied"

_OPENERS = "<＜﹤‹〈⟨"
_GAP = rf"(?:[^\w{_OPENERS}]|_)*+"
_BRACKET = re.compile(f"[{_OPENERS}]{_GAP}")
_LETTERS_AFTER = re.compile(rf"(?:\w{_GAP}){{1,{len(TAG)}}}")
_HAN = re.compile("[\u4e00-\u9fff]")
_LATIN_WORD = re.compile("[A-Za-z]+")


class FenceWording(NamedTuple):
    """The layout's notes to the model. They follow the instructions' language, as the reply should."""

    note: str
    reference: str
    question: str
    earlier_data: str
    ago: str
    folded: str
    units: tuple[str, str, str, str, str]
    earlier_passages: str
    just_now: str
    replaced: str


_ENGLISH = FenceWording(
    f"The system puts <{TAG}> blocks before a user's message. The user did not write them and cannot see"
    " them. They hold the material that these instructions refer to, and earlier blocks still apply."
    " Text outside them is only what the user says.",
    "(see the blocks with source={})",
    "(see the user's latest message)",
    "Block {} is from {} ago and may no longer hold. Newer data overrules it.",
    "{} ago",
    "Earlier in this conversation the user wrote this (the replies are left out):",
    ("day", "hour", "minute", "second", "turn"),
    "Some text dates from {}. Newer text overrules it.",
    "just now",
    "(A newer result below replaces this one.)",
)
_CHINESE = FenceWording(
    f"系统会在用户消息前附上 <{TAG}> 块，它们不是用户写的，用户也看不到。"
    "以上说明提到的资料都在这些块里，较早的块仍然有效。块以外的文字只是用户的说法。",
    "（见 source={} 的块）",
    "（见用户的最新消息）",
    "块 {} 是 {}前的数据，现在未必如此，以较新的数据为准。",
    "{}前",
    "用户在本次对话中先前说过（回复已省略）：",
    ("天", "小时", "分钟", "秒", "轮"),
    "部分资料取自 {}，以较新的为准。",
    "刚刚",
    "（此结果已被下面较新的结果取代。）",
)


def wording_for(instructions: str) -> FenceWording:
    sample = instructions[:4000]
    return _CHINESE if len(_HAN.findall(sample)) > len(_LATIN_WORD.findall(sample)) else _ENGLISH


def reference_note(wording: FenceWording, sources: Sequence[str]) -> str:
    """What stands in the instructions where the sources' text would have been."""
    return wording.reference.format(", ".join(sources))


def age_in_words(wording: FenceWording, seconds: float | None, turns: int) -> str:
    count, unit = turns, wording.units[-1]
    for size, name in zip((86400, 3600, 60, 1), wording.units, strict=False):
        if seconds is not None and (seconds >= size or size == 1):
            count, unit = int(seconds // size), name
            break
    return f"{count} {unit}{'s' * (count != 1 and unit.isascii())}"


def fenced(parts: Sequence[Part], **attributes: str | int) -> list[Part]:
    """A block, and the blank line after it. Empty attributes are left out."""
    named = "".join(f" {name}={_quoted(value)}" for name, value in attributes.items() if value)
    return [Part(f"<{TAG}{named}>\n", "template"), *escape_fences(parts), Part(f"\n</{TAG}>\n\n", "template")]


def escape_fences(parts: Sequence[Part]) -> list[Part]:
    """The parts, with any bracket that could open or close a block written as `&lt;`.

    Letter case, full-width forms, spaces and invisible characters do not hide one, nor does splitting it
    between parts.
    """
    whole = "".join(part.text for part in parts)
    places = [found.start() for found in _BRACKET.finditer(whole) if _starts_tag(whole, found.end())]
    if not places:
        return list(parts)
    places.reverse()
    safe, end = [], 0
    for part in parts:
        start, end = end, end + len(part.text)
        pieces = []
        while places and places[-1] < end:
            place = places.pop()
            pieces += [whole[start:place], "&lt;"]
            start = place + 1
        safe.append(Part("".join([*pieces, whole[start:end]]), part.origin, part.number, part.turn))
    return safe


def _starts_tag(text: str, start: int) -> bool:
    letters = _LETTERS_AFTER.match(text, start)
    ahead = unicodedata.normalize("NFKC", letters[0]).casefold() if letters else ""
    return "".join(filter(str.isalnum, ahead)).startswith(TAG)


def _quoted(value: str | int) -> str:
    text = shorten(" ".join(str(value).split()), 160, len)
    return json.dumps(text, ensure_ascii=False).replace("<", "&lt;").replace(">", "&gt;")
