"""PDF: the text that each page shows, with its links and form fields; by OCR where a page is a scan."""

import ctypes
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from chatloom.documents import markdown, ocr
from chatloom.documents.archive import ENCRYPTED
from chatloom.documents.limits import MAX_PAGES, UnreadableError, check_length, made_progress
from chatloom.documents.omissions import COMMENTS, HIDDEN, OBJECTS, leave_out, warn
from chatloom.documents.pdf.graphics import Graphics
from chatloom.documents.pdf.page_layout import Box, Line, Word, lines_in_order, place
from chatloom.documents.pdf.page_text import PageContent, as_markdown
from chatloom.documents.pdf.words import Words

raw = pdfium.raw

_MAX_STAMP = 100  # characters; less text than this on a picture is only a scanner's mark or a page number
_MAX_GARBLED = 0.8
_OCR_SCALE = 200 / 72
# pdfium gives these two for a hyphen at a line's end. Between lowercase letters it usually splits a word.
_SOFT_HYPHEN = re.compile("(?<=[a-zà-ÿ])[\x02\ufffe](?=[a-zà-ÿ]|$)")
# Some programs write a character as the radical with the same glyph, which no search would find.
_AS_TYPED = str.maketrans(
    "⺟⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳\x02\ufffe",
    "母民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟--",
) | {code: ord(unicodedata.normalize("NFKC", chr(code))) for code in range(0x2F00, 0x2FD6)}
# Ligatures, and the shapes that Arabic letters take within a word.
_SHAPED = re.compile("[\ufb00-\ufdf0\ufe70-\ufefc]+")


def read(data: bytes) -> str:
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            text = as_markdown(_pages(document))
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        damaged = "not a whole PDF file: it is damaged, cut short or misnamed"
        raise UnreadableError(ENCRYPTED if is_locked else damaged) from error
    if not text:
        remedy = "OCR found none either" if ocr.is_available() else ocr.REMEDY
        raise UnreadableError(f"it holds no text that can be read, so it may be scanned. {remedy}")
    return text


def as_typed(text: str) -> str:
    unshaped = _SHAPED.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _SOFT_HYPHEN.sub("", unshaped).translate(_AS_TYPED)


def _pages(document: Any) -> Iterator[PageContent]:
    if len(document) > MAX_PAGES:
        raise UnreadableError(f"longer than the limit of {MAX_PAGES:,} pages")
    if document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        leave_out("what only its XFA form holds. Print it to a new PDF")
    if document.count_attachments():
        leave_out(OBJECTS)
    document.init_forms()
    length, has_text = 0, False
    for position in range(len(document)):
        with closing(document[position]) as page, closing(page.get_textpage()) as layer:
            check_length(length := length + layer.count_chars())
            found, is_whole = _PdfPage(document, page, f"page {position + 1}").read(layer)
        has_text |= is_whole and bool(found.lines)
        made_progress()
        yield found
    if not has_text and not ocr.is_available():  # a scanner's stamps are not the document
        raise UnreadableError(f"it holds no text that can be read, so it may be scanned. {ocr.REMEDY}")


class _PdfPage:
    def __init__(self, document: Any, page: Any, name: str) -> None:
        self._document, self._page, self._name = document, page, name
        self._graphics = Graphics(page)
        self._links: list[tuple[Box, str]] = []
        self._values: list[Word] = []
        self._strikes: list[Box] = []
        for at in range(raw.FPDFPage_GetAnnotCount(page)):
            if annotation := raw.FPDFPage_GetAnnot(page, at):
                self._read_annotation(annotation)
                raw.FPDFPage_CloseAnnot(annotation)

    def read(self, layer: Any) -> tuple[PageContent, bool]:
        """The page's content, and whether that is real text rather than a stamp on a scan."""
        graphics = self._graphics
        words = list(source := Words(layer, graphics, self._strikes, self._name))
        shown = [word._replace(text=as_typed(word.text)) for word in words if graphics.shows(word)]
        if len(shown) < len(words):
            leave_out(HIDDEN, self._name)
        lines = lines_in_order(self._linked(shown))
        length = sum(len(word.text) for word in shown)
        is_scan = length < _MAX_STAMP and graphics.is_picture
        is_garbled = source.garbled > _MAX_GARBLED * (source.garbled + length)
        if (is_scan or is_garbled) and ocr.is_available():
            scale = min(_OCR_SCALE, ocr.LONGEST_SIDE / max(self._page.get_size()))
            if found := ocr.lines_in(self._page.render(scale=scale).to_pil(), self._name, scale):
                return PageContent(found), True
        if is_scan and not ocr.is_available():
            warn(f"left out pages that are scans or pictures. {ocr.REMEDY}", self._name)
        elif graphics.has_pictures:
            leave_out("pictures", self._name)
        for value in self._values:
            place(lines, [value])
        return PageContent(lines, graphics.rules), not is_scan or bool(self._values)

    def _linked(self, words: list[Word]) -> Line:
        for box, target in self._links:
            if inside := [at for at, word in enumerate(words) if box.holds(word)]:
                first, last = words[inside[0]], words[inside[-1]]
                text = " ".join(word.text for word in words[inside[0] : inside[-1] + 1])
                if len(inside) == inside[-1] - inside[0] + 1 and text.strip(".,;()<>") not in target:
                    whole = first._replace(
                        text=markdown.link(text, target), right=max(first.right, last.right)
                    )
                    words[inside[0] : inside[-1] + 1] = [whole]
        return words

    def _read_annotation(self, annotation: Any) -> None:
        kind, rect = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
        if raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
            return
        raw.FPDFAnnot_GetRect(annotation, rect)
        box, text = self._graphics.box(rect.left, rect.bottom, rect.right, rect.top), ""
        if kind == raw.FPDF_ANNOT_LINK and (
            action := raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(annotation))
        ):
            buffer = ctypes.create_string_buffer(2048)
            raw.FPDFAction_GetURIPath(self._document, action, buffer, len(buffer))
            self._links.append((box, buffer.value.decode(errors="replace")))
        elif kind == raw.FPDF_ANNOT_STRIKEOUT:
            self._strikes += self._marked(annotation) or [box]
        elif kind == raw.FPDF_ANNOT_WIDGET and self._document.formenv:
            text = self._field(annotation)
        elif contents := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"):
            if kind == raw.FPDF_ANNOT_FREETEXT:
                text = contents
            elif kind != raw.FPDF_ANNOT_LINK:
                leave_out(COMMENTS, self._name)
        if text.strip():
            height = min(box.bottom - box.top, 24)  # a tall field's text starts at its top
            size = max(height * 0.7, 8)
            self._values.append(
                Word(markdown.one_line(text), box.left, box.right, box.top + height * 0.7, size, True)
            )

    def _marked(self, annotation: Any) -> list[Box]:
        boxes, quad = [], raw.FS_QUADPOINTSF()
        for at in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, at, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            boxes.append(self._graphics.box(min(xs), min(ys), max(xs), max(ys)))
        return boxes

    def _field(self, annotation: Any) -> str:
        form = self._document.formenv
        kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            return markdown.checkbox(raw.FPDFAnnot_IsChecked(form, annotation))
        if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
            options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
            if chosen := [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)]:
                return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, at) for at in chosen)
        is_password = raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
        if kind in (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE) or is_password:
            return ""
        return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(get: Callable[..., int], *arguments: object) -> str:
    size = get(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    get(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
