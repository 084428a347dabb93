"""Workbooks of Excel 97 to 2003."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import xlrd

from chatloom.documents import markdown
from chatloom.documents.archive import ENCRYPTED
from chatloom.documents.limits import UnreadableError
from chatloom.documents.office import legacy
from chatloom.documents.omissions import COMMENTS, STRUCK, leave_out
from chatloom.documents.spreadsheets import sheets
from chatloom.documents.spreadsheets.number_formats import BUILT_IN, format_value
from chatloom.documents.spreadsheets.sheets import Sheet

_LOCALE_DATES = (14, 22)
# the first bytes of a chart, a PNG and a JPEG
_DRAWINGS = (b"\x09\x08\x10\x00\x00\x06\x20\x00", b"\x89PNG\r\n", b"JFIF\0")
_BOLD = 700
_MARKS = {1: "^", 2: "_"}


def read(data: bytes) -> str:
    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=sys.stderr,
        )
    except Exception as error:  # xlrd raises arbitrary errors on a damaged record
        if "encrypted" in str(error):
            raise UnreadableError(ENCRYPTED) from error
        return legacy.read(data)  # more lenient, but it loses links and strike-outs
    if any(mark in data for mark in _DRAWINGS):
        leave_out("charts and pictures")
    return sheets.workbook(_sheets(book))


def _sheets(book: Any) -> Iterator[Sheet]:
    for source in book.sheets():
        if source.visibility:
            leave_out("hidden sheets", source.name)
            continue
        sheet = Sheet(source.name)
        for row in range(source.nrows):
            for column, cell in enumerate(source.row(row)):
                if cell.value != "":
                    style = book.xf_list[source.cell_xf_index(row, column)]
                    runs = source.rich_text_runlist_map.get((row, column), [])
                    is_emphasised = (
                        book.font_list[style.font_index].weight >= _BOLD or style.background.fill_pattern
                    )
                    sheet.put(row, column, _text(book, cell, style, runs, source.name), bool(is_emphasised))
        sheet.merges = [
            (top, left, bottom - 1, right - 1) for top, bottom, left, right in source.merged_cells
        ]
        sheet.hidden_rows = {at for at, info in source.rowinfo_map.items() if info.hidden}
        sheet.hidden_columns = {at for at, info in source.colinfo_map.items() if info.hidden}
        for link in source.hyperlink_list:
            if link.type == "url":
                sheet.link((link.frowx, link.fcolx, link.lrowx, link.lcolx), link.url_or_path)
        if source.cell_note_map:
            leave_out(COMMENTS, source.name)
        yield sheet


def _text(book: Any, cell: Any, style: Any, runs: list[tuple[int, int]], place: str) -> str:
    key = style.format_key
    own = book.format_map[key].format_str if key in book.format_map and key not in _LOCALE_DATES else ""
    code = own or BUILT_IN.get(key, "")
    if cell.ctype == xlrd.XL_CELL_TEXT:
        text = cell.value
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        text = str(bool(cell.value)).upper()
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        text = xlrd.error_text_from_code.get(cell.value, "#N/A")
    else:
        text = format_value(cell.value, code, bool(book.datemode))
    kept = []
    for (start, font), (end, _) in pairwise([(0, style.font_index), *runs, (len(text), 0)]):
        if not book.font_list[font].struck_out:
            kept.append((text[start:end], _MARKS.get(book.font_list[font].escapement, "") if start else ""))
        elif start < end:
            leave_out(STRUCK, place)
    text = markdown.spans(kept)
    return format_value(text, code) if text and cell.ctype == xlrd.XL_CELL_TEXT else text
