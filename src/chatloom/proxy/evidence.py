"""Turns a slot's text back into the passages and data that a flow joined to make it."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from chatloom.context.internal import REFERS_BACK, Passage, Source, as_passage, read_record
from chatloom.proxy.chat import TOOLS, Slot, ToolMessage

_HEADING = re.compile(r"#{1,6}\s+\S")
_QUESTION = re.compile(r"""\W?(?:question|q|问题|问)\W?[:：]""", re.I)
_JSON_START = re.compile(
    r"""^(?:#{1,6} [^\n]{1,60}\n{1,3}|[^\n{\[]{1,40}[:：]\s{0,8}+)?((?:\[\s*+)?\{\s*+")""", re.M
)
_LONGEST_TITLE = 150
_TITLE = re.compile(r"[^.!?:;,|\t。！？：；，、]{1,40}")
_DEPENDENT = re.compile(r"[-*+•·|(（`]|\d{1,2}[.)、）]|[^.!?:,。！？：，]{1,24}[:：]|.*[|\t]")
"""An item, a row or a field, which says nothing without the lines before it."""
_JSON_TRIES = 8
_DECODER = json.JSONDecoder(strict=False)


def source_of(slot: Slot) -> Source:
    """A slot's data has no arguments, so that it replaces whatever data the slot held before."""
    text = slot.text.strip()
    if slot.kind == "data":
        return Source(slot.name, data=text or None)
    if text in ("", "[]"):
        return Source(slot.name)
    if text[0] in "[{" and (record := read_record(text)).value is not None and not record.prose:
        listed = _listed_passages(record.value)
        return Source(slot.name, listed) if listed else Source(slot.name, data=text)
    prose, data = _without_json(text)
    return Source(slot.name, list(_passages(prose)), data or None)


def tool_sources(results: Sequence[ToolMessage]) -> list[Source]:
    return [Source(TOOLS, data=result.text, arguments=result.request) for result in results]


def is_fragment(passage: Passage) -> bool:
    """Whether the passage's boundaries were guessed, so that it may be an exception to the line before it."""
    return bool(passage.metadata.get("is_fragment"))


def _listed_passages(value: Any) -> list[Passage]:
    """A retrieval node's `result`, put into the prompt whole."""
    items = value if isinstance(value, list) else ()
    if not all(isinstance(item, dict) and isinstance(item.get("metadata"), dict) for item in items):
        return []
    try:
        return [as_passage(item) for item in items]
    except TypeError:
        return []


def _without_json(text: str) -> tuple[str, str]:
    """The text, and the JSON that stands before or after it. In the middle, JSON is part of a passage."""
    data = []
    if (found := _JSON_START.match(text)) and (end := _json_end(text, found)):
        data, text = [text[:end]], text[end:].strip()
    if text.endswith(("}", "]")):
        for found, _ in zip(_JSON_START.finditer(text), range(_JSON_TRIES), strict=False):
            if _json_end(text, found) == len(text):
                return text[: found.start()].strip(), "\n".join([*data, text[found.start() :]])
    return text, "\n".join(data)


def _json_end(text: str, found: re.Match[str]) -> int:
    try:
        return _DECODER.raw_decode(text, found.start(1))[1]
    except (ValueError, RecursionError):
        return 0


def _passages(text: str) -> Iterator[Passage]:
    """Dify joins passages with one line break. A heading or a question shows where one begins."""
    sections: list[list[str]] = [[]]
    in_code = has_body = False
    for line in text.replace("\r\n", "\n").split("\n"):
        in_code ^= line.lstrip().startswith("```")
        is_heading = not in_code and _HEADING.match(line) is not None
        opens = is_heading or (not in_code and _QUESTION.match(line))
        # After a blank line, a lesser heading or a question goes on with the same document.
        goes_on = sections[-1][-1:] == [""] and _HEADING.match(sections[-1][0]) and not line.startswith("# ")
        if opens and has_body and not goes_on:
            sections.append([])
            has_body = False
        has_body |= bool(line.strip()) and not is_heading
        sections[-1].append(line)
    for lines in filter(any, sections):
        whole, body = "\n".join(lines).strip(), "\n".join(lines[1:]).strip("\n")
        is_named = _HEADING.match(lines[0]) or _QUESTION.match(lines[0])
        if is_named and len(lines[0]) <= _LONGEST_TITLE and body.strip():
            yield Passage(title=lines[0].strip(), text=body)
        elif _QUESTION.match(whole):
            yield Passage(text=whole)
        else:
            yield from (Passage(text=part, metadata={"is_fragment": True}) for part in _paragraphs(whole))


def _paragraphs(text: str) -> Iterator[str]:
    """Splits text with no headings into paragraphs, each with its title, fields, rows and list items."""
    starts, position, is_titled, last = [0], 0, False, ""
    for line in text.split("\n"):
        start, position, line = position, position + len(line) + 1, line.strip()
        if not line:
            continue
        leads_in = last.endswith((":", "：", "?", "？", ",", "，")) or _TITLE.fullmatch(last)
        if last and not leads_in and not _DEPENDENT.match(line):
            if _TITLE.fullmatch(line):
                starts.append(start)
                is_titled = True
            elif not is_titled and not REFERS_BACK.match(line):
                starts.append(start)
        is_titled |= not last and _TITLE.fullmatch(line) is not None
        last = line
    return (text[start:end].strip() for start, end in pairwise([*starts, len(text)]))
