"""Cuts Markdown into segments that make sense alone: each under its headings, rows under their header."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from typing import Literal

from chatloom.context.internal import sentences
from chatloom.knowledge.records import SegmentDraft
from chatloom.knowledge.settings import MAX_SEGMENT, Chunking

_DEFAULT_BYTES = 1200  # in UTF-8 this is about 300 tokens of English, Chinese or Japanese
_SHORT_DOCUMENT = 2  # a document of up to this many segments has one subject, so it is cut only at headings
_MAX_HEADING = 200

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+\S")
_UNDERLINE = re.compile(r"(={3,}|-{3,})\s*")
_FRONT_MATTER = re.compile(
    r"\s*+(?:---|\+\+\+)[ \t]*+\n"
    r"((?:[ \t]*+(?:#.*)?\n){0,20}+[\"']?\w[\w .-]*+[\"']?[:=].*\n(?:.*\n){0,100}?)"
    r"(?:---|\.\.\.|\+\+\+)[ \t]*+(?:\n|\Z)"
)
_TITLE = re.compile(
    r"^[\"']?title[\"']? *[:=] *(?:[>|][+-]?)?(.*(?:\n[ \t]+\S.*)*)\n", re.MULTILINE | re.IGNORECASE
)
_CAPTION = re.compile(r"\*\*[^*].{0,300}\*\*")
_QUOTES = "\"'"
_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_QUESTION = re.compile(r"q|(standard )?questions?|(标准|常见|用户)?问题?|問題|質問", re.IGNORECASE)
_ANSWER = re.compile(
    r"a|(standard )?answers?|reply|response|(标准)?(答案?|回答|回复)|回覆|答え", re.IGNORECASE
)
_URL = re.compile(r"(?<!\]\()https?://[!-~]+|(?<![\w.+-])[A-Za-z0-9_.+-]+@[A-Za-z0-9-]+\.[A-Za-z0-9.-]+")


def _after(pattern: str) -> Callable[[str], list[int]]:
    return lambda text: [match.end() for match in re.finditer(pattern, text)]


def _sentence_starts(text: str) -> list[int]:
    return [start for start, _ in sentences(text, 0, len(text))][1:]


# Where a text may be cut, coarsest first.
_BREAKS = [_after(r"\n\n+"), _after(r"\n"), _sentence_starts, _after(r"[；，、]|[;,:] +"), _after(r" +")]


@dataclass(frozen=True, slots=True)
class _Block:
    kind: Literal["prose", "code", "table"]
    headings: tuple[str, ...]
    lines: list[str]
    caption: str = ""
    """The bold lines above a table, which each of its segments repeats."""


def split(text: str, chunking: Chunking) -> Iterator[SegmentDraft]:
    text = _prepare(text, chunking)
    drafts: Iterable[SegmentDraft]
    if chunking.whole_document:
        drafts = map(SegmentDraft, _cut(text, MAX_SEGMENT))
    elif chunking.separator:
        drafts = map(SegmentDraft, _cut_at(text, chunking.separator, _size(text, chunking), chunking.overlap))
    else:
        drafts = _by_structure(text, chunking)
    return (with_children(draft, chunking) for draft in drafts)


def with_children(draft: SegmentDraft, chunking: Chunking) -> SegmentDraft:
    if not chunking.child_size or draft.children or draft.answer:
        return draft
    if chunking.child_separator:
        return replace(draft, children=_cut_at(draft.content, chunking.child_separator, chunking.child_size))
    return replace(
        draft, children=_cut(draft.content[len(headings_of(draft.content)) :], chunking.child_size)
    )


def headings_of(content: str) -> str:
    """The heading lines that a segment opens with."""
    match = re.match(r"(#{1,6} .*\n)*", content)
    return match[0] if match else ""


def _prepare(text: str, chunking: Chunking) -> str:
    text = text.replace("\r\n", "\n")
    if chunking.remove_urls:
        text = _URL.sub("", text)
    if chunking.collapse_spaces:
        text = re.sub(r"\n{3,}", "\n\n", re.sub(r"[^\S\n]{2,}", " ", text))
    return text


def _size(text: str, chunking: Chunking) -> int:
    return chunking.size or max(_DEFAULT_BYTES * len(text) // max(len(text.encode()), 1), _DEFAULT_BYTES // 3)


def _by_structure(text: str, chunking: Chunking) -> Iterator[SegmentDraft]:
    is_short = not chunking.size and len(text) <= _SHORT_DOCUMENT * _size(text, chunking)
    for headings, group in groupby(
        _blocks(_expand_front_matter(text).split("\n")), lambda block: block.headings
    ):
        blocks = list(_with_captions(group))
        title = "\n".join(headings) + "\n\n" * bool(headings)
        size = _size("".join(line for block in blocks for line in block.lines), chunking)
        if is_short:
            size = MAX_SEGMENT
        room = max(size - len(title), (size + chunking.overlap) // 2 + 1)
        for is_sheet, run in groupby(blocks, partial(_is_sheet, room=room)):
            if is_sheet:
                for table in run:
                    yield from _rows(table, title + table.caption, max(room - len(table.caption), room // 2))
            else:
                bodies = _pack_evenly(list(_pieces(run, room - chunking.overlap)), room, chunking.overlap)
                yield from (SegmentDraft(title + body) for body in bodies)


def _expand_front_matter(text: str) -> str:
    """Turn front matter into text under its `title`. Left alone, its closing `---` would make a heading."""
    if not (matter := _FRONT_MATTER.match(text)):
        return text
    title = _TITLE.search(matter[1])
    heading = " ".join(title[1].split()).strip(_QUOTES) if title else ""
    fields = re.sub(r"(?m)^#.*\n", "", _TITLE.sub("", matter[1]))  # a comment would read as a heading
    return (f"# {heading}\n\n" if heading else "") + f"{fields}\n{text[matter.end() :]}"


def _blocks(lines: list[str]) -> Iterator[_Block]:
    path: list[tuple[int, str]] = []
    is_bare = False  # the last heading has nothing under it yet
    start = 0
    while start < len(lines):
        line, end = lines[start], start + 1
        next_line = lines[end] if end < len(lines) else ""
        headings = tuple(text for _, text in path)
        if line.strip() and _UNDERLINE.fullmatch(next_line) and not _HEADING.match(line):
            line, end = f"{'#' if next_line[0] == '=' else '##'} {line}", end + 1
        if (heading := _HEADING.match(line)) and len(line) <= _MAX_HEADING:
            level = len(heading[1])
            if is_bare and path[-1][0] >= level:
                yield _Block("prose", headings[:-1], [headings[-1]])
            path = [*(above for above in path if above[0] < level), (level, line.strip())]
            is_bare = True
        elif line.strip():
            kind, end = _extent(lines, start)
            yield _Block(kind, headings, lines[start:end])
            is_bare = False
        start = end
    if is_bare:
        yield _Block("prose", tuple(text for _, text in path[:-1]), [path[-1][1]])


def _with_captions(blocks: Iterable[_Block]) -> Iterator[_Block]:
    bold: list[_Block] = []
    for block in blocks:
        if block.kind == "prose" and len(block.lines) == 1 and _CAPTION.fullmatch(block.lines[0]):
            bold.append(block)
            continue
        if block.kind == "table":
            block = replace(block, caption="".join(f"{above.lines[0]}\n\n" for above in bold[-2:]))
            del bold[-2:]
        yield from [*bold, block]
        bold = []
    yield from bold


def _extent(lines: list[str], start: int) -> tuple[Literal["prose", "code", "table"], int]:
    """The kind of the block that begins at `start`, and the index of the line after it."""
    rest = range(start + 1, len(lines))
    if fence := _FENCE.fullmatch(lines[start]):
        return "code", next((i + 1 for i in rest if lines[i].lstrip().startswith(fence[1])), len(lines))
    if _starts_table(lines, start):
        return "table", next((i for i in rest if "|" not in lines[i]), len(lines))
    return "prose", next((i for i in rest if _ends_prose(lines, i)), len(lines))


def _starts_table(lines: list[str], i: int) -> bool:
    return "|" in lines[i] and i + 1 < len(lines) and bool(_TABLE_RULE.fullmatch(lines[i + 1]))


def _ends_prose(lines: list[str], i: int) -> bool:
    line = lines[i]
    return not line.strip() or bool(_HEADING.match(line) or _FENCE.fullmatch(line)) or _starts_table(lines, i)


def _is_sheet(block: _Block, room: int) -> bool:
    """Whether each row of a table becomes a segment. A small table stays whole, with the text around it."""
    if block.kind != "table" or len(block.lines) < 3:
        return False
    length = len(block.caption) + sum(len(line) + 1 for line in block.lines)
    return length > room or _question_columns(block) is not None


def _question_columns(table: _Block) -> tuple[int, int] | None:
    names = _cells(table.lines[0])
    question = next((i for i, name in enumerate(names) if _QUESTION.fullmatch(name)), None)
    answer = next((i for i, name in enumerate(names) if _ANSWER.fullmatch(name)), None)
    return None if question is None or answer is None else (question, answer)


def _cells(line: str) -> list[str]:
    cells = _CELL_EDGE.split(line.strip().removeprefix("|").removesuffix("|"))
    return [cell.strip().replace("\\|", "|").replace("<br>", "\n") for cell in cells]


def _rows(table: _Block, title: str, room: int) -> Iterator[SegmentDraft]:
    header, rule, *rows = table.lines
    names, columns = _cells(header), _question_columns(table)
    for row in rows:
        cells = _cells(row)
        cells += [""] * (len(names) - len(cells))
        if columns and all(cells[i] for i in columns) and len(row) <= MAX_SEGMENT:
            others = _labelled(names, cells, skip=columns)
            yield SegmentDraft(title + cells[columns[0]], "\n".join([cells[columns[1]], *others]))
        elif len(header) + len(rule) + len(row) + 2 <= room:
            yield SegmentDraft(f"{title}{header}\n{rule}\n{row}")
        else:
            first, *others = _labelled(names, cells) or [""]
            lead = f"{first}\n" if others and len(first) < room // 4 else ""
            for piece in _cut("\n".join(others if lead else [first, *others]), room - len(lead)):
                yield SegmentDraft(title + lead + piece)


def _labelled(names: list[str], cells: list[str], skip: tuple[int, ...] = ()) -> list[str]:
    return [
        f"{names[i]}: {cell}" if i < len(names) and names[i] else cell
        for i, cell in enumerate(cells)
        if cell and i not in skip
    ]


def _pieces(blocks: Iterable[_Block], room: int) -> Iterator[str]:
    for block in blocks:
        text = block.caption + "\n".join(block.lines)
        opening, closing = block.lines[0], block.lines[-1]
        if block.kind == "code" and len(text) > room and len(opening) + len(closing) < room // 4:
            inner = _cut("\n".join(block.lines[1:-1]), room - len(opening) - len(closing) - 2)
            yield from (f"{opening}\n{code}\n{closing}\n\n" for code in inner)
        else:
            yield from _atoms(text + "\n\n", room)


def _cut_at(text: str, separator: str, size: int, overlap: int = 0) -> list[str]:
    # Dify's forms and API carry a line break as a backslash and an n.
    parts = text.split(separator.replace("\\n", "\n"))
    return [piece for part in parts for piece in _cut(part, size, overlap)]


def _cut(text: str, size: int, overlap: int = 0) -> list[str]:
    if len(text.strip()) <= size:
        return [text.strip()] if text.strip() else []
    return list(_pack(_atoms(text, size - overlap), size, overlap))


def _atoms(text: str, size: int, level: int = 0) -> Iterator[str]:
    """Pieces that concatenate to the text, cut at the coarsest breaks that make them short enough."""
    if len(text.rstrip()) <= size:
        yield text
    elif level == len(_BREAKS):
        yield from (text[start : start + size] for start in range(0, len(text), size))
    else:
        for start, end in pairwise([0, *_BREAKS[level](text), len(text)]):
            yield from _atoms(text[start:end], size, level + 1)


def _pack(atoms: Iterable[str], size: int, overlap: int) -> Iterator[str]:
    text = ""
    for atom in atoms:
        needed = len(atom.rstrip())
        if needed and len(text) + needed > size:
            if text.strip():
                yield text.rstrip().lstrip("\n")
            text = _tail(text, min(overlap, size - needed))
        text += atom
    if text.strip():
        yield text.rstrip().lstrip("\n")


def _pack_evenly(atoms: list[str], size: int, overlap: int) -> list[str]:
    """Pack without a tiny last piece, which with its headings would outrank the text before it."""
    full = list(_pack(atoms, size, overlap))
    if len(full) > 1 and len(full[-1]) < size // 3:
        longest = max(len(atom.rstrip()) for atom in atoms) + overlap
        for tenths in range(6, 10):
            even = list(_pack(atoms, max(size * tenths // 10, longest), overlap))
            if len(even) == len(full):
                return even
    return full


def _tail(text: str, most: int) -> str:
    """The end of a piece to repeat in the next, from a sentence's start if there is one."""
    if most <= 0:
        return ""
    tail = text[-most:]
    starts = (found[0] for breaks in _BREAKS if (found := breaks(tail.rstrip())))
    return tail[next(starts, 0) :]
