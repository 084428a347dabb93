"""The words of a PDF page's text layer, with their positions. Struck-out words are left out."""

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from chatloom.documents import markdown
from chatloom.documents.omissions import STRUCK, leave_out
from chatloom.documents.pdf.graphics import Graphics
from chatloom.documents.pdf.page_layout import Box, Word, is_level

raw = pdfium.raw

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
# What a font yields when it does not map its glyphs to letters. U+F000 and up is spared: it holds bullets.
_UNKNOWN = re.compile("[\x01\x03-\x08\x0b\x0c\x0e-\x1f\ufffd\ue000-\uefff]")
_MAX_UNKNOWN = 0.08  # if more of a font's characters are unknown, the rest are wrong too
_LARGEST = 1000
_HYPHENS = ("\x02", "\ufffe")


class Words:
    """`marked` are the areas that strike-out annotations cover."""

    def __init__(self, layer: Any, graphics: Graphics, marked: Sequence[Box], place: str) -> None:
        self._layer, self._graphics, self._marked, self._place = layer.raw, graphics, marked, place
        codes = (raw.FPDFText_GetUnicode(layer.raw, at) for at in range(layer.count_chars()))
        self._text = "".join(chr(code) if 0 < code <= 0x10FFFF else "\ufffd" for code in codes)
        self.garbled = 0
        """How many characters were left out as unknown."""
        self._rect, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()

    def __iter__(self) -> Iterator[Word]:
        found = [
            (span, word)
            for match in re.finditer(r"[^ \t\r\n\xa0\u3000]+", self._text)
            for span, word in self._pieces(*match.span())
        ]
        if _UNKNOWN.search(self._text):
            found = self._legible(found)
        strikes = self._strikes([word for _, word in found])
        kept: list[tuple[range, Word]] = []
        for span, word in found:
            if any(_crosses(line, word) for line in strikes) or any(
                _overlaps(box, word) for box in self._marked
            ):
                kept += self._unstruck(span, strikes)
            else:
                kept.append((span, word))
        return self._joined(kept)

    def _legible(self, found: list[tuple[range, Word]]) -> list[tuple[range, Word]]:
        leave_out("text whose font does not say which letters it draws", self._place)
        objects = (raw.FPDFText_GetTextObject(self._layer, span.start) for span, _ in found)
        fonts = [_address(raw.FPDFTextObj_GetFont(item)) for item in objects]
        excess: defaultdict[int | None, float] = defaultdict(float)
        for font, (_, word) in zip(fonts, found, strict=True):
            excess[font] += len(_UNKNOWN.findall(word.text)) - _MAX_UNKNOWN * len(word.text)
        kept = [
            (span, word._replace(text=_UNKNOWN.sub("\ufffd", word.text)))
            for font, (span, word) in zip(fonts, found, strict=True)
            if excess[font] < 1
        ]
        self.garbled = sum(len(span) for span, _ in found) - sum(len(span) for span, _ in kept)
        return kept

    def _pieces(self, start: int, end: int) -> Iterator[tuple[range, Word]]:
        """Split a run without spaces where it leaves its line. For most runs only the ends are checked."""
        first, last = self._character(start), self._character(end - 1)
        text = self._text[start:end]
        is_even = first[3:5] == last[3:5] and self._object(start) == self._object(end - 1)
        if is_even and not _RIGHT_TO_LEFT.search(text):
            yield range(start, end), _spanning([first, last], text)
            return
        pieces = [[first]]
        for character in map(self._character, range(start + 1, end)):
            before = pieces[-1][-1]
            gap = max(character.left - before.right, before.left - character.right)
            is_separate = gap > before.size and not _RIGHT_TO_LEFT.match(before.text)
            if is_separate or abs(character.baseline - before.baseline) > 0.15 * before.size:
                pieces.append([])
            pieces[-1].append(character)
        for piece in pieces:
            yield range(start, start := start + len(piece)), _spanning(piece, _in_order(piece))

    def _character(self, at: int) -> Word:
        rect, matrix = self._rect, self._matrix
        raw.FPDFText_GetLooseCharBox(self._layer, at, rect)
        raw.FPDFText_GetCharOrigin(self._layer, at, self._x, self._y)
        raw.FPDFText_GetMatrix(self._layer, at, matrix)
        size = abs(raw.FPDFText_GetFontSize(self._layer, at)) * math.hypot(matrix.c, matrix.d)
        box = self._graphics.box(rect.left, rect.bottom, rect.right, rect.top)
        _, baseline = self._graphics.point(self._x.value, self._y.value)
        return Word(self._text[at], box.left, box.right, baseline, min(size, _LARGEST) or 1)

    def _object(self, at: int) -> int | None:
        return _address(raw.FPDFText_GetTextObject(self._layer, at))

    def _strikes(self, words: list[Word]) -> list[Box]:
        """The lines that mostly run through words, unlike a table's rule or a chart's line."""
        ordered = sorted(words, key=lambda word: word.baseline)
        baselines = [word.baseline for word in ordered]
        strikes = []
        for rule in self._graphics.rules:
            start = bisect_left(baselines, rule.top)
            near = ordered[start : bisect_left(baselines, rule.bottom + 40, start)]
            if crossed := [word for word in near if _crosses(rule, word)]:
                covered = sum(min(word.right, rule.right) - max(word.left, rule.left) for word in crossed)
                if covered > 0.6 * (rule.right - rule.left) > 0.2 * crossed[0].size:
                    strikes.append(rule)
        return strikes

    def _unstruck(self, span: range, strikes: list[Box]) -> Iterator[tuple[range, Word]]:
        def is_struck(at: int) -> bool:
            character = self._character(at)
            middle = (character.left + character.right) / 2
            is_crossed = any(
                _crosses(line, character) and line.left <= middle <= line.right for line in strikes
            )
            return is_crossed or any(box.holds(character) for box in self._marked)

        for struck, group in groupby(span, is_struck):
            if struck:
                leave_out(STRUCK, self._place)
            else:
                places = list(group)
                characters = list(map(self._character, places))
                yield range(places[0], places[-1] + 1), _spanning(characters, _in_order(characters))

    def _joined(self, pieces: list[tuple[range, Word]]) -> Iterator[Word]:
        """Join a superscript to its base, and rejoin a word that was hyphenated at a line's end."""
        pending, end = None, -1
        for span, word in pieces:
            is_split = pending and span.start == end and pending.text.endswith(_HYPHENS)
            if pending and (is_split or unicodedata.combining(word.text[0])):
                pending = pending._replace(text=pending.text + word.text)
            elif pending and (mark := _script(pending, word, is_attached=span.start == end)) is not None:
                text = markdown.spans([(pending.text, ""), (word.text, mark)])
                pending = pending._replace(text=text, right=max(pending.right, word.right))
            else:
                yield from [_join_surrogates(pending)] if pending else ()
                pending = word
            end = span.stop
        yield from [_join_surrogates(pending)] if pending else ()


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _script(base: Word, word: Word, is_attached: bool) -> str | None:
    """The mark by which a piece continues the previous one: "^", "_" or "". None for a new word."""
    gap, rise = word.left - base.right, base.baseline - word.baseline
    if abs(gap) < 0.2 * base.size and word.size < 0.9 * base.size and 0.1 < abs(rise) / base.size < 0.7:
        return "^" if rise > 0 else "_"
    return "" if is_attached and abs(gap) < base.size and is_level(base, word) else None


def _crosses(line: Box, word: Word) -> bool:
    height = (word.baseline - (line.top + line.bottom) / 2) / word.size
    is_flat = line.bottom - line.top < 0.25 * word.size
    return is_flat and 0.15 < height < 0.5 and line.left < word.right and word.left < line.right


def _overlaps(box: Box, word: Word) -> bool:
    return (
        box.left < word.right
        and word.left < box.right
        and box.top < word.baseline - word.size / 3 < box.bottom
    )


def _spanning(characters: Sequence[Word], text: str) -> Word:
    left, right = min(found.left for found in characters), max(found.right for found in characters)
    return Word(text, left, right, characters[0].baseline, characters[0].size)


def _in_order(characters: Sequence[Word]) -> str:
    """pdfium reverses right-to-left text letter by letter, which swaps the letters of a ligature: لا."""
    shapes = (
        "".join(found.text for found in shape) for _, shape in groupby(characters, lambda found: found[1:3])
    )
    return "".join(shape[::-1] if _RIGHT_TO_LEFT.match(shape) else shape for shape in shapes)


def _join_surrogates(word: Word) -> Word:
    """pdfium may give a rare character as two surrogates."""
    if word.text.isascii():
        return word
    return word._replace(text=word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
