"""Office's shared drawing language: shapes, tables, charts, diagrams and pictures."""

from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from chatloom.documents import markdown, tables
from chatloom.documents.archive import Archive, number
from chatloom.documents.office import equations
from chatloom.documents.office.numerals import numeral
from chatloom.documents.omissions import HIDDEN, OBJECTS, PICTURES, STRUCK, leave_out
from chatloom.documents.spreadsheets.number_formats import format_value

_TRUE = ("1", "true")
_BOILERPLATE = ("sldNum", "dt", "ftr", "hdr", "sldImg")
_MAX_POINTS = 100_000
_NUMERALS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleNum": "decimalEnclosedCircle",
    "ea1": "chineseCounting",
}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Drawings:
    """The drawings in one part of an archive. `place` names that part in warnings."""

    def __init__(self, archive: Archive, part: str, place: str = "") -> None:
        self._archive, self._place = archive, place
        self._links = archive.links(part)
        self.pictures: list[str] = []
        """The parts that hold the pictures met so far."""

    def blocks(self, parent: Element) -> Iterator[str]:
        return (text for _, text in self.shapes(parent) if text)

    def shapes(self, parent: Element) -> Iterator[tuple[str, str]]:
        """Each shape's role in the slide's layout, and its text."""
        for element in parent:
            tag, name = element.tag, element.find("*/cNvPr")
            if name is not None and name.get("hidden") in _TRUE:
                leave_out(HIDDEN, self._place)
            elif tag == "tbl":
                yield "", self._table(element)
            elif tag == "sp":
                role = next((placeholder.get("type", "") for placeholder in element.iter("ph")), "")
                if role not in _BOILERPLATE:
                    yield role, self._text(element)
            elif tag == "pic":
                yield "alt", self.picture(element, name)
            elif tag == "chart" and (chart := self._linked(element.get("r:id"))) is not None:
                yield "", self._chart(chart)
            elif tag == "relIds" and (diagram := self._linked(element.get("r:dm"))) is not None:
                yield "", "\n".join(filter(None, map(self._text, diagram.iter("pt"))))
            elif tag == "oleObj":
                leave_out(OBJECTS, self._place)
            elif tag != "Fallback":
                yield from self.shapes(element)

    def picture(self, element: Element, name: Element | None) -> str:
        """Record a picture, and return its alt text."""
        is_media = element.find(".//videoFile") is not None or element.find(".//audioFile") is not None
        leave_out(OBJECTS if is_media else PICTURES, self._place)
        keys = (image.get("r:embed") or image.get("r:id", "") for image in element.iter())
        self.pictures += (self._links[key][1] for key in keys if self._links.get(key, ("",))[0] == "image")
        return "" if name is None else markdown.one_line(name.get("descr") or name.get("title") or "")

    def picture_files(self) -> Iterator[bytes]:
        return (self._archive.read(name) for name in dict.fromkeys(self.pictures) if name in self._archive)

    def _linked(self, key: str | None) -> Element | None:
        _, part = self._links.get(key or "", ("", ""))
        return self._archive.xml(part) if part in self._archive else None

    def _table(self, table: Element) -> str:
        def cells(row: Element) -> Iterator[tuple[str, int, int]]:
            for cell in row.iterfind("tc"):
                if cell.get("hMerge") not in _TRUE and cell.get("vMerge") not in _TRUE:
                    width, height = (number(cell.get(name), 1, 1000) for name in ("gridSpan", "rowSpan"))
                    yield self._text(cell), width, height

        return tables.write(tables.placed(map(cells, table.iterfind("tr"))))

    def _text(self, shape: Element) -> str:
        lines: list[str] = []
        counts: dict[int, int] = {}  # by level of indentation
        for paragraph in shape.iter("p"):
            if not (line := markdown.spans(self._spans(paragraph)).strip()):
                continue
            level = next((number(found.get("lvl"), 0, 8) for found in paragraph.iterfind("pPr")), 0)
            count = counts.get(level)
            counts = {above: reached for above, reached in counts.items() if above < level}
            if (automatic := paragraph.find("pPr/buAutoNum")) is not None:
                counts[level] = number(automatic.get("startAt"), 1, 32767) if count is None else count + 1
                line = f"{_label(automatic.get('type', ''), counts[level])} {line}"
            lines.append(line)
        return "\n".join(lines)

    def _spans(self, parent: Element) -> Iterator[markdown.Span]:
        for run in parent:
            if run.tag == "br":
                yield "\n", ""
            elif run.tag == "oMath":
                yield f" {equations.from_office(run)} ", ""
            elif run.tag in ("r", "fld"):
                style = next(run.iterfind("rPr"), Element("rPr"))
                if style.get("strike", "noStrike") != "noStrike":
                    leave_out(STRUCK, self._place)
                    continue
                key = next((link.get("r:id", "") for link in style.iterfind("hlinkClick")), "")
                shift = style.get("baseline", "0")
                text = markdown.link(run.findtext("t", ""), self._links.get(key, ("", ""))[1])
                yield text, "" if shift.startswith("0") else "_" if shift.startswith("-") else "^"
            elif run.tag != "Fallback":
                yield from self._spans(run)

    def _chart(self, chart: Element) -> str:
        """A chart's titles, and a table of its cached values."""
        titles = [self._text(title) or title.findtext(".//v", "") for title in chart.iter("title")]
        names, rows = [""], dict[tuple[str, int], dict[int, str]]()
        for column, series in enumerate(chart.iter("ser"), 1):
            names.append(" ".join(name.text or "" for name in series.iterfind("tx//v")))
            labels = _points(series, "cat") or _points(series, "xVal")
            for at, figure in (_points(series, "val") or _points(series, "yVal")).items():
                rows.setdefault((labels.get(at, str(at + 1)), at), {})[column] = figure
        if not rows:
            leave_out("the values of charts that hold no copy of them", self._place)
        body = (
            [label, *(row.get(at, "") for at in range(1, len(names)))] for (label, _), row in rows.items()
        )
        table = markdown.table(tables.rectangle([names, *body])) if rows else ""
        return markdown.join([markdown.caption(" / ".join(filter(None, titles))), table])


def _label(scheme: str, count: int) -> str:
    style = next((style for start, style in _NUMERALS.items() if scheme.startswith(start)), "decimal")
    layout = next((layout for end, layout in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return layout.format(numeral(count, style))


def _points(series: Element, tag: str) -> dict[int, str]:
    if (source := series.find(tag)) is None:
        return {}
    points, *outer = (
        {number(point.get("idx"), 0, _MAX_POINTS): point.findtext("v", "") for point in level.iter("pt")}
        for level in source.findall(".//lvl") or [source]
    )
    if source.find("numRef") is not None or source.find("numLit") is not None:
        code = source.findtext(".//formatCode", "")
        with suppress(ValueError):
            points = {at: format_value(float(text), code) for at, text in points.items()}
    for groups in outer:  # an outer level names each group at the group's first category
        group = ""
        for at in sorted(points):
            group = groups.get(at, group)
            points[at] = f"{group} {points[at]}"
    return points
