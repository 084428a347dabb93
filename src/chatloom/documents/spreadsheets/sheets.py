"""Finds the tables, titles and notes that people lay out on a sheet."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from chatloom.documents import markdown, tables
from chatloom.documents.limits import check_cells, check_length
from chatloom.documents.omissions import leave_out, warn
from chatloom.documents.tables import Merged, Row, distinct, is_figure

Area = tuple[int, int, int, int]
"""The first row and column, then the last, counted from 0."""

_UNNAMED = re.compile(r"(Sheet|工作表|シート) ?\d*")
_ROWS_SAMPLED = 30
_LONGEST_NAME = 60
_LONGEST_TITLE = 150
_STRENGTH = {"figure": 1.0, "address": 1.0, "sentence": 0.4, "word": 0.0}
_NO_VALUE = re.compile(
    r"(?i)n/?a|tb[acd]|free|none|nil|unknown|pending|included|unlimited|sold out|on request|\W+"
    r"|免费|无|暂无|待定|面议|缺货|不限"
)


@dataclass(slots=True)
class Sheet:
    name: str
    cells: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """The non-empty cells, by row and column."""
    merges: list[Area] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    plain_rows: set[int] = field(default_factory=set)
    """Rows with a cell that is neither bold nor shaded. The others may be headers."""
    header_rows: set[int] = field(default_factory=set)
    """Rows that the file declares to start a table."""
    drawings: list[str] = field(default_factory=list)
    length: int = 0

    def put(self, row: int, column: int, text: str, is_emphasised: bool = False) -> None:
        if text := text.strip():
            self.length += len(text) + 1
            check_length(self.length)
            self.cells[row][column] = text
            if not is_emphasised:
                self.plain_rows.add(row)

    def link(self, area: Area, target: str) -> None:
        top, left, bottom, right = area
        for cells in filter(None, map(self.cells.get, range(top, bottom + 1))):
            for column in [column for column in cells if left <= column <= right]:
                cells[column] = markdown.link(cells[column], target)


def workbook(sheets: Iterable[Sheet]) -> str:
    found, length = [], 0
    for sheet in sheets:
        if text := markdown.join([_write_sheet(sheet), *sheet.drawings]):
            check_length(length := length + len(text))
            found.append((sheet.name, text))
    if len(found) == 1 and _UNNAMED.fullmatch(found[0][0]):
        return found[0][1]
    return markdown.join(block for name, text in found for block in (markdown.heading(2, name), text))


def write(rows: Iterable[Row]) -> str:
    """Lay out rows from a format that has no styles and no merged cells."""
    return markdown.join(_blocks(tables.rectangle(rows), (), ()))


def _write_sheet(sheet: Sheet) -> str:
    used = {column for cells in sheet.cells.values() for column in cells}
    if sheet.hidden_rows & sheet.cells.keys() or sheet.hidden_columns & used:
        leave_out("hidden rows or columns", sheet.name)
    rows, columns = _visible(sheet.cells, sheet.hidden_rows), _visible(used, sheet.hidden_columns)
    check_cells(len(rows) * len(columns))
    grid = [[cells.get(column, "") for column in columns] for cells in (sheet.cells.get(r, {}) for r in rows)]
    covered = 0
    for top, left, bottom, right in sheet.merges:
        if cell := Merged(sheet.cells.get(top, {}).get(left, "")):
            first, last = bisect_left(columns, left), bisect_right(columns, right)
            for row in grid[bisect_left(rows, top) : bisect_right(rows, bottom)]:
                check_cells(covered := covered + last - first + 1)
                row[first:last] = [cell] * (last - first)
    marked = {at for at, row in enumerate(rows) if row in sheet.cells and row not in sheet.plain_rows}
    declared = {at for at, row in enumerate(rows) if row in sheet.header_rows}
    # A row that only continues the merged cells above it adds nothing.
    for at in range(len(grid) - 1, 0, -1):
        if rows[at] not in sheet.cells and any(grid[at - 1]):
            grid[at] = [""] * len(columns)
    return markdown.join(_blocks(tables.rectangle(grid), marked, declared))


def _visible(used: Iterable[int], hidden: Collection[int]) -> list[int]:
    """The visible rows or columns in use, plus one for each gap, so that a far-off cell costs nothing."""
    filled = set(used)
    shown: list[int] = []
    for before, at in pairwise([-1, *sorted(filled)]):
        if shown and (gap := next((i for i in range(before + 1, at) if i not in hidden), None)):
            shown.append(gap)
        if at not in hidden:
            shown.append(at)
    return shown


def _blocks(grid: Sequence[Row], marked: Collection[int], declared: Collection[int]) -> Iterator[str]:
    has_title = False
    for side in _side_by_side(grid):
        for start, end in pairwise([*_table_starts(side, marked, declared), len(side)]):
            for rows in _side_by_side(side[start:end]):
                title, *blocks = _titled(rows)
                # An untitled table needs a heading, or it would fall under the previous table's title.
                is_named = len(title) <= _LONGEST_TITLE
                yield markdown.heading(3, (is_named and title) or ("Table" if has_title else ""))
                yield "" if is_named else title
                yield from blocks
                has_title |= bool(title)


def _side_by_side(grid: Sequence[Row]) -> list[Sequence[Row]]:
    """An empty column separates two tables only if their rows do not pair up. Otherwise it is a spacer."""
    is_filled = [any(column) for column in zip(*grid, strict=True)]
    runs = [list(run) for filled, run in groupby(range(len(is_filled)), is_filled.__getitem__) if filled]
    if len(runs) < 2 or min(map(len, runs)) < 2:
        return [grid]
    sides: list[Sequence[Row]] = [[row[run[0] : run[-1] + 1] for row in grid] for run in runs]
    full = [[at for at, row in enumerate(side) if len(distinct(row)) > 1] for side in sides]
    if min(map(len, full)) < 2:
        return [grid]
    # A separate table has row labels in its first column.
    has_names = all(
        side[at][0] and not is_figure(side[at][0])
        for side, rows in zip(sides, full, strict=True)
        for at in rows
    )
    tops = [next(row for row in side if any(row)) for side in sides]
    have_titles = all(len(distinct(top)) == 1 for top in tops)
    share_a_name = len({top[0] for top in tops}) == 1
    differ = len({(rows[0], rows[-1]) for rows in full}) > 1
    return sides if has_names and (have_titles or share_a_name or differ) else [grid]


def _table_starts(grid: Sequence[Row], marked: Collection[int], declared: Collection[int]) -> Iterator[int]:
    """The first row of each table, counting its title."""
    yield 0
    wide = [at for at, row in enumerate(grid) if len(distinct(row)) > 1]
    first = 0  # the current table's header, as an index into `wide`
    for place in range(1, len(wide) - 1):
        before, at, after = wide[place - 1 : place + 2]
        if place - first < 2 and at not in declared:
            continue
        is_marked = at in marked and before not in marked and after not in marked
        if at == before + 1 and at not in declared:
            continue
        between = range(before + 1, at)
        above = [grid[row] for row in wide[max(first + 1, place - _ROWS_SAMPLED) : place]]
        if at in declared or _is_header(grid[at], grid[after], grid[wide[first]], above, is_marked):
            # Lone cells directly below a table are its notes. Those after a gap belong to the next table.
            yield next((row for row in between if not any(grid[row])), before + 1)
            first = place
        elif _may_be_header(grid, at, before, after):
            warn("rows after an empty one were read under the header above them", distinct(grid[at])[0])


def _is_header(row: Row, below: Row, header: Row, above: Sequence[Row], is_marked: bool) -> bool:
    """Whether a row after a gap starts a new table, rather than continuing the table above."""
    names = distinct(row)
    if any(len(name) > _LONGEST_NAME for name in names):
        return False
    shared = sum(bool(name) and name == old for name, old in zip(row, header, strict=True))
    if any(map(is_figure, names)):
        return shared == len(names)
    used = {at for cells in (header, *above) for at, cell in enumerate(cells) if cell}
    is_elsewhere = any(name and below[at] and at not in used for at, name in enumerate(row))
    is_narrower = (
        not any(row[max(used) :]) and not any(below[max(used) :]) and all(r[max(used)] for r in above)
    )
    # Evidence of a header: a cell, or the cell below it, differs in kind from the column above.
    signs = 0.0
    for at, name in enumerate(row):
        kinds = {_kind(cells[at]) for cells in above if cells[at]}
        if name and kinds and below[at]:
            own, next_kind = _kind(name), _kind(below[at])
            if own not in kinds and "word" not in kinds:
                signs += _STRENGTH[min(kinds, key=_STRENGTH.__getitem__)]
            elif next_kind not in kinds | {own}:
                signs += _STRENGTH[next_kind]
    # "Free" may stand among prices, and "KT-300" after "KT-200" is another product.
    is_code = all(re.search(r"\d", cell) for cell in (names[0], distinct(above[-1])[0])) if above else False
    is_data = is_code or any(map(_NO_VALUE.fullmatch, names))
    return is_marked or shared > 0 or is_elsewhere or ((signs >= 1 or is_narrower) and not is_data)


def _may_be_header(grid: Sequence[Row], at: int, before: int, after: int) -> bool:
    """If all the cells are short words, a second table's header cannot be told from a row."""
    rows = (grid[before], grid[at], grid[after])
    is_words = all(_kind(cell) == "word" for row in rows for cell in row if cell)
    return is_words and after == at + 1 and not any(grid[at - 1])


def _kind(cell: str) -> str:
    if is_figure(cell) or cell.isdigit():
        return "figure"
    if "@" in cell or "://" in cell:
        return "address"
    return "sentence" if len(cell) > _LONGEST_NAME or cell.endswith(("?", "？", "。")) else "word"


def _titled(grid: Sequence[Row]) -> Iterator[str]:
    """A table's title, then the table between the notes that people type above and below it."""
    counts = [len(distinct(row)) for row in grid]
    width = max(counts[:_ROWS_SAMPLED], default=0)
    start, end = 0, len(grid)
    while start < min(end, _ROWS_SAMPLED) - 1 and width > 1 and _is_title(grid, start, width):
        start += 1
    while width > 1 and end > start + 1 and counts[end - 1] <= 1:
        end -= 1
    # A lone cell directly below the table is a row whose other cells are empty.
    end = next((at for at in range(end, len(grid)) if not counts[at]), len(grid))
    title, *notes = dict.fromkeys(" ".join(distinct(row)) for row in grid[:start] if any(row)) or [""]
    # Short notes, such as a unit or a period, go with every row.
    caption = markdown.caption(" / ".join(note for note in notes if len(note) <= _LONGEST_NAME))
    yield from [title, *(note for note in notes if len(note) > _LONGEST_NAME), caption]
    yield tables.write(grid[start:end])
    yield from (" ".join(distinct(row)) for row in grid[end:])


def _is_title(grid: Sequence[Row], at: int, width: int) -> bool:
    row, below = grid[at], grid[at + 1]
    count = len(distinct(row))
    if count == 0:
        return True
    later_rows = [cells for cells in grid[at + 1 : at + _ROWS_SAMPLED] if any(cells)]
    left = min((next(i for i, cell in enumerate(cells) if cell) for cells in later_rows), default=0)
    if count > 1:  # such as a unit and a date; but a header may lack a name, and be followed by a gap
        header = next((distinct(cells) for cells in later_rows if len(distinct(cells)) > count), [])
        is_short = count * 2 < width or distinct(row)[0].endswith((":", "："))
        is_separate = not any(below) or (is_short and tables.header_depth([row, *later_rows]) == 1)
        return bool(header) and is_separate and not any(map(is_figure, header))
    if not any(below) or (isinstance(row[left], Merged) and row[left]):
        return True
    if not any(row[: left + 1]):  # a header may leave the cell above the row labels empty
        return width > 2 and tables.header_depth([row, *later_rows]) == 1
    # Above two columns, a lone cell may be a header whose second column has no name.
    return width > 2 or len(distinct(below)) < 2 or not any(map(is_figure, below))
