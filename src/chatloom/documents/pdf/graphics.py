"""What a PDF page draws besides its text: ruled lines and pictures, and whatever may hide a word."""

import ctypes
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from chatloom.documents.pdf.page_layout import Box, Word

raw = pdfium.raw

_MAX_RULE_WIDTH = 3  # points
_MIN_RULE_LENGTH = 3
_MAX_SEGMENTS = 2000
_SCAN = 0.3  # the share of a page that a scan covers, at least
_ILLUSTRATION = 0.01
_OUTLINES = 100  # with more curved shapes than this, a page may hold text drawn as outlines
_LIGHT = 235
_PIXELS = 1200  # the long side of the rendering that shows whether a word is visible
_CONTRAST = 8
_FORM_DEPTH = 15


class Graphics:
    """Boxes are as the page is displayed: cropped and turned."""

    def __init__(self, page: Any) -> None:
        self._page = page
        self._crop, self._quarter_turns = page.get_bbox(), page.get_rotation() // 90
        self._width, self._height = page.get_size()
        self.rules: list[Box] = []
        self._picture_area = 0.0
        self._shapes = 0
        self._has_text = self._may_hide = self._has_invisible_text = False
        self._lacks_font = False
        objects = (raw.FPDFPage_GetObject(page, at) for at in range(raw.FPDFPage_CountObjects(page)))
        self._visit(objects, pdfium.PdfMatrix(), 0)
        share = self._picture_area / max(self._width * self._height, 1)
        self.has_pictures = share > _ILLUSTRATION
        self.is_picture = (
            share > _SCAN or self._shapes > _OUTLINES or (self._picture_area > 0 and not self._has_text)
        )
        # Over a scan, invisible text is an OCR layer, and is kept.
        self._may_hide |= self._has_invisible_text and share <= _SCAN

    def point(self, x: float, y: float) -> tuple[float, float]:
        left, bottom, right, top = self._crop
        if not self._quarter_turns:
            return x - left, top - y
        return ((y - bottom, x - left), (right - x, y - bottom), (top - y, right - x))[
            self._quarter_turns - 1
        ]

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        (x1, y1), (x2, y2) = self.point(left, top), self.point(right, bottom)
        return Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))

    def shows(self, word: Word) -> bool:
        """False if a word is off the page, or its area is one colour: it is white, covered or switched
        off."""
        if word.right < 0 or word.left > self._width or not 0 < word.baseline < self._height + word.size:
            return False
        # A font that is not embedded may be missing on this machine, and then renders nothing.
        if not self._may_hide or (self._lacks_font and not word.text.isascii()):
            return True
        if not any(map(str.isalnum, word.text)):
            return True
        pixels, stride, scale = self._image
        inset = min(word.size, word.right - word.left) / 10
        left, right = max(int((word.left + inset) * scale), 0), int((word.right - inset) * scale) + 1
        rows = range(max(int((word.baseline - 0.6 * word.size) * scale), 0), int(word.baseline * scale))
        seen = b"".join(pixels[row * stride + left : row * stride + min(right, stride)] for row in rows)
        return not seen or max(seen) - min(seen) > _CONTRAST

    @cached_property
    def _image(self) -> tuple[bytes, int, float]:
        scale = _PIXELS / max(self._width, self._height)
        bitmap = self._page.render(scale=scale, grayscale=True, draw_annots=False, may_draw_forms=False)
        return bytes(bitmap.buffer), bitmap.stride, scale

    def _visit(self, objects: Iterable[Any], matrix: Any, depth: int) -> None:
        for item in objects:
            kind = raw.FPDFPageObj_GetType(item)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._text(item)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._path(item, _matrix(item).multiply(matrix))
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                left, bottom, right, top = _matrix(item).multiply(matrix).on_rect(0, 0, 1, 1)
                self._picture_area += (right - left) * (top - bottom)
                self._may_hide |= self._has_text
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < _FORM_DEPTH:
                self._may_hide = True  # a form object clips its content, and may be a hidden layer
                inner = [
                    raw.FPDFFormObj_GetObject(item, at) for at in range(raw.FPDFFormObj_CountObjects(item))
                ]
                self._visit(inner, _matrix(item).multiply(matrix), depth + 1)

    def _text(self, item: Any) -> None:
        self._has_text = True
        self._lacks_font = self._lacks_font or not raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(item))
        if raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            self._has_invisible_text = True
        elif not self._may_hide:
            *colour, alpha = _fill_colour(item)
            self._may_hide = min(colour) > _LIGHT or not alpha or raw.FPDFPageObj_CountMarks(item) > 0

    def _path(self, item: Any, matrix: Any) -> None:
        fill, stroke, count = ctypes.c_int(), ctypes.c_int(), raw.FPDFPath_CountSegments(item)
        raw.FPDFPath_GetDrawMode(item, fill, stroke)
        x, y = ctypes.c_float(), ctypes.c_float()
        outlines: list[list[tuple[float, float]]] = []
        for at in range(min(count, _MAX_SEGMENTS)):
            segment = raw.FPDFPath_GetPathSegment(item, at)
            kind = raw.FPDFPathSegment_GetType(segment)
            if kind == raw.FPDF_SEGMENT_BEZIERTO:
                self._shapes += 1
                return
            if kind == raw.FPDF_SEGMENT_MOVETO or not outlines:
                outlines.append([])
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            outlines[-1].append(matrix.on_point(x.value, y.value))
        for points in outlines:
            xs, ys = zip(*points, strict=True)
            whole = self.box(min(xs), min(ys), max(xs), max(ys))
            if _is_rule(whole) and (fill.value or stroke.value):
                self.rules.append(whole)
                continue
            if stroke.value:
                self.rules += filter(_is_rule, (self.box(*start, *end) for start, end in pairwise(points)))
            if fill.value and not self._may_hide:
                is_dark = max(_fill_colour(item)[:3]) < 255 - _LIGHT
                self._may_hide = self._has_text or is_dark


def _is_rule(box: Box) -> bool:
    short, long = sorted((box.right - box.left, box.bottom - box.top))
    return short <= _MAX_RULE_WIDTH and long > _MIN_RULE_LENGTH


def _matrix(item: Any) -> Any:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _fill_colour(item: Any) -> list[int]:
    channels = [ctypes.c_uint() for _ in range(4)]
    raw.FPDFPageObj_GetFillColor(item, *channels)
    return [channel.value for channel in channels]
