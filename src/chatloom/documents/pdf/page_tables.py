"""Finds the tables on a page: by their ruled lines, or else by how their cells line up."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from chatloom.documents.pdf.page_layout import Box, Line, Word, cells_of, is_prose, text_of
from chatloom.documents.tables import Merged, is_figure

Interval = tuple[float, float]
Join = Callable[[Iterable[str]], str]
"""Joins the lines of a cell."""

_TOLERANCE = 2.5  # points
_MAX_RULES = 3000  # a page with more lines is a drawing
_MAX_COLUMNS = 60
_ROW_GAP = 3.5  # in font sizes
_MARKER = re.compile(
    r"[^\w\s]|o|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivxIVX]+)[.)、]|\d+(?:\.\d+)+|\[\d+\]|.*[:：]"
)


@dataclass(slots=True)
class Table:
    columns: list[Interval]
    rows: list[list[str]]
    size: float
    """The font size."""
    lines: list[Line]
    """The cells of a table with no ruled lines, kept to be matched to the previous page's columns."""

    def continued_by(self, other: "Table", join: Join) -> bool:
        """Append the rows of a table on the next page, if it continues this table."""
        rows = other.rows
        if other.lines and all(
            len(_overlapped(self.columns, cell)) == 1 for line in other.lines for cell in line
        ):
            rows = _rows(other.lines, self.columns, join)
        elif len(other.columns) != len(self.columns) or any(
            one[0] >= two[1] or two[0] >= one[1] for one, two in zip(self.columns, other.columns, strict=True)
        ):
            return False
        repeated = next(
            (at for at, pair in enumerate(zip(rows, self.rows, strict=False)) if pair[0] != pair[1]), 0
        )
        has_figures = any(is_figure(cell) for row in self.rows[1:] for cell in row)
        if not repeated and has_figures and not any(map(is_figure, rows[0])):
            return False  # it has a header of its own
        self.rows += rows[repeated:]
        return True


def find(lines: list[Line], rules: Sequence[Box], join: Join) -> Iterator[Line | Table]:
    """The page's content in order, with each table in place of its lines."""
    items: list[Line | Table] = list(lines)
    for grid in _grids(rules) if len(rules) <= _MAX_RULES else ():
        items = _with_ruled(items, grid, join)
    run: list[Line] = []
    for item in items:
        if isinstance(item, Table):
            yield from [*_with_aligned(run, join), item]
            run = []
        else:
            run.append(item)
    yield from _with_aligned(run, join)


def _grids(rules: Sequence[Box]) -> list[list[Box]]:
    """Groups of touching lines, narrowest first, so that a frame around a table does not claim its text."""
    groups: list[tuple[Box, list[Box]]] = []
    for rule in rules:
        members = [rule]
        for group in [group for group in groups if _touch(group[0], rule)]:
            if any(_touch(rule, other) for other in reversed(group[1])):
                groups.remove(group)
                members += group[1]
                rule = _bounds([rule, group[0]])
        groups.append((rule, members[::-1]))
    return [members for _, members in sorted(groups, key=lambda group: group[0].right - group[0].left)]


def _touch(one: Box, other: Box) -> bool:
    return (
        one.left - _TOLERANCE <= other.right
        and other.left - _TOLERANCE <= one.right
        and one.top - _TOLERANCE <= other.bottom
        and other.top - _TOLERANCE <= one.bottom
    )


def _bounds(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def _edges(positions: Iterable[float]) -> list[float]:
    edges: list[float] = []
    for position in sorted(positions):
        if not edges or position - edges[-1] > 2 * _TOLERANCE:
            edges.append(position)
    return edges


def _with_ruled(items: list[Line | Table], grid: list[Box], join: Join) -> list[Line | Table]:
    frame = _bounds(grid)
    horizontal = [rule for rule in grid if rule.right - rule.left > rule.bottom - rule.top]
    vertical = [rule for rule in grid if rule.right - rule.left <= rule.bottom - rule.top]
    xs = _edges([frame.left, frame.right, *(rule.left for rule in vertical)])
    ys = _edges([frame.top, frame.bottom, *(rule.top for rule in horizontal)])
    if not (2 < len(xs) <= _MAX_COLUMNS and len(ys) > 2):
        return items
    # The grid positions with a line on their left, and those with a line above.
    left_borders = {
        (row, _slot(xs, r.left + _TOLERANCE)) for r in vertical for row in _crossed(ys, r.top, r.bottom)
    }
    top_borders = {
        (_slot(ys, r.top + _TOLERANCE), column)
        for r in horizontal
        for column in _crossed(xs, r.left, r.right)
    }
    origins: dict[tuple[int, int], tuple[int, int]] = {}
    for row in range(len(ys) - 1):
        for column in range(len(xs) - 1):
            if column and (row, column) not in left_borders:
                origins[row, column] = origins[row, column - 1]
            else:
                origins[row, column] = (
                    origins[row - 1, column] if row and (row, column) not in top_borders else (row, column)
                )
    cells: defaultdict[tuple[int, int], list[Line]] = defaultdict(list)
    rest: list[Line | Table] = []
    position = 0
    for item in items:
        if isinstance(item, Table) or not (inside := [word for word in item if frame.holds(word)]):
            rest.append(item)
            continue
        position = position if cells else len(rest)
        for key, words in groupby(inside, lambda word: origins.get(_place(word, xs, ys), (0, 0))):
            cells[key].append(list(words))
        rest += filter(None, [[word for word in item if not frame.holds(word)]])
    if (
        len({row for row, _ in cells}) < 2
        or len({column for _, column in cells}) < 2
        or _has_unruled_rows(cells)
    ):
        return items
    size = max(cells.values(), key=len)[0][0].size
    texts = {key: Merged(join(map(text_of, lines))) for key, lines in cells.items()}
    rows: list[list[str]] = [
        [texts.get(origins[row, column], "") for column in range(len(xs) - 1)] for row in range(len(ys) - 1)
    ]
    return [*rest[:position], Table(list(pairwise(xs)), rows, size, []), *rest[position:]]


def _has_unruled_rows(cells: dict[tuple[int, int], list[Line]]) -> bool:
    """A financial statement often rules only its columns, so that one cell holds a column of figures."""
    return any(
        len(lines) > 1 and all(is_figure(text_of(line)) for line in lines) for lines in cells.values()
    ) and (len({row for row, _ in cells}) <= 3)


def _slot(edges: Sequence[float], position: float) -> int:
    return bisect_right(edges, position) - 1


def _crossed(edges: Sequence[float], start: float, end: float) -> list[int]:
    near = range(max(_slot(edges, start), 0), min(_slot(edges, end) + 1, len(edges) - 1))
    return [at for at in near if start <= (edges[at] + edges[at + 1]) / 2 <= end]


def _place(word: Word, xs: Sequence[float], ys: Sequence[float]) -> tuple[int, int]:
    return _slot(ys, word.baseline - word.size / 3), _slot(xs, (word.left + word.right) / 2)


def _with_aligned(lines: list[Line], join: Join) -> Iterator[Line | Table]:
    phrases = [sorted(cells_of(line), key=lambda cell: cell.left) for line in lines]
    start = 0
    while start < len(lines):
        end = _extent(phrases, start)
        rows = phrases[start:end]
        if end > start + 1 and _is_table(rows, columns := _columns(rows)):
            yield Table(columns, _rows(rows, columns, join), rows[-1][0].size, rows)
        else:
            yield from lines[start:end]
        start = end


def _extent(lines: list[Line], start: int) -> int:
    """The end of the run of rows that begins at `start`. The run may include one-cell lines."""
    if len(lines[start]) < 2:
        return start + 1
    end = start + 1
    for at in range(start + 1, len(lines)):
        line, row = lines[at], lines[end - 1]
        step = line[0].baseline - lines[at - 1][0].baseline
        if not 0 < step < _ROW_GAP * line[0].size or at - end > 3:
            break
        if len(line) > 1:
            end = at + 1
        elif (
            len(_overlapped([(cell.left, cell.right) for cell in row], line[0])) > 1
            or line[0].size > 1.1 * row[0].size
        ):
            break
    # The last row's cells may wrap too.
    while end < len(lines) and len(lines[end]) == 1 and lines[end][0].left > lines[start][0].right:
        if not _is_wrap(lines[end - 1][0], lines[end][0]) or is_figure(lines[end][0].text):
            break
        end += 1
    return end


def _is_wrap(above: Word, below: Word) -> bool:
    return 0 < below.baseline - above.baseline < 1.35 * below.size


def _is_table(lines: list[Line], columns: list[Interval]) -> bool:
    rows = [line for line in lines if len(line) > 1]
    if not 1 < len(columns) <= _MAX_COLUMNS or len(rows) < 2:
        return False
    is_list = len(columns) == 2 and all(_MARKER.fullmatch(row[0].text) for row in rows)
    is_labelled = all(row[0].text.endswith((":", "：")) for row in rows)
    is_two_columns = sum(all(map(is_prose, row)) for row in rows) * 2 > len(rows)
    # Spaces in justified text can be as wide as gaps, but they do not line up.
    is_ragged = sum(any(len(_overlapped(columns, cell)) > 1 for cell in row) for row in rows[1:]) * 2 >= len(
        rows
    )
    return not (is_list or is_labelled or is_two_columns or is_ragged)


def _columns(lines: list[Line]) -> list[Interval]:
    """Each column's left and right edge. Fuller rows go first, so a spanning cell widens no column."""
    columns: list[Interval] = []
    for line in sorted(lines, key=len, reverse=True):
        for cell in line if len(line) > 1 else ():
            found = _overlapped(columns, cell)
            if not found:
                columns = sorted([*columns, (cell.left, cell.right)])
            elif len(found) == 1:
                left, right = columns[found[0]]
                columns[found[0]] = (min(left, cell.left), max(right, cell.right))
    # A left-aligned header and its right-aligned figures may not overlap at all.
    named = {at for cell in lines[0] for at in _overlapped(columns, cell)}
    filled = {at for line in lines[1:] for cell in line for at in _overlapped(columns, cell)}
    for at in sorted(named - filled, reverse=True):
        if at + 1 in filled - named:
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
    return columns


def _overlapped(columns: Sequence[Interval], cell: Word) -> list[int]:
    return [at for at, (left, right) in enumerate(columns) if left < cell.right and cell.left < right]


def _rows(lines: list[Line], columns: list[Interval], join: Join) -> list[list[str]]:
    rows: list[list[str]] = []
    steps = [below[0].baseline - above[0].baseline for above, below in pairwise(lines)]
    for at, line in enumerate(lines):
        row = [""] * len(columns)
        for cell in line:
            nearest = min(range(len(columns)), key=lambda i: abs(sum(columns[i]) - cell.left - cell.right))
            first, *others = _overlapped(columns, cell) or [nearest]
            if others and not row[first] and not is_figure(cell.text):
                row[first : others[-1] + 1] = [Merged(cell.text)] * (len(others) + 1)
            else:
                row[first] = f"{row[first]} {cell.text}".strip()
        # Wrapped text is closer to the line above than a new row is, or has an empty first cell.
        is_close = (
            at and _is_wrap(lines[at - 1][0], line[0]) and (not row[0] or steps[at - 1] < 0.85 * max(steps))
        )
        if is_close and not any(map(is_figure, row)) and sum(map(bool, row)) < sum(map(bool, rows[-1])):
            rows[-1] = [join([old, new]) if new else old for old, new in zip(rows[-1], row, strict=True)]
        else:
            rows.append(row)
    return rows
