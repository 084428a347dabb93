"""Excel 2003's XML workbooks, which many systems export under the name .xls."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, fromstring

from chatloom.documents import markdown, text
from chatloom.documents.archive import damaged, number, without_namespaces
from chatloom.documents.limits import check_length
from chatloom.documents.omissions import STRUCK, leave_out
from chatloom.documents.spreadsheets import sheets
from chatloom.documents.spreadsheets.number_formats import format_value
from chatloom.documents.spreadsheets.sheets import Sheet

_NAMED_FORMATS = {"Percent": "0.00%", "Fixed": "0.00", "Standard": "#,##0.00", "Scientific": "0.00E+00"}
_MAX_COUNT = 2**20
_MAX_COLUMNS = 2**14
_NO_DATE = "1899-12-31T"  # what Excel writes before a time of day


def read(data: bytes) -> str:
    check_length(len(data))
    try:
        return sheets.workbook(
            _sheets(without_namespaces(fromstring(text.read(data, is_markup=True).lstrip())))
        )
    except ParseError as error:
        raise damaged("Excel", data) from error


def _sheets(root: Element) -> Iterator[Sheet]:
    styles = {style.get("ID"): style for style in root.iter("Style")}
    for source in root.iter("Worksheet"):
        sheet = Sheet(source.get("Name", ""))
        if "Hidden" in source.findtext("WorksheetOptions/Visible", ""):
            leave_out("hidden sheets", sheet.name)
            continue
        for first, columns in _placed(source, "Column"):
            if columns.get("Hidden") == "1" and first < _MAX_COLUMNS:
                last = first + number(columns.get("Span"), 0, _MAX_COLUMNS)
                sheet.hidden_columns.update(range(first, last + 1))
        for row, cells in _placed(source, "Row"):
            if cells.get("Hidden") == "1":
                sheet.hidden_rows.add(row)
            for column, cell in _placed(cells, "Cell"):
                sheet.put(row, column, _text(cell, styles.get(cell.get("StyleID"), Element("Style"))))
                down, across = (
                    number(cell.get(name), 0, _MAX_COUNT) for name in ("MergeDown", "MergeAcross")
                )
                if down or across:
                    sheet.merges.append((row, column, row + down, column + across))
        yield sheet


def _placed(parent: Element, tag: str) -> Iterator[tuple[int, Element]]:
    at = 0
    for element in parent.iter(tag):
        at = number(element.get("Index"), at + 1, _MAX_COUNT)
        yield at - 1, element
        at += number(element.get("MergeAcross") or element.get("Span"), 0, _MAX_COUNT)


def _text(cell: Element, style: Element) -> str:
    if (data := cell.find("Data")) is None:
        return ""
    if style.find("Font[@StrikeThrough='1']") is not None:
        leave_out(STRUCK)
        return ""
    content, kind = "".join(data.itertext()), data.get("Type")
    code = next((found.get("Format", "") for found in style.iter("NumberFormat")), "")
    if kind == "Number":
        with suppress(ValueError):
            content = format_value(float(content), _NAMED_FORMATS.get(code, code if "0" in code else ""))
    elif kind == "DateTime":
        content = content.removeprefix(_NO_DATE).replace("T", " ")
        content = content.removesuffix(".000").removesuffix(" 00:00:00")
    elif kind == "Boolean":
        content = "TRUE" if content.strip() == "1" else "FALSE"
    return markdown.link(content, cell.get("HRef", ""))
