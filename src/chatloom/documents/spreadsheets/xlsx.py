"""Excel workbooks: each cell as it is shown, with the value that was last calculated."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache, reduce
from typing import NamedTuple
from xml.etree.ElementTree import Element

from chatloom.documents import markdown
from chatloom.documents.archive import Archive, is_on, number, value
from chatloom.documents.limits import check_cells, made_progress
from chatloom.documents.office.drawings import Drawings
from chatloom.documents.omissions import COMMENTS, STRUCK, leave_out, warn
from chatloom.documents.spreadsheets import sheets
from chatloom.documents.spreadsheets.number_formats import BUILT_IN, format_value
from chatloom.documents.spreadsheets.sheets import Area, Sheet

_ROWS, _COLUMNS = 2**20, 2**14
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d{1,7})")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_LINK_FORMULA = re.compile(r'HYPERLINK\(\s*"([^"]+)"\s*[,)]', re.IGNORECASE)
_TRUE = ("1", "true")
_MARKS = {"superscript": "^", "subscript": "_"}


class _Style(NamedTuple):
    code: str = ""
    is_struck: bool = False
    is_emphasised: bool = False


Runs = str | list[tuple[str, str, bool | None]]
"""Plain text, or each run's text, mark and whether it is struck out (None if the cell's style decides)."""


def read(data: bytes) -> str:
    return sheets.workbook(_Workbook(Archive(data, "Excel")).sheets())


class _Workbook:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._main = archive.linked("", "officeDocument") or "xl/workbook.xml"
        self._root = archive.xml(self._main)
        if self._root.tag != "workbook":
            raise archive.damaged
        self._is_1904 = any(found.get("date1904") in _TRUE for found in self._root.iter("workbookPr"))
        styles = archive.part(self._main, "styles")
        self._styles = _styles(styles)
        rules = styles.findall("dxfs/dxf")
        self._conditional_formats = {
            str(at)
            for at, rule in enumerate(rules)
            if is_on(rule.find("font/strike")) or rule.find("numFmt") is not None
        }
        """The conditional formats that change what a cell says."""
        strings = archive.linked(self._main, "sharedStrings") or "xl/sharedStrings.xml"
        self._strings = list(map(_runs, archive.stream(strings, "si"))) if strings in archive else []

    def sheets(self) -> Iterator[Sheet]:
        links = self._archive.links(self._main)
        for entry in self._root.iter("sheet"):
            name, (_, part) = entry.get("name", ""), links.get(entry.get("r:id", ""), ("", ""))
            if entry.get("state", "visible") != "visible":
                leave_out("hidden sheets", name)
            elif part not in self._archive:
                leave_out("sheets that are missing from the file", name)
            else:
                yield self._sheet(Sheet(name), part)

    def _sheet(self, sheet: Sheet, part: str) -> Sheet:
        links, row, linked = self._archive.links(part), -1, 0
        for element in self._archive.stream(part, "row", "col", "mergeCell", "hyperlink", "cfRule"):
            is_hidden = element.get("hidden") in _TRUE or "0" in (element.get("ht"), element.get("width"))
            if element.tag == "row":
                row = number(element.get("r"), row + 2, _ROWS) - 1
                self._row(sheet, row, element)
                if row % 1000 == 0:
                    made_progress()
                if is_hidden:
                    sheet.hidden_rows.add(row)
            elif element.tag == "col" and is_hidden:
                first, last = (number(element.get(end), 1, _COLUMNS) for end in ("min", "max"))
                sheet.hidden_columns.update(range(first - 1, last))
            elif element.tag == "cfRule" and element.get("dxfId") in self._conditional_formats:
                warn("rules that strike out or reformat cells were not applied", sheet.name)
            elif element.tag == "mergeCell":
                sheet.merges.append(_area(element.get("ref", "")))
            elif element.tag == "hyperlink" and (link := links.get(element.get("r:id", ""))):
                area, place = _area(element.get("ref", "")), element.get("location")
                check_cells(linked := linked + area[2] - area[0] + 1)
                sheet.link(area, f"{link[1]}#{place}" if place else link[1])
        for kind, target in links.values():
            if kind == "comments":
                leave_out(COMMENTS, sheet.name)
            elif kind == "drawing" and target in self._archive:
                sheet.drawings += Drawings(self._archive, target, sheet.name).blocks(
                    self._archive.xml(target)
                )
            elif kind == "table" and target in self._archive:
                table = self._archive.xml(target)
                if table.get("headerRowCount") != "0":
                    sheet.header_rows.add(_area(table.get("ref", ""))[0])
        return sheet

    def _row(self, sheet: Sheet, row: int, element: Element) -> None:
        column = -1
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789")
            column = _column(letters) if letters else column + 1
            if len(cell):
                style = self._styles.get(cell.get("s", "0"), _Style())
                text = self._text(cell, style, sheet.name)
                if link := _LINK_FORMULA.match(cell.findtext("f", "")):
                    text = markdown.link(text or link[1], link[1])
                sheet.put(row, column, text, style.is_emphasised)

    def _text(self, cell: Element, style: _Style, place: str) -> str:
        kind, stored = cell.get("t", "n"), cell.findtext("v", "")
        runs: Runs = stored
        if kind == "inlineStr" and (inline := cell.find("is")) is not None:
            runs = _runs(inline)
        elif not stored.strip():
            if kind != "str" and cell.find("f") is not None:
                leave_out("formulas that were never calculated. Open the file in Excel and save it", place)
            return ""
        elif kind == "s":
            if (at := number(stored.strip(), 0, len(self._strings))) == len(self._strings):
                raise self._archive.damaged
            runs = self._strings[at]
        elif kind == "b":
            runs = "TRUE" if stored in _TRUE else "FALSE"
        elif kind in ("n", "d") and not style.is_struck:
            return self._number(stored, kind, style.code)
        if isinstance(runs, str):
            if not style.is_struck:
                return runs if kind in ("b", "e") else format_value(runs, style.code)
            runs = [(runs, "", None)]
        kept = [(text, mark) for text, mark, own in runs if not (style.is_struck if own is None else own)]
        if len(kept) < len(runs):
            leave_out(STRUCK, place)
        return format_value(markdown.spans(kept), style.code) if kept else ""

    def _number(self, stored: str, kind: str, code: str) -> str:
        try:
            if kind == "n":
                return format_value(float(stored), code, self._is_1904)
            moment = datetime.fromisoformat(stored).replace(tzinfo=None)
        except ValueError:
            return stored
        return format_value((moment - datetime(1899, 12, 30)) / timedelta(days=1), code) if code else stored


def _styles(root: Element) -> dict[str, _Style]:
    own = {found.get("numFmtId"): found.get("formatCode", "") for found in root.iterfind("numFmts/numFmt")}
    fonts = {str(at): font for at, font in enumerate(root.iterfind("fonts/font"))}
    shaded = {
        str(at)
        for at, fill in enumerate(root.iterfind("fills/fill"))
        if fill.find("patternFill[@patternType='solid']") is not None
    }
    styles = {}
    for at, style in enumerate(root.iterfind("cellXfs/xf")):
        font, key = fonts.get(style.get("fontId", ""), Element("font")), style.get("numFmtId")
        is_emphasised = is_on(font.find("b")) or style.get("fillId") in shaded
        code = own.get(key) or BUILT_IN.get(number(key, 0, 999), "")
        styles[str(at)] = _Style(code, is_on(font.find("strike")), is_emphasised)
    return styles


def _runs(string: Element) -> Runs:
    def text(parent: Element) -> str:
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), parent.findtext("t", ""))

    return [
        (
            text(run),
            _MARKS.get(value(run, "rPr/vertAlign"), ""),
            None if run.find("rPr") is None else is_on(run.find("rPr/strike")),
        )
        for run in string.iterfind("r")
    ] or text(string)


@lru_cache(maxsize=_COLUMNS)
def _column(letters: str) -> int:
    return reduce(lambda total, letter: total * 26 + ord(letter) - ord("A") + 1, letters[:3].upper(), 0) - 1


def _area(reference: str) -> Area:
    corners = [(int(row) - 1, _column(column)) for column, row in _REFERENCE.findall(reference)] or [(-1, -1)]
    return (*corners[0], *corners[-1])
