"""Writes a grid of cells so that each row makes sense alone: merged cells repeated, under one header row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest

from chatloom.documents import markdown
from chatloom.documents.limits import check_cells, check_length

Row = Sequence[str]

_MAX_HEADER_ROWS = 4
_LONGEST_UNIT = 12
_LONGEST_CAPTION = 120
_FIGURE = re.compile(r"[^\w]{0,4}(?:[A-Z]{2,3}\W{0,2})?\d[\d\s.,:/'’%‰()+−–-]*+\S{0,3}")
_PERIOD = re.compile(r"(?:FY ?)?(?:19|20)\d\d(?:年度?|[/–-]\d\d|[AEF])?|\d{1,2}(?:月份?|季度)|\d[QH]")


class Merged(str):
    """A cell that spans others. The same object fills every position that it covers."""


def is_figure(cell: str) -> bool:
    """Whether a cell is a number, an amount or a date. Years and months are not: they often name columns."""
    return bool(_FIGURE.fullmatch(cell)) and not _PERIOD.fullmatch(cell)


def distinct(row: Row) -> list[str]:
    """The non-empty cells, with a merged cell counted once."""
    return [cell for left, cell in pairwise(["", *row]) if cell and not _is_same(left, cell)]


def placed(rows: Iterable[Iterable[tuple[str, int, int]]]) -> Iterator[list[str]]:
    """The grid of a table whose cells give their text, width and height, as in HTML."""
    spanning: dict[int, tuple[str, int]] = {}  # by column: the cell, and its last row
    for position, row in enumerate(rows):
        spanning = {column: span for column, span in spanning.items() if span[1] >= position}
        cells: list[str] = []
        for text, width, height in row:
            while len(cells) in spanning:
                cells.append(spanning[len(cells)][0])
            cell = Merged(text.strip()) if width > 1 or height > 1 else text
            for _ in range(max(width, 1)):
                if height > 1:
                    spanning[len(cells)] = (cell, position + height - 1)
                cells.append(cell)
        rest = range(len(cells), max(spanning, default=-1) + 1)
        yield cells + [spanning[column][0] if column in spanning else "" for column in rest]


def rectangle(rows: Iterable[Row]) -> list[Row]:
    """Rows of one length, with their cells trimmed."""
    grid, length = [], 0
    for row in rows:
        check_length(length := length + len(row) + sum(map(len, row)))
        grid.append([cell if isinstance(cell, Merged) else cell.strip() for cell in row])
    width = max(map(len, grid), default=0)
    check_cells(len(grid) * width)
    return [row + [""] * (width - len(row)) for row in grid]


def write(rows: Iterable[Row], header_rows: int = 0) -> str:
    """`header_rows` is how many rows the file marks as its header, if it does.

    A row that is merged from edge to edge is a title or a note, and the header is repeated below it.
    """
    grid = _without_redundant_columns([row for row in rectangle(rows) if any(row)])
    start = next((at for at, row in enumerate(grid) if not _is_banner(row)), len(grid))
    titles = [row[0] for row in grid[:start]]
    if start == len(grid):
        return markdown.join(titles)
    depth = header_depth(grid[start:], header_rows - start)
    header = [_name(column) for column in zip(*_spread(grid[start : start + depth]), strict=True)]
    sections: list[tuple[list[str], list[Row]]] = [([], [])]
    for row in grid[start + depth :]:
        if not _is_banner(row):
            sections[-1][1].append(row)
        elif sections[-1][1]:
            sections.append(([row[0]], []))
        else:
            sections[-1][0].append(row[0])
    blocks = [title for title in titles if len(title) > _LONGEST_CAPTION]
    for at, (banners, body) in enumerate(sections):
        if at and not body:
            blocks += banners
            continue
        blocks += (banner for banner in banners if len(banner) > _LONGEST_CAPTION)
        short = [text for text in (*titles, *banners) if len(text) <= _LONGEST_CAPTION]
        blocks += [markdown.caption(" / ".join(short)), markdown.table([header, *body])]
    return markdown.join(blocks)


def flattened(rows: Iterable[Row]) -> str:
    """A table within a cell: a line for each row."""
    return "\n".join("; ".join(map(markdown.one_line, distinct(row))) for row in rectangle(rows) if any(row))


def header_depth(grid: Sequence[Row], marked: int = 0) -> int:
    if 1 < marked < len(grid) and marked <= _MAX_HEADER_ROWS:
        return marked
    depth = 1
    while depth < min(len(grid) - 1, _MAX_HEADER_ROWS) and _has_subheads(*grid[depth - 1 : depth + 2]):
        depth += 1
    return depth


def _has_subheads(groups: Row, names: Row, below: Row) -> bool:
    """Whether a row names groups of columns, as "Size" does above "Width" and "Height"."""
    if _is_banner(names):
        return False
    if _are_units(groups, names, below):
        return True
    is_merged = any(_is_same(*pair) for pair in pairwise(groups))
    spread = groups if is_merged else _filled_groups(groups, names)
    grouped = {
        column
        for at in range(1, len(groups))
        if _is_same(spread[at - 1], spread[at]) and names[at] and not _is_same(names[at - 1], names[at])
        for column in (at - 1, at)
    }
    if not grouped:
        return False
    others = [(groups[at], names[at]) for at in range(len(groups)) if at not in grouped]
    # Outside the groups, a column's name fills both rows, or leaves one of them empty.
    is_tall = bool(others) and all(not (upper and lower) or upper == lower for upper, lower in others)
    subheads = [names[at] for at in sorted(grouped)]
    if any(map(is_figure, subheads)):
        return is_merged and any(_is_same(upper, lower) for upper, lower in others)
    if not is_merged and not any(groups[max(grouped) :]) and not (groups[0] and not names[0]):
        is_tall = False  # the gap may be a last column that was given no name
    is_above_figures = any(is_figure(below[at]) for at in grouped)
    recurs = len(set(subheads)) * 2 <= len(subheads)
    is_several = len({id(spread[at]) for at in grouped}) > 1 and all(names)
    return (
        is_tall or (is_several and not others) or (is_above_figures and (recurs or is_merged or is_several))
    )


def _are_units(names: Row, units: Row, below: Row) -> bool:
    """Whether a row only gives the units of the figures below it."""
    filled = [at for at, unit in enumerate(units) if unit]
    return (
        bool(below[0])
        and not units[0]
        and bool(filled)
        and all(
            names[at]
            and len(units[at]) <= _LONGEST_UNIT
            and not is_figure(units[at])
            and is_figure(below[at])
            for at in filled
        )
    )


def _filled_groups(groups: Row, names: Row) -> Row:
    """Fill in group names. Where cells cannot be merged, as in CSV, empty cells follow the name."""
    if len(groups) > 2 and groups[-1] and names[-1] and names[1] and not (groups[1] or names[0]):
        # In a right-aligned header, as in financial reports, a name is above its group's last column.
        return [groups[0], *_filled_groups(groups[:0:-1], names[:0:-1])[::-1]]
    carried: list[str] = []
    for at, group in enumerate(groups):
        continues = at and not group and names[at - 1] and names[at]
        carried.append(carried[-1] if continues else Merged(group))
    return carried


def _spread(header: Sequence[Row]) -> list[Row]:
    upper = [
        groups if any(_is_same(*pair) for pair in pairwise(groups)) else _filled_groups(groups, names)
        for groups, names in pairwise(header)
    ]
    return [*upper, header[-1]]


def _name(column: Row) -> str:
    return " ".join(dict.fromkeys(filter(None, column)))


def _is_same(one: str, other: str) -> bool:
    return one is other and isinstance(one, Merged) and bool(one)


def _is_banner(row: Row) -> bool:
    return len(row) > 1 and _is_same(row[0], row[-1])


def _without_redundant_columns(rows: Sequence[Row]) -> list[Row]:
    """Drop columns that are empty, or that only continue their neighbours' merged cells."""
    kept: list[Row] = []
    for column in zip_longest(*rows, fillvalue=""):
        if kept and _adds_nothing(kept[-1], column) and not _adds_nothing(column, kept[-1]):
            kept[-1] = column
        elif any(column) and not (kept and _adds_nothing(column, kept[-1])):
            kept.append(column)
    return list(zip(*kept, strict=True))


def _adds_nothing(column: Row, neighbour: Row) -> bool:
    return all(not cell or _is_same(cell, beside) for cell, beside in zip(column, neighbour, strict=True))
