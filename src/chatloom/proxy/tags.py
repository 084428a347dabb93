"""Finds the tagged spans of a system message.

A template's own tags are told from two other kinds: those that its instructions mention ("the text inside
<context></context> tags"), and those that stand inside a passage.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from chatloom.proxy.messages import LeftUnchanged

MOST_TAGS = 1000
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*["'“”]?([^"'“”\s]*)""")
_LONGEST_MENTION = 5
"""Characters between two tags that a sentence only mentions, as in "between <context> and </context>"."""


class TaggedSpan(NamedTuple):
    tag: str
    start: int
    end: int
    """`text[start:end]` stands between the two tags."""
    attributes: dict[str, str]


class _Tag(NamedTuple):
    name: str
    start: int
    end: int
    closes: bool
    attributes: str
    starts_line: bool
    ends_line: bool


def tag_names(given: Iterable[str]) -> tuple[str, ...]:
    """Raises `ValueError`."""
    names = tuple(name.strip("<>/ ").lower() for name in ([given] if isinstance(given, str) else given))
    if not all(re.fullmatch(r"[\w.:-]{1,64}", name) for name in names):
        raise ValueError("a tag's name is one word, such as context")
    return names


def find_spans(text: str, names: tuple[str, ...], user_texts: Iterable[str] = ()) -> list[TaggedSpan]:
    """`user_texts` are the customer's messages. Where the template repeats one, its tags are ignored."""
    if not names:
        return []
    pattern = _pattern(names)
    for user_text in (user_text.strip() for user_text in user_texts if pattern.search(user_text)):
        # A customer who types one bare tag must not hide the template's own.
        if pattern.sub("", user_text).strip():
            text = text.replace(user_text, "_" * len(user_text))
    tags: list[_Tag] = []
    for found in pattern.finditer(text):
        if len(tags) == MOST_TAGS:
            raise LeftUnchanged(f"a system message holds more than {MOST_TAGS:,} tags")
        tags.append(_tag(text, found))
    spans: list[TaggedSpan] = []
    position = 0
    while position < len(tags):
        opening, position = tags[position], position + 1
        later = [tag for tag in tags[position:] if tag.name == opening.name]
        if not opening.closes and not _is_mention(text, opening, later, is_only=not spans):
            closing = _closing(opening, later)
            attributes = {key.lower(): value for key, value in _ATTRIBUTE.findall(opening.attributes)}
            spans.append(TaggedSpan(opening.name, opening.end, closing.start, attributes))
            position = tags.index(closing, position) + 1
    return spans


def without_tags(text: str, names: tuple[str, ...]) -> str:
    """For text that goes between tags, so that a model cannot take it to end there."""
    return _pattern(names).sub(lambda found: f"&lt;{found[0][1:]}", text) if "<" in text else text


@lru_cache(maxsize=16)
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"<(/?)({'|'.join(map(re.escape, names))})(\s[^<>]{{0,200}})?>", re.I)


def _tag(text: str, found: re.Match[str]) -> _Tag:
    start, end = found.span()
    before, after = text[max(start - 40, 0) : start].rstrip(" \t"), text[end : end + 40].lstrip(" \t\r")
    starts_line, ends_line = before[-1:] in ("", "\n"), after[:1] in ("", "\n")
    return _Tag(found[2].lower(), start, end, bool(found[1]), found[3] or "", starts_line, ends_line)


def _is_mention(text: str, opening: _Tag, later: Sequence[_Tag], *, is_only: bool) -> bool:
    if opening.starts_line:
        return False
    if not later:
        return True
    next_tag = later[0]
    if not next_tag.closes:
        closes = sum(tag.closes for tag in later)
        return closes <= len(later) - closes
    between = text[opening.end : next_tag.start]
    if is_only and len(later) == 1:
        return False
    return len(between) <= _LONGEST_MENTION and "\n" not in between and not next_tag.ends_line


def _closing(opening: _Tag, later: Sequence[_Tag]) -> _Tag:
    """The last tag that can close `opening`. A span ends early only where the next one plainly begins."""
    if opening.ends_line and any(tag.closes and tag.starts_line for tag in later):
        # The template puts these tags on lines of their own, so one within a line is not the template's.
        candidates = [tag for tag in later if tag.starts_line and (tag.closes or tag.ends_line)]
    else:
        candidates = list(later)
    tag_after = dict(pairwise(later))
    depth, closing = 1, None
    for tag in candidates:
        depth += -1 if tag.closes else 1
        if tag.closes:
            closing = tag
            if depth <= 0 and (tag not in tag_after or not tag_after[tag].closes):
                return tag
    if closing is None:
        raise LeftUnchanged(f"a <{opening.name}> tag is not closed")
    if any(tag.closes and tag.start < closing.start and not tag_after[tag].closes for tag in candidates):
        raise LeftUnchanged(f"it is not clear where a <{opening.name}> tag ends")
    return closing
