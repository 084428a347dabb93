"""doc, rtf, ppt and xlsb, which anydoc parses."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO

import anydoc
import olefile

from chatloom.documents import markdown, ocr, tables
from chatloom.documents.archive import ENCRYPTED, Archive, damaged
from chatloom.documents.limits import UnreadableError
from chatloom.documents.markdown import Span
from chatloom.documents.office.numerals import numeral
from chatloom.documents.omissions import COMMENTS, OBJECTS, PICTURES, leave_out, warn
from chatloom.documents.spreadsheets import sheets

_WITHDRAWN = "text that is struck out, hidden or deleted"
_FORMAT_WARNINGS = {
    "xlsx": "in this format links and hidden cells are left out, and struck-out text is read as current. "
    "Save it as .xlsx",
    "ppt": "in this format tables lose their columns, and hidden slides and struck-out text are read as "
    "current. Save it as .pptx",
}
_NUMERALS = {
    "lower_alpha": "lowerLetter",
    "upper_alpha": "upperLetter",
    "lower_roman": "lowerRoman",
    "upper_roman": "upperRoman",
}
# anydoc reports only bold, italic and struck-out text. So before it reads a Word file, hidden and deleted
# text is marked as struck out, and superscript as italic, which has no other use here.
_RTF_WORD = re.compile(rb"\\\\|\\(v|deleted|striked|i|super|sub|nosupersub)(-?\d+)?(?![a-zA-Z\d])")
_DOC_STRIKE, _DOC_ITALIC, _DOC_POSITION = 0x0837, 0x0836, 0x2A48
_DOC_WITHDRAWN = (0x0800, 0x083C, 0x2A53)  # deleted, hidden, struck out twice
_DOC_PAGE = 512
# Parts that anydoc skips: the offset of each part's length in a .doc, and its control words in RTF.
_MARGINS = "headers and footers"
_DOC_PARTS = {_MARGINS: 0x54, COMMENTS: 0x5C, "text boxes": 0x64}
_DOC_SEPARATORS = 12  # characters of the header part that are only footnote separators
_RTF_PARTS = {
    _MARGINS: rb"\\(?:header|footer)[lrf]?\b",
    COMMENTS: rb"\\annotation\b",
    OBJECTS: rb"\\objdata\b",
}


def read(data: bytes) -> str:
    is_workbook = data.startswith(b"PK")
    if is_workbook:
        Archive(data, "Office").check_size()
    data = data.lstrip(b"\xef\xbb\xbf \t\r\n")
    kind = anydoc.format_from_bytes(data)
    try:
        document = anydoc.to_document(
            _marked_rtf(data) if kind == "rtf" else _marked_doc(data) if kind == "doc" else data
        )
    except anydoc.EncryptedError as error:
        raise UnreadableError(ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(f"it is too large or too deeply nested to read ({error.limit})") from error
    except anydoc.ConvertError as error:
        raise damaged("Office", data) from error
    if kind in _FORMAT_WARNINGS:
        warn(_FORMAT_WARNINGS[kind])
    writer = _MarkdownWriter(italic_is_superscript=kind in ("rtf", "doc"), is_workbook=kind == "xlsx")
    notes = (f"[^{note.id}]: {' '.join(writer.blocks(note.blocks))}" for note in document.notes)
    text = markdown.join([*writer.blocks(document.blocks), *notes])
    if document.assets:
        leave_out(PICTURES)
    return text or markdown.join(ocr.embedded_text(asset.data for asset in document.assets))


class _MarkdownWriter:
    def __init__(self, italic_is_superscript: bool, is_workbook: bool) -> None:
        self._italic_is_superscript, self._is_workbook = italic_is_superscript, is_workbook

    def blocks(self, blocks: Iterable[anydoc.Block], depth: int = 0, in_cell: bool = False) -> Iterator[str]:
        for block in blocks:
            if block.list:
                for at, item in enumerate(block.list.items, block.list.start):
                    counted = f"{numeral(at, _NUMERALS.get(block.list.marker, ''))}."
                    label = "-" if block.list.marker == "bullet" else item.marker_label or counted
                    first, *rest = list(self.blocks(item.blocks, depth + 1, in_cell)) or [""]
                    yield from [first and f"{'  ' * depth}{label} {first}", *rest]
            elif block.table:
                rows = tables.placed(map(self._cells, block.table.grid))
                write = tables.flattened if in_cell else sheets.write if self._is_workbook else tables.write
                yield write(rows)
            elif block.blocks:
                yield from self.blocks(block.blocks, depth, in_cell)
            else:
                text = block.text or markdown.spans(self._spans(block.content or ())).strip()
                yield markdown.heading(block.level, text) if block.level and not in_cell else text

    def _cells(self, row: Iterable[anydoc.CellSlot]) -> Iterator[tuple[str, int, int]]:
        for cell in filter(None, (slot.cell for slot in row)):
            yield "\n".join(self.blocks(cell.blocks, in_cell=True)), cell.col_span, cell.row_span

    def _spans(self, inlines: Iterable[anydoc.Inline]) -> Iterator[Span]:
        for inline in inlines:
            if inline.style and inline.style.strike:
                leave_out(_WITHDRAWN)
            elif inline.target:
                yield (
                    markdown.link(markdown.spans(self._spans(inline.content or ())), inline.target.value),
                    "",
                )
            elif inline.kind == "note_ref":
                yield f"[^{inline.note_id}]", ""
            elif inline.kind == "checkbox":
                yield markdown.checkbox(bool(inline.checked)), ""
            elif inline.kind == "math":
                yield f"${inline.text}$", ""
            else:
                is_superscript = self._italic_is_superscript and inline.style and inline.style.italic
                yield (
                    "\n" if inline.kind == "line_break" else inline.text or inline.alt or "",
                    "^" if is_superscript else "",
                )


def _marked_rtf(data: bytes) -> bytes:
    def replaced(match: re.Match[bytes]) -> bytes:
        word, is_off = match[1], match[2] == b"0"
        if word is None:
            return match[0]
        if word in (b"v", b"deleted", b"striked"):
            return rb"\strike0" if is_off else rb"\strike"
        if word == b"i":
            return rb"\b0"
        return rb"\i" if word == b"super" and not is_off else rb"\i0"

    for what, word in _RTF_PARTS.items():
        if re.search(word, data):
            leave_out(what)
    return _RTF_WORD.sub(replaced, data)


def _marked_doc(data: bytes) -> bytes:
    """Rewrite the character properties, which [MS-DOC] keeps in pages that the table stream lists."""
    file = BytesIO(data)
    with (
        suppress(OSError, struct.error, IndexError, ValueError),
        olefile.OleFileIO(file, write_mode=True) as ole,
    ):
        main = bytearray(ole.openstream("WordDocument").read())
        for what, at in _DOC_PARTS.items():
            if struct.unpack_from("<I", main, at)[0] > (_DOC_SEPARATORS if what == _MARGINS else 0):
                leave_out(what)
        if any(path[0] == "ObjectPool" for path in ole.listdir()):
            leave_out(OBJECTS)
        table = ole.openstream("1Table" if main[11] & 2 else "0Table").read()
        start, size = struct.unpack_from("<II", main, 0xFA)
        count = (size - 4) // 8
        for page in struct.unpack_from(f"<{count}I", table, start + 4 * (count + 1)):
            base = (page & 0x3FFFFF) * _DOC_PAGE
            runs = main[base + _DOC_PAGE - 1]
            for offset in set(main[base + 4 * (runs + 1) : base + 4 * (runs + 1) + runs]) - {0}:
                _mark_run(main, base + 2 * offset)
        ole.write_stream("WordDocument", bytes(main))
        return file.getvalue()
    warn("hidden and deleted text could not be told from the rest. Save it as .docx")
    return data


def _mark_run(main: bytearray, start: int) -> None:
    at, end = start + 1, start + 1 + main[start]
    is_struck = is_superscript = False
    while at + 2 < end:
        code, operand = struct.unpack_from("<HB", main, at)
        is_struck |= code in (*_DOC_WITHDRAWN, _DOC_STRIKE) and operand in (1, 0x81)
        is_superscript |= code == _DOC_POSITION and operand == 1
        if is_struck and code in (*_DOC_WITHDRAWN, _DOC_STRIKE):
            struct.pack_into("<HB", main, at, _DOC_STRIKE, 1)
        elif code in (_DOC_POSITION, _DOC_ITALIC):
            struct.pack_into("<HB", main, at, _DOC_ITALIC, is_superscript)
        at += 2 + (1, 1, 2, 4, 2, 2, 1 + operand, 3)[code >> 13]
