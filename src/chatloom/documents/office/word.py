"""Word documents: the body with everything in its place, then the notes, headers and footers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from chatloom.documents import html, mail, markdown, ocr, tables
from chatloom.documents.archive import Archive, is_on, number, value
from chatloom.documents.markdown import Span
from chatloom.documents.office import equations
from chatloom.documents.office.drawings import Drawings
from chatloom.documents.office.symbols import symbol
from chatloom.documents.office.word_numbering import Numbering
from chatloom.documents.omissions import COMMENTS, HIDDEN, OBJECTS, STRUCK, leave_out
from chatloom.documents.tables import Merged

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Properties, the fallback copy of a text box, and ruby text.
_NOT_TEXT = ("pPr", "rPr", "sdtPr", "Fallback", "rt")
_DELETED = ("del", "moveFrom")
_DELETIONS = "tracked deletions"
_NOT_SHOWN = {"vanish": HIDDEN, "strike": STRUCK, "dstrike": STRUCK}
_MARKS = {"superscript": "^", "subscript": "_"}
_BACKGROUNDS = ("background", "anchor", "pict")  # what may lie behind white text
_NOTES = {"footnote": "", "endnote": "e"}
_BODY_LEVEL = 9
_MAX_COLUMNS = 63
_DEEPEST_STYLE = 30
_LINK_FIELD = re.compile(r'\s*HYPERLINK\s+"?([^"\s]+)')
_PAGE_FIELD = re.compile(r"\s*(?:NUM|SECTION)?PAGES?\b")


def read(data: bytes) -> str:
    archive = Archive(data, "Word")
    main = archive.linked("", "officeDocument")
    root = archive.xml(main)
    body = root.find("body")
    if body is None:
        raise archive.damaged
    styles = {style.get("styleId", ""): style for style in archive.part(main, "styles").iter("style")}
    numbering = Numbering(archive.part(main, "numbering"), styles)

    def story(part: str) -> _Story:
        return _Story(archive, part, styles, numbering)

    text = story(main)
    margins = [
        part
        for kind, part in archive.links(main).values()
        if kind in ("header", "footer") and part in archive
    ]
    margin_roots = list(map(archive.xml, margins))
    if not any(found.tag in _BACKGROUNDS for tree in (root, *margin_roots) for found in tree.iter()):
        text.on_white = set(body.iterfind("p"))
    blocks = list(text.blocks(body))
    if not text.has_words:
        blocks += ocr.embedded_text(text.drawings.picture_files())
    for kind, prefix in _NOTES.items():
        notes = story(archive.linked(main, f"{kind}s"))
        blocks += (
            f"[^{prefix}{note.get('id')}]: {' '.join(notes.blocks(note))}"
            for note in archive.part(main, f"{kind}s")
            if (kind, note.get("id")) in text.cited
        )
    lines = (
        block
        for part, tree in zip(margins, margin_roots, strict=True)
        for block in story(part).blocks(tree, is_margin=True)
    )
    return markdown.join([*blocks, *dict.fromkeys(lines)])


@dataclass(slots=True)
class _Field:
    """A field's runs hold its instruction, and then the result that is shown."""

    instruction: str = ""
    is_result: bool = False
    start: int = 0
    """The index of the result's first span in the paragraph."""


class _Story:
    """The text of one part: the body, the notes, or a header."""

    def __init__(self, archive: Archive, part: str, styles: dict[str, Element], numbering: Numbering) -> None:
        self._archive, self._styles, self._numbering = archive, styles, numbering
        self._links = archive.links(part)
        self._style_chains: dict[str, list[Element]] = {}
        self._fields: list[_Field] = []
        self._floating: list[str] = []  # text boxes and charts, which follow their paragraph
        self.drawings = Drawings(archive, part)
        self.cited: set[tuple[str, str | None]] = set()
        self.has_words = False
        self.on_white: set[Element] = set()
        """The paragraphs with no background, in which white text is invisible."""
        self._is_on_white = False

    def blocks(self, parent: Element, in_cell: bool = False, is_margin: bool = False) -> Iterator[str]:
        for element in _within(parent, "p", "tbl", "altChunk"):
            if element.tag == "tbl":
                rows = list(_within(element, "tr"))
                marked = next((at for at, row in enumerate(rows) if not is_on(row.find("trPr/tblHeader"))), 0)
                yield (
                    tables.flattened(self._rows(rows)) if in_cell else tables.write(self._rows(rows), marked)
                )
            elif element.tag == "altChunk":
                yield self._imported(element)
            else:
                text = self._paragraph(element, in_cell)
                floating, self._floating = self._floating, []
                # "Page 1 of 9" means nothing in text that has no pages.
                if not (is_margin and _has_page_number(element) and len(text.encode()) <= 24):
                    yield from filter(None, [text, *floating])

    def _imported(self, chunk: Element) -> str:
        """Report generators embed a web page, which Word converts when it opens the file."""
        _, part = self._links.get(chunk.get("r:id", ""), ("", ""))
        if part.lower().endswith((".htm", ".html", ".xhtml", ".mht")):
            return (mail if part.lower().endswith(".mht") else html).read(self._archive.read(part))  # type: ignore[no-any-return]
        leave_out(OBJECTS)
        return ""

    def _rows(self, rows: list[Element]) -> Iterator[list[str]]:
        above: list[str] = []
        for row in rows:
            if row.find("trPr/del") is not None:
                leave_out(_DELETIONS)
                continue
            cells = [""] * number(value(row, "trPr/gridBefore"), 0, _MAX_COLUMNS)
            for cell in _within(row, "tc"):
                down, across = cell.find("tcPr/vMerge"), cell.find("tcPr/hMerge")
                width = number(value(cell, "tcPr/gridSpan"), 1, _MAX_COLUMNS)
                if down is not None and down.get("val") != "restart" and len(cells) < len(above):
                    text = above[len(cells)]
                elif across is not None and across.get("val") != "restart" and cells:
                    text = cells[-1]
                else:
                    text = "\n".join(self.blocks(cell, in_cell=True))
                    text = Merged(text) if width > 1 or down is not None or across is not None else text
                cells += [text] * width
            yield (above := cells)

    def _style_chain(self, key: str) -> list[Element]:
        """A style, followed by the styles that it is based on."""
        if key not in self._style_chains:
            chain = self._style_chains[key] = []
            style = self._styles.get(key)
            while style is not None and style not in chain and len(chain) < _DEEPEST_STYLE:
                chain.append(style)
                style = self._styles.get(value(style, "basedOn"))
        return self._style_chains[key]

    def _paragraph(self, paragraph: Element, in_cell: bool) -> str:
        key = value(paragraph, "pPr/pStyle")
        styles, spans = self._style_chain(key), list[Span]()
        for field in self._fields:
            field.start = 0
        is_shaded = any(source.find("pPr/shd") is not None for source in [paragraph, *styles])
        self._is_on_white = paragraph in self.on_white and not is_shaded
        self._add(paragraph, styles, spans)
        text = markdown.spans(spans).strip()

        def inherited(path: str) -> str:
            return next(filter(None, (value(element, path) for element in [paragraph, *styles])), "")

        # A paragraph whose mark is deleted or hidden takes no number.
        mark = next(paragraph.iterfind("pPr/rPr"), Element("rPr"))
        if not text and any(is_on(mark.find(name)) for name in (*_DELETED, "vanish")):
            return ""
        list_id = inherited("pPr/numPr/numId")
        depth = number(inherited("pPr/numPr/ilvl"), self._numbering.depth_of(list_id, key), 8)
        label = self._numbering.label(list_id, depth)
        if not text:
            return ""
        name = inherited("name").lower()
        named = re.fullmatch(r"heading (\d)", name)
        level = int(named[1]) - 1 if named else number(inherited("pPr/outlineLvl"), _BODY_LEVEL, _BODY_LEVEL)
        if (name == "title" or level < _BODY_LEVEL) and not in_cell:
            return markdown.heading(1 if name == "title" else level + 1, f"{label.strip('-')} {text}")
        return f"{'  ' * depth}{label} {text}" if label else text

    def _add(self, parent: Element, styles: list[Element], spans: list[Span]) -> None:
        for element in parent:
            tag, start = element.tag, len(spans)
            if tag == "r":
                self._run(element, styles, spans)
            elif tag in ("oMath", "oMathPara"):
                spans.append(
                    (
                        equations.spaced_after(spans[-1][0] if spans else "", equations.from_office(element)),
                        "",
                    )
                )
            elif tag in _DELETED:
                leave_out(_DELETIONS)
            elif tag not in _NOT_TEXT:
                self._add(element, styles, spans)
                if link := self._links.get(element.get("r:id", "")):
                    anchor = element.get("anchor")
                    _link(spans, start, f"{link[1]}#{anchor}" if anchor else link[1])
                elif field := _LINK_FIELD.match(element.get("instr", "")):
                    _link(spans, start, field[1])

    def _run(self, run: Element, styles: list[Element], spans: list[Span]) -> None:
        sources = [run, *self._style_chain(value(run, "rPr/rStyle")), *styles]
        properties = {
            found.tag: found for source in reversed(sources) for own in source.findall("rPr") for found in own
        }
        omission = next((what for name, what in _NOT_SHOWN.items() if is_on(properties.get(name))), "")
        is_white = "color" in properties and properties["color"].get("val", "").upper() == "FFFFFF"
        if (
            is_white
            and self._is_on_white
            and not properties.keys() & {"shd", "highlight", "outline", "textOutline"}
        ):
            omission = HIDDEN
        mark = _MARKS.get(properties["vertAlign"].get("val", ""), "") if "vertAlign" in properties else ""
        font = properties["rFonts"].get("ascii", "") if "rFonts" in properties else ""
        for element in run:
            if element.tag == "fldChar":
                self._field(element, spans)
            elif element.tag == "instrText" and self._fields:
                self._fields[-1].instruction += element.text or ""
            elif element.tag == "commentReference":
                leave_out(COMMENTS)
            elif element.tag in _NOT_TEXT or not all(field.is_result for field in self._fields):
                continue
            elif omission:
                leave_out(omission)
            elif element.tag == "ruby":
                self._add(element, styles, spans)
            else:
                spans.append((self._content(element, font), mark))

    def _content(self, element: Element, font: str) -> str:
        tag = element.tag
        if tag == "t":
            self.has_words |= bool((element.text or "").strip())
            return symbol(element.text or "", font)
        if tag == "sym" and re.fullmatch(r"[0-9A-Fa-f]{1,4}", code := element.get("char", "")):
            return symbol(chr(int(code, 16)), element.get("font", ""))
        if (kind := tag.removesuffix("Reference")) in _NOTES and kind != tag:
            self.cited.add((kind, element.get("id")))
            return f"[^{_NOTES[kind]}{element.get('id')}]"
        if tag == "object":
            leave_out(OBJECTS)
        elif tag in ("drawing", "pict", "AlternateContent"):
            return self._drawing(element)
        return _CHARACTERS.get(tag, "")

    def _drawing(self, drawing: Element) -> str:
        """The alt text of a drawing's pictures. Its other content is kept to follow the paragraph."""
        floating, fields, self._floating, self._fields = self._floating, self._fields, [], []
        labels = []
        for element in _within(drawing, "txbxContent", "pic", "imagedata", "chart", "relIds"):
            if element.tag == "txbxContent":
                floating += self.blocks(element)
            elif element.tag in ("pic", "imagedata"):
                labels.append(self.drawings.picture(element, drawing.find(".//docPr")))
            else:
                holder = Element("graphic")
                holder.append(element)
                floating += self.drawings.blocks(holder)
        self._floating, self._fields = floating, fields
        return "".join(f" {label} " for label in dict.fromkeys(labels) if label)

    def _field(self, character: Element, spans: list[Span]) -> None:
        kind = character.get("fldCharType")
        if kind == "begin":
            self._fields.append(_Field())
            spans.append((_form_value(character), ""))
        elif self._fields and kind == "separate":
            self._fields[-1].is_result, self._fields[-1].start = True, len(spans)
        elif self._fields:
            field = self._fields.pop()
            if field.is_result and (link := _LINK_FIELD.match(field.instruction)):
                _link(spans, field.start, link[1])


def _form_value(field: Element) -> str:
    """The value of a check box or a drop-down list, which have no result among their runs."""
    if (box := field.find("ffData/checkBox")) is not None:
        return markdown.checkbox(is_on(next(box.iterfind("checked"), box.find("default"))))
    choices = [entry.get("val", "") for entry in field.iterfind("ffData/ddList/listEntry")]
    chosen = value(field, "ffData/ddList/result") or value(field, "ffData/ddList/default")
    return choices[number(chosen, 0, len(choices) - 1)] if choices else ""


def _has_page_number(paragraph: Element) -> bool:
    instructions = (
        found.text if found.tag == "instrText" else found.get("instr") for found in paragraph.iter()
    )
    return any(map(_PAGE_FIELD.match, filter(None, instructions)))


def _link(spans: list[Span], start: int, target: str) -> None:
    spans[start:] = [(markdown.link(markdown.spans(spans[start:]), target), "")]


def _within(parent: Element, *tags: str) -> Iterator[Element]:
    """The nearest descendants with these tags, through content controls and other wrappers."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag in _DELETED:
            leave_out(_DELETIONS)
        elif child.tag not in _NOT_TEXT:
            yield from _within(child, *tags)
