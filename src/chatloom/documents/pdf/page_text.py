"""Writes pages of placed words as Markdown: wrapped lines joined, larger type as headings, and tables."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from chatloom.documents import markdown, tables
from chatloom.documents.pdf import page_tables
from chatloom.documents.pdf.page_layout import Box, Line, text_of
from chatloom.documents.pdf.page_tables import Table

_LARGER = 1.15
_LONGEST_HEADING = 80
_SENTENCE_END = re.compile(r"[.!?。！？][\"'”’」）)]?$")
_CJK = "[\u3001-\u30ff\u3400-\u9fff\uff0c]"
# Prose, unlike a table's row, has a long run without spaces, or has punctuation.
_WRAPPED_CJK = re.compile(rf"(?=.*\S{{16}}\n|(?=.{{16}}).*[，。；]).*{_CJK}\n{_CJK}")
_MARGIN_LINES = 4  # a footer and a header, between the two parts of a table
_CAPTION = re.compile(r"(?:Table|表) ?\d(?!.*(?:[Cc]ont|续))")
_CJK_BREAK = re.compile(f"(?<={_CJK})\n(?={_CJK})")


class PageContent(NamedTuple):
    lines: list[Line]
    rules: Sequence[Box] = ()
    """The straight lines drawn on the page."""


class _TextLine(NamedTuple):
    text: str
    size: int
    """0 if it is not known."""


def as_markdown(pages: Iterable[PageContent]) -> str:
    items: list[_TextLine | Table] = []
    for page in pages:
        start = len(items)
        for item in page_tables.find(page.lines, page.rules, _in_cell):
            if isinstance(item, Table):
                before = _open_table(items, start, item.size)
                if not (before and before.continued_by(item, _in_cell)):
                    items.append(item)
            else:
                # The height of an OCR box depends on its letters, so it cannot identify a heading.
                size = 0 if item[0].is_phrase else round(min(item[0].size, item[-1].size))
                items.append(_TextLine(text_of(item), size))
    usage: Counter[int] = Counter()
    for line in items:
        if isinstance(line, _TextLine) and line.size:
            usage[line.size] += len(line.text)
        elif isinstance(line, Table):
            usage[round(line.size)] += sum(len(cell) for row in line.rows for cell in row)
    body = max(usage, key=usage.__getitem__, default=0)
    sizes = {line.size for line in items if isinstance(line, _TextLine)}
    sizes -= {
        size for size in sizes if usage[size] > max(usage[body] / 3, 2 * _LONGEST_HEADING)
    }  # a size that is used this much is body text too
    larger = sorted((size for size in sizes if size > body * _LARGER > 0), reverse=True)
    blocks: list[str] = []
    for _, group in groupby(items, type):
        run = list(group)
        blocks += (tables.write(table.rows) for table in run if isinstance(table, Table))
        blocks.append(_prose([line for line in run if isinstance(line, _TextLine)], larger))
    return markdown.join(blocks)


def _open_table(items: list[_TextLine | Table], page_start: int, size: float) -> Table | None:
    """The table that ended the previous page, unless a heading or a caption has come since."""
    for at in reversed(range(max(len(items) - _MARGIN_LINES - 1, 0), len(items))):
        if isinstance(item := items[at], Table):
            return item if at < page_start else None
        if item.size > size * _LARGER or _CAPTION.match(item.text):
            break
    return None


def _in_cell(lines: Iterable[str]) -> str:
    return _CJK_BREAK.sub("", "\n".join(filter(None, lines))).replace("\n", " ")


def _prose(lines: list[_TextLine], larger: list[int]) -> str:
    parts = []
    before = None
    for line in lines:
        if line.size in larger and len(line.text) <= _LONGEST_HEADING:
            continues = before is not None and before.size == line.size
            parts.append(
                f" {line.text}"
                if continues
                else f"\n\n{markdown.heading(larger.index(line.size) + 1, line.text)}"
            )
        else:
            parts.append(
                ("\n\n" if not before or before.size in larger else _gap(before.text, line.text)) + line.text
            )
        before = line
    return "".join(parts).strip()


def _gap(before: str, after: str) -> str:
    if _SENTENCE_END.search(before[-2:]):
        return "\n"
    if _WRAPPED_CJK.fullmatch(f"{before[-80:]}\n{after[0]}"):
        return ""
    return " " if after[0].islower() and len(before) > 40 else "\n"
