"""OpenDocument text, presentations and spreadsheets."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from chatloom.documents import markdown, ocr, tables
from chatloom.documents.archive import ENCRYPTED, Archive, number, resolve_path
from chatloom.documents.limits import UnreadableError, check_cells
from chatloom.documents.markdown import Span
from chatloom.documents.office import equations
from chatloom.documents.office.numerals import BY_EXAMPLE, numeral
from chatloom.documents.omissions import COMMENTS, HIDDEN, OBJECTS, PICTURES, STRUCK, leave_out
from chatloom.documents.spreadsheets import sheets
from chatloom.documents.spreadsheets.sheets import Sheet

_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_NOT_TEXT = ("note-citation", "ruby-text", "number", "forms", "table-of-content-source")
_LEFT_OUT = {
    "annotation": COMMENTS,
    "deletion": "tracked deletions",
    "object-ole": OBJECTS,
    "plugin": OBJECTS,
}
_BOILERPLATE = ("page-number", "date-time", "footer", "header")
_MANIFEST = "META-INF/manifest.xml"
_MAX_COUNT = 2**20
_LEVELS = 10


def read(data: bytes) -> str:
    archive = Archive(data, "OpenDocument")
    if _MANIFEST in archive and b"encryption-data" in archive.read(_MANIFEST):
        raise UnreadableError(ENCRYPTED)
    content = archive.xml("content.xml")
    styles = archive.xml("styles.xml") if "styles.xml" in archive else Element("styles")
    document = _Document(archive, [styles, content])
    if (workbook := content.find("body/spreadsheet")) is not None:
        return sheets.workbook(filter(None, map(document.sheet, workbook.iterfind("table"))))
    text = markdown.join(block for body in content.findall("body") for block in document.blocks(body))
    text = text or markdown.join(ocr.embedded_text(map(archive.read, document.pictures)))
    margins = (
        part for part in styles.iterfind(".//master-page/*") if part.tag.startswith(("header", "footer"))
    )
    lines = (
        line for part in margins if part.find(".//page-number") is None for line in document.blocks(part)
    )
    return markdown.join([text, *dict.fromkeys(lines)])


class _Document:
    def __init__(self, archive: Archive, roots: list[Element]) -> None:
        self._archive = archive
        self._styles = {style.get("name"): style for root in roots for style in root.iter("style")}
        self._lists = {style.get("name"): style for root in roots for style in root.iter("list-style")}
        self._outline = next((style for root in roots for style in root.iter("outline-style")), Element(""))
        self._chapters: list[int] = []
        self._counts: dict[str | Element, list[int]] = {}  # each list's counters, by its id and by its style
        self._properties: dict[str | None, dict[str, str]] = {}
        self._floating: list[str] = []  # frames, which follow their paragraph
        self.pictures: dict[str, None] = {}

    def blocks(self, parent: Element, inherited: dict[str, str] | None = None) -> Iterator[str]:
        """`inherited` holds the text properties of the enclosing cell, if there is one."""
        for element in parent:
            tag, own = element.tag, self._style(element)
            if tag in _LEFT_OUT:
                leave_out(_LEFT_OUT[tag])
            elif tag == "page" and own.get("visibility") == "hidden":
                leave_out("hidden slides", element.get("name", ""))
            elif tag == "section" and element.get("display") == "none":
                leave_out(HIDDEN)
            elif tag in ("h", "p"):
                yield from self._paragraph(element, None, inherited or {})
            elif tag == "list":
                yield from self._list(element, None, [], 0)
            elif tag == "frame" and element.get("class") == "title":
                yield markdown.heading(2, " ".join(self.blocks(element)))
            elif tag == "frame" and element.get("class") not in _BOILERPLATE:
                yield from self._frame(element)
            elif tag == "table":
                rows = tables.placed(map(self._cells, _rows(element)))
                marked = len(element.findall("table-header-rows/table-row"))
                yield tables.write(rows, marked) if inherited is None else tables.flattened(rows)
            elif tag not in (*_NOT_TEXT, "frame"):
                yield from self.blocks(element, inherited)

    def sheet(self, table: Element) -> Sheet | None:
        sheet = Sheet(table.get("name", ""))
        if self._style(table).get("display") == "false":
            leave_out("hidden sheets", sheet.name)
            return None
        defaults: dict[int, Element] = {}
        for columns, element in _repeated(table.iter("table-column"), "columns", 2**14):
            defaults |= dict.fromkeys(columns, element)
            if element.get("visibility", "visible") != "visible":
                sheet.hidden_columns.update(columns)
        count = 0
        for rows, row in _repeated(_rows(table), "rows", _MAX_COUNT):
            for columns, cell in _repeated(iter(row), "columns", 2**14):
                sheet.drawings += (block for frame in cell.iterfind("frame") for block in self._frame(frame))
                cell[:] = [child for child in cell if child.tag != "frame"]
                if cell.tag != "table-cell" or not len(cell) or not columns:
                    continue
                style = self._style(cell) or self._style(
                    defaults.get(columns[0], cell), "default-cell-style-name"
                )
                text = "\n".join(self.blocks(cell, style))
                check_cells(count := count + len(rows) * len(columns))
                height, width = (
                    number(cell.get(f"number-{axis}-spanned"), 1, _MAX_COUNT) for axis in ("rows", "columns")
                )
                for at, column in ((at, column) for at in rows for column in columns):
                    sheet.put(at, column, text, style.get("font-weight") == "bold")
                    if height * width > 1:
                        sheet.merges.append((at, column, at + height - 1, column + width - 1))
                if row.get("visibility", "visible") != "visible":
                    sheet.hidden_rows.update(rows)
        sheet.drawings += (block for shapes in table.iterfind("shapes") for block in self.blocks(shapes))
        return sheet

    def _style(self, element: Element, attribute: str = "style-name") -> dict[str, str]:
        name = element.get(attribute)
        if name not in self._properties:
            self._properties[name] = {}  # a style may name itself as its parent
            if name and (style := self._styles.get(name)) is not None:
                own = {key: value for group in style for key, value in group.attrib.items()}
                self._properties[name] = self._style(style, "parent-style-name") | style.attrib | own
        return self._properties[name]

    def _cells(self, row: Element) -> Iterator[tuple[str, int, int]]:
        for columns, cell in _repeated(row.iterfind("table-cell"), "columns", 1000):
            width, height = (
                number(cell.get(f"number-{axis}-spanned"), 1, 1000) for axis in ("columns", "rows")
            )
            yield from [("\n".join(self.blocks(cell, {})), width, height)] * len(columns)

    def _frame(self, frame: Element) -> Iterator[str]:
        """A frame's first child is its content. Any later child is only a preview of that."""
        first = next(iter(frame), frame)
        target = resolve_path("", first.get("href", ""))
        if first.tag == "object" and f"{target}/content.xml" in self._archive:
            inner = self._archive.xml(f"{target}/content.xml")
            if inner.tag == "math":
                yield equations.from_mathml(inner)
            else:  # a chart, which keeps its values in a table
                yield from (block for body in inner.findall("body") for block in self.blocks(body))
        elif first.tag == "image":
            leave_out(PICTURES)
            self.pictures |= {target: None} if target in self._archive else {}
            yield frame.findtext("desc") or frame.findtext("title") or ""
        else:
            yield from self.blocks(frame)

    def _list(self, element: Element, style: Element | None, counts: list[int], depth: int) -> Iterator[str]:
        if not depth:
            style = self._lists.get(element.get("style-name"))
            continues = style if element.get("continue-numbering") == "true" else element.get("continue-list")
            counts = self._counts.get("" if continues is None else continues, [])
            self._counts |= {key: counts for key in (style, element.get("id")) if key is not None}
        for item in element:
            for at, child in enumerate(item):
                if child.tag == "list":
                    yield from self._list(child, style, counts, depth + 1)
                elif child.tag in ("p", "h"):
                    is_counted = at == 0 and item.tag == "list-item"
                    label = _label(style, counts, depth, item.get("start-value")) if is_counted else ""
                    yield from self._paragraph(child, "  " * depth + label, {})

    def _paragraph(self, element: Element, label: str | None, inherited: dict[str, str]) -> Iterator[str]:
        outer, self._floating = self._floating, []
        text = markdown.spans(self._spans(element, inherited)).strip()
        floating, self._floating = self._floating, outer
        if element.tag == "h":
            level = max(number(element.get("outline-level"), 1, _LEVELS), 1)
            is_unnumbered = (
                element.get("is-list-header") == "true" or self._style(element).get("list-style-name") == ""
            )
            if label is None and not is_unnumbered:
                label = _label(self._outline, self._chapters, level - 1, element.get("start-value"))
            text = text and markdown.heading(level, f"{(label or '').strip(' -')} {text}")
        elif text and label:
            text = f"{label} {text}"
        yield from filter(None, [text, *floating])

    def _spans(self, element: Element, inherited: dict[str, str]) -> Iterator[Span]:
        style = inherited | self._style(element)
        is_hidden = style.get("display") == "none"
        is_shown = not is_hidden and style.get("text-line-through-style", "none") == "none"
        position = style.get("text-position", "0")
        mark = "" if position.startswith("0") else "_" if position.startswith(("sub", "-")) else "^"

        def own(text: str | None) -> Iterator[Span]:
            if is_shown:
                yield text or "", mark
            elif text:
                leave_out(HIDDEN if is_hidden else STRUCK)

        yield from own(_CHARACTERS.get(element.tag, "") + (element.text or ""))
        for child in element:
            if child.tag in _LEFT_OUT or (child.tag == "hidden-text" and child.get("is-hidden") == "true"):
                leave_out(_LEFT_OUT.get(child.tag, HIDDEN))
            elif child.tag == "note":
                yield from own(f" ({' '.join(self.blocks(child))})")
            elif child.tag == "a":
                yield markdown.link(markdown.spans(self._spans(child, style)), child.get("href", "")), ""
            elif child.tag in ("frame", "custom-shape", "g"):
                blocks = list(self._frame(child) if child.tag == "frame" else self.blocks(child))
                if child.get("anchor-type") == "as-char" and len(blocks) == 1 and "\n" not in blocks[0]:
                    yield f" {blocks[0]} ", ""
                else:
                    self._floating += blocks
            elif child.tag not in _NOT_TEXT:
                yield from self._spans(child, style)
            yield from own(child.tail)


def _label(style: Element | None, counts: list[int], depth: int, start: str | None) -> str:
    """Count an item at this depth, and return its number or its bullet."""
    levels = {number(level.get("level"), 1, _LEVELS) - 1: level for level in ([] if style is None else style)}
    level = levels.get(depth, Element(""))
    is_new = len(counts) <= depth
    counts += (
        number(levels.get(at, level).get("start-value"), 1, _MAX_COUNT)
        for at in range(len(counts), depth + 1)
    )
    counts[depth:] = [number(start, counts[depth] + (not is_new), _MAX_COUNT)]
    if level.get("num-format") is None:
        return "-"
    first = max(depth + 1 - number(level.get("display-levels"), 1, _LEVELS), 0)
    styles = (
        BY_EXAMPLE.get(levels.get(at, level).get("num-format", "")[:1], "") for at in range(first, depth + 1)
    )
    text = ".".join(filter(None, map(numeral, counts[first:], styles)))
    return text and f"{level.get('num-prefix', '')}{text}{level.get('num-suffix', '')}".strip()


def _rows(parent: Element) -> Iterator[Element]:
    for child in parent:
        if child.tag == "table-row":
            yield child
        elif child.tag in ("table-header-rows", "table-rows", "table-row-group"):
            yield from _rows(child)


def _repeated(elements: Iterator[Element], axis: str, most: int) -> Iterator[tuple[range, Element]]:
    """Each element with the rows or columns that it fills."""
    at = 0
    for element in elements:
        end = min(at + number(element.get(f"number-{axis}-repeated"), 1, most), most)
        yield range(at, end), element
        at = end
