"""Cut a text into the smallest units worth keeping, and note what each needs in order to be understood."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from chatloom.context.text.language import ABBREVIATIONS, REFERS_BACK

Kind = Literal["sentence", "heading", "row", "item", "step", "code", "media"]

_LONGEST = 720  # bytes; a longer run without a full stop is cut at a lesser mark
_DEEPEST = 10
_NARROWEST_PAGE, _WIDEST_PAGE = 36, 130  # columns
_FULL_LINE = 0.85
_ENDS_LINE = ".!?:;。！？：；|"
_LONGEST_CODE = 2400
_LINE = re.compile(r"^[ \t]*+```.*?(?:^[ \t]*+```|\Z)|[^\n]++", re.M | re.S)
_HEADING = re.compile(r"(#{1,6})\s|\*\*[^*]{1,80}\*\*[:：]?$|【[^】]{1,40}】$")
_STEP = re.compile(
    r"\s*+(?:\d{1,2}(?:[.)]\s|[.．](?!\d)|[、）])|[(（]\d{1,2}[)）]|[①-⑳]"
    r"|(?:step|步骤|手順|ステップ)\s?[\d一二三四五六七八九十]+[.:]?|第[\d一二三四五六七八九十]+步)",
    re.I,
)
_ITEM = re.compile(r"\s*+(?:[-*+]\s|[•·・●▪])")
_NAME_LINE = re.compile(r"[^.!?:;,|\t。！？：；，、/]{1,40}$")
_LABEL = re.compile(r"[^.!?:,。！？：，]{1,24}(?=:\s*\S|：.)")
_RULE = re.compile(r"[\s|:-]++$")
_MEDIA = re.compile(
    r"!\[[^\[\]]*+\]\(|\[(?:video|audio)\]\(|youtu\.?be|bilibili\.com|vimeo\.com"
    r"|/[^\s/]{1,200}\.(?:png|jpe?g|gif|webp|svg|mp4|webm|mov|m3u8|mp3)\b",
    re.I,
)
_WHOLE_LINK = r"!?\[[^\[\]]{0,200}+\]\([^\s)]{0,2000}+\)|https?://[!-~]++"
_STOP = re.compile(
    r"(?=[!\[h。！？.?])"  # one quick test for most characters
    rf"(?:({_WHOLE_LINK})|[。！？]++[”’」』）》)\"]*+"
    r"|(?<![.!?])[.!?]++[\"'”’)\]]*+(?=\s|(?<!\d\.)[\u3040-\u9fff]))"
)
_LESSER_MARKS = ("；", "; ", "，", ", ", "、", " ")


class Unit(NamedTuple):
    start: int
    end: int
    kind: Kind
    needs: tuple[int, ...]
    """The units that must be shown with it: its heading, its table's header, its lead-in, its subject."""
    group: int
    """The first unit of its paragraph, table or list."""


def split(text: str) -> list[Unit]:
    splitter = _Splitter(text)
    for start, end in _lines(text):
        splitter.add(start, end)
    return splitter.units


def is_labelled(text: str, unit: Unit) -> bool:
    """Whether a unit starts as `label: value` does."""
    return _LABEL.match(text, unit.start, unit.end) is not None


def _lines(text: str) -> Iterator[tuple[int, int]]:
    """Lines and code blocks. A line that was wrapped in mid-sentence continues in the next."""
    lines = list(_LINE.finditer(text))
    widths = [_width(line[0]) for line in lines]
    start = 0
    for at, line in enumerate(lines):
        next_line = lines[at + 1] if at + 1 < len(lines) else None
        if not (
            next_line
            and next_line.start() == line.end() + 1
            and _is_wrapped(line[0], next_line[0], widths[at], max(widths[max(at - 2, 0) : at + 3]))
        ):
            yield lines[start].start(), line.end()
            start = at + 1


def _width(line: str) -> int:
    """In columns: a Chinese character takes two."""
    return len(line) if line.isascii() else (len(line) + len(line.encode(errors="replace"))) // 2


def _is_wrapped(line: str, next_line: str, width: int, widest_near: int) -> bool:
    if width < _NARROWEST_PAGE or line[-1] in _ENDS_LINE or line.lstrip().startswith(("#", "```")):
        return False
    if re.search("[|\t]", next_line[:30]) or _is_row(line) or next_line.lstrip().startswith("```"):
        return False
    if any(opening.match(next_line) for opening in (_HEADING, _STEP, _ITEM)):
        return False
    is_label = _LABEL.match(next_line) and not re.match(r"[^:：]*\d[:：]\d", next_line)
    if line[-1] in ",，、" or (line[-1].isalpha() and next_line[0].islower()):
        return not is_label
    # Letter case is no guide in Chinese or before a name, but a page's lines all run to its margin.
    is_full = _FULL_LINE * widest_near <= width <= _WIDEST_PAGE
    return is_full and not is_label and _STOP.search(f"{line}{next_line} ") is not None


def sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    marker = _STEP.match(text, start, end)
    for stop in _STOP.finditer(text, marker.end() if marker else start, end):
        if stop[1] or (stop[0][0] in ".!?" and _is_abbreviation(text, stop)):
            continue
        yield from _bounded(text, start, stop.end())
        start = stop.end()
        while start < end and text[start].isspace():
            start += 1
    if start < end:
        yield from _bounded(text, start, end)


def _is_abbreviation(text: str, stop: re.Match[str]) -> bool:
    """Whether a full stop belongs to an abbreviation or an initial."""
    before = text[max(stop.start() - 24, 0) : stop.start()].split()
    after = text[stop.end() : stop.end() + 16].lstrip()
    word = before[-1].lstrip("(\"'") if before else ""
    if after[:1].islower() and (len(word) < 5 or stop[0] != ".") and not after[1:2].isupper():
        return True
    if stop[0] != ".":
        return False
    if word.lower() == "no":
        return after[:1].isdigit()
    is_initial = word[-1:].isupper() and word[-2:-1] in ("", ".")
    return word.lower() in ABBREVIATIONS or (is_initial and not REFERS_BACK.match(after))


def _bounded(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while end - start > _LONGEST // 4:
        head = text[start : min(end, start + _LONGEST)].encode(errors="replace")[:_LONGEST]
        reach = start + len(head.decode(errors="ignore"))
        if reach >= end or _has_media(text[start:reach]):
            break
        marks = (text.rfind(mark, (start + reach) // 2, reach) for mark in _LESSER_MARKS)
        cut = next((mark + 1 for mark in marks if mark > 0), reach)
        yield start, cut
        start = cut
    yield start, end


def _has_media(text: str) -> bool:
    return ("/" in text or "](" in text) and _MEDIA.search(text) is not None


def _is_row(line: str) -> bool:
    is_csv = line.count(",") >= 2 and ", " not in line and line[-1] not in ".。"
    return is_csv or line.count("|") >= 2 or "\t" in line.strip()


class _Splitter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.units: list[Unit] = []
        self.depths: dict[int, int] = {}
        self.headings: list[tuple[int, int]] = []  # level and unit
        self.kind: Kind | None = None
        self.group = 0
        self.lead: tuple[int, ...] = ()  # the needs of each line of the current table or list
        self.outer: tuple[int, ...] = ()  # the last item of the list that was not indented
        self.question: tuple[int, ...] = ()
        self.record: tuple[str, int] | None = None  # the first label of a run of `label: value` lines

    def add(self, start: int, end: int) -> None:
        line = self.text[start:end]
        if line.lstrip().startswith("```"):
            self._code(start, end)
        elif heading := _HEADING.match(line):
            self._add_heading(start, end, len(heading[1] or "#######"))
        elif self._in_table(line, end):
            self._row(start, end)
        elif _STEP.match(line):
            self._item(start, end, "step")
        elif _ITEM.match(line) or (line[0] in " \t" and self.kind in ("item", "step")):
            self._item(start, end, "item")
        elif self._opens_block(start) and end < len(self.text) and line.strip() and _NAME_LINE.match(line):
            self._add_heading(start, end, level=8)
        elif line.strip():
            self._paragraph(start, end)

    def _in_table(self, line: str, end: int) -> bool:
        """One row makes no table: prose has "1,617,096" and "|x|" too."""
        if self.kind == "row":
            return _is_row(line) or "|" in line
        next_line = _is_row(line) and _LINE.search(self.text, end)
        return bool(next_line and _is_row(next_line[0]))

    def _opens_block(self, start: int) -> bool:
        return not start or self.text.endswith("\n\n", 0, start)

    def _add_heading(self, start: int, end: int, level: int) -> None:
        self.headings = [above for above in self.headings if above[0] < level]
        self.question, self.record = (), None
        self._open("heading")
        self.headings.append((level, self._emit(start, end, "heading", self._heading())))

    def _heading(self) -> tuple[int, ...]:
        return (self.headings[-1][1],) if self.headings else ()

    def _open(self, kind: Kind) -> None:
        """Start a group. Its lead-in is a sentence that ends in a colon, or a table's or list's title."""
        last = self.text[self.units[-1].end - 1] if self.kind == "sentence" else "."
        leads = last in ":：" or (kind != "sentence" and last not in ".。!！")
        self.lead = (len(self.units) - 1,) if leads else self.question or self._heading()
        self.kind, self.group, self.outer = kind, len(self.units), ()

    def _emit(self, start: int, end: int, kind: Kind, needs: tuple[int, ...]) -> int:
        # Cap chains of units that each need the one before, or none of them would ever fit.
        depth = max((self.depths.get(need, 0) + 1 for need in needs), default=0)
        if depth > _DEEPEST:
            needs, depth = (), 0
        self.depths[len(self.units)] = depth
        self.units.append(Unit(start, end, kind, needs, self.group))
        return len(self.units) - 1

    def _code(self, start: int, end: int) -> None:
        self._open("code")
        if end - start <= _LONGEST_CODE or "\n" not in self.text[start:end]:
            self._emit(start, end, "code", self.lead)
            return
        first, *body, last = (line.span() for line in re.compile(".+").finditer(self.text, start, end))
        fences = (self._emit(*first, "heading", self.lead), self.group + len(body) + 1)
        for line in body:
            self._emit(*line, "row", fences)
        self._emit(*last, "row", fences[:1])

    def _row(self, start: int, end: int) -> None:
        if self.kind != "row" or self._opens_block(start):
            self._open("row")
            self.lead = (self._emit(start, end, "row", self.lead),)
        elif len(self.units) == self.group + 1 and _RULE.match(self.text, start, end):
            header = self.units.pop()
            self._emit(header.start, end, "heading", header.needs)
        else:
            self._emit(start, end, "row", self.lead)

    def _item(self, start: int, end: int, kind: Kind) -> None:
        nested = self.kind in ("item", "step") and (
            self.text[start] in " \t" or (kind, self.kind) == ("item", "step")
        )
        if not nested and self.kind != kind:
            self._open(kind)
        first = len(self.units)
        for span in sentences(self.text, start, end):
            needs = (first,) if len(self.units) > first else (nested and self.outer) or self.lead
            self._emit(*span, self.kind or kind, needs)
        if not nested and len(self.units) > first:
            self.outer = (first,)

    def _paragraph(self, start: int, end: int) -> None:
        self._open("sentence")
        label = _LABEL.match(self.text, start, end)
        if not label or self.question or self.text[end - 1] in "?？":
            self.record = None
        elif self.record and self.record[0] != label[0] and not self._opens_block(start):
            self.lead = (self.record[1],)
        else:
            self.record = label[0], len(self.units)
        asked = self.question
        for begin, stop in sentences(self.text, start, end):
            sentence = self.text[begin:stop]
            index = len(self.units)
            is_question = sentence[-1] in "?？"
            needs = self._heading() if is_question else self.question or self.lead
            if index and not is_question and REFERS_BACK.match(sentence):
                before = self.units[-1]
                chained = REFERS_BACK.match(self.text, before.start, before.end) and before.needs
                needs = (*needs, before.needs[-1] if chained else index - 1)
            self._emit(begin, stop, "media" if _has_media(sentence) else "sentence", needs)
            if is_question:
                self.question = (index,)
        # A question is answered by the rest of its paragraph, or else by the next.
        if self.question == asked or self.question != (len(self.units) - 1,):
            self.question = ()
