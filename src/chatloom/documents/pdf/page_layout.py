"""Words and their positions on a page, in points from its top left corner."""

from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

_COLUMN_GAP = 0.9  # in font sizes; wider than any space between words
_PROSE_WIDTH = 14  # in font sizes; a longer line is seldom a table's cell
_MAX_WRAPPED_LINES = 4  # lines that a cell may wrap to
_LOOKBACK = 200  # how many lines back a table may start


class Word(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_phrase: bool = False
    """True if found whole, by OCR or in a form field. A phrase is a cell by itself."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, word: Word) -> bool:
        across, down = (word.left + word.right) / 2, word.baseline - word.size / 3
        return self.left <= across <= self.right and self.top <= down <= self.bottom


Line = list[Word]
"""In reading order."""


def text_of(line: Line) -> str:
    return " ".join(word.text for word in line)


def is_level(one: Word, other: Word) -> bool:
    return abs(one.baseline - other.baseline) < 0.5 * max(one.size, other.size)


def cells_of(line: Line) -> Line:
    """The line's phrases, split at wide gaps between words."""
    cells = line[:1]
    for word in line[1:]:
        last = cells[-1]
        gap = max(word.left - last.right, last.left - word.right)
        # Justified text stretches the space after a sentence most.
        widest = (
            _COLUMN_GAP * max(word.size, last.size) * (2 if last.text[-1:] in ".,;" and is_prose(last) else 1)
        )
        if gap > (0 if word.is_phrase else widest):
            cells.append(word)
        else:
            left, right = min(last.left, word.left), max(last.right, word.right)
            cells[-1] = last._replace(text=f"{last.text} {word.text}", left=left, right=right)
    return cells


def is_prose(cell: Word) -> bool:
    return cell.right - cell.left > _PROSE_WIDTH * cell.size


def lines_by_position(words: Iterable[Word]) -> list[Line]:
    lines: list[Line] = []
    for word in sorted(words, key=lambda word: word.baseline):
        if lines and is_level(lines[-1][0], word):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.left) for line in lines]


def lines_in_order(words: Iterable[Word]) -> list[Line]:
    """Lines in the file's order, which keeps columns of prose separate.

    A table may be stored cell by cell or column by column, so short lines are joined to the lines beside
    them.
    """
    blocks: list[list[Line]] = []  # a block is a run of lines going down the page
    last = None
    for word in words:
        if last and is_level(last, word):
            blocks[-1][-1].append(word)
        elif last and word.baseline > last.baseline:
            blocks[-1].append([word])
        else:
            blocks.append([[word]])
        last = word
    lines: list[Line] = []
    for block in blocks:
        start = next(
            (
                at
                for at in range(max(len(lines) - _LOOKBACK, 0), len(lines))
                if _is_beside(lines[at], block[0])
            ),
            None,
        )
        if start is not None and (
            len(lines) - start <= _MAX_WRAPPED_LINES or _are_short(lines[start:]) or _are_short(block)
        ):
            for line in block:
                start = place(lines, line, start)
        else:
            lines += block
    return lines


def place(lines: list[Line], line: Line, start: int = 0) -> int:
    """Merge a line into the line at its height, or else insert it in order. Returns its index."""
    for at in range(start, len(lines)):
        if is_level(lines[at][0], line[0]):
            before = sum(word.left <= line[0].left for word in lines[at])
            lines[at][before:before] = line
            return at
    at = next((at for at in range(start, len(lines)) if lines[at][0].baseline > line[0].baseline), len(lines))
    lines.insert(at, line)
    return at


def _is_beside(line: Line, other: Line) -> bool:
    return is_level(line[0], other[0]) and not any(
        word.left < other[0].right and other[0].left < word.right for word in line
    )


def _are_short(lines: list[Line]) -> bool:
    return median(any(map(is_prose, cells_of(line))) for line in lines) < 0.5
