"""Reads the text in scans and pictures, with the `ocr` extra. It runs only in a reader's subprocess."""

import os
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from itertools import count
from typing import Any

from chatloom.documents import omissions
from chatloom.documents.limits import MAX_OCR_PAGES, UnreadableError, made_progress
from chatloom.documents.pdf import page_text
from chatloom.documents.pdf.page_layout import Line, Word, lines_by_position

REMEDY = "Install chatloom's `ocr` extra, or run it through OCR first"
LONGEST_SIDE = 2000  # pixels
_MIN_SCORE = 0.8
_UPRIGHT_SCORE = 0.9
_MIN_PIXELS = 100  # pixels across; a smaller picture is an icon
_pages = count(1)


def is_available() -> bool:
    return os.environ.get("CHATLOOM_OCR") != "0" and _is_installed()


@cache
def _is_installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


def lines_in(image: Any, place: str = "", scale: float = 1) -> list[Line]:
    """`image` is a Pillow image, with `scale` pixels to each unit of the returned positions."""
    if next(_pages) > MAX_OCR_PAGES:
        raise UnreadableError(f"it has more than the limit of {MAX_OCR_PAGES} pages that need OCR. Split it")
    rotations = []
    for angle in (0, 180, 90, 270):  # a page may be scanned upside down or on its side
        rotations.append(_phrases(image.rotate(angle, expand=True), scale))
        if not rotations[0] or _confidence(rotations[-1]) > _UPRIGHT_SCORE:
            break
    made_progress()
    found = max(rotations, key=_confidence)
    words = [word for word, score in found if score >= _MIN_SCORE and word.text.strip()]
    if len(words) < len(found):
        omissions.leave_out("text that OCR could not make out", place)
    if words:
        omissions.warn("read by OCR, which can mistake letters and figures", place)
    return lines_by_position(words)


def _phrases(image: Any, scale: float) -> list[tuple[Word, float]]:
    found, phrases = _engine()(image), []
    for corners, text, score in zip(found.boxes, found.txts, found.scores, strict=True) if found.txts else ():
        (left, top), (right, _), _, (_, bottom) = (corners / scale).tolist()
        word = Word(text, left, right, (top + 3 * bottom) / 4, max(0.8 * (bottom - top), 1), is_phrase=True)
        phrases.append((word, score))
    return phrases


def _confidence(phrases: list[tuple[Word, float]]) -> float:
    """The mean score per character. Lines that run down the page count for less."""
    total = sum(
        len(word.text) * score * (_MIN_SCORE if word.size > word.right - word.left else 1)
        for word, score in phrases
    )
    return total / (sum(len(word.text) for word, _ in phrases) or 1)


def text_in(data: bytes, place: str = "") -> str:
    """The text of a picture file. Raises `OSError` if the data cannot be opened as a picture."""
    from PIL import Image, ImageOps, ImageSequence

    pages = []
    try:
        with Image.open(BytesIO(data), formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF"]) as file:
            for frame in ImageSequence.Iterator(file) if file.format == "TIFF" else [file]:
                upright = ImageOps.exif_transpose(frame).convert("RGBA")
                paper = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
                if max(paper.size) >= _MIN_PIXELS:
                    pages.append(page_text.PageContent(lines_in(paper.convert("RGB"), place)))
    except Image.DecompressionBombError:
        raise UnreadableError("it holds a picture with too many pixels. Scale it down") from None
    return page_text.as_markdown(pages)


def embedded_text(pictures: Iterable[bytes], place: str = "") -> list[str]:
    """The pictures' texts, for a slide or a document that holds nothing else."""
    texts = []
    for picture in pictures if is_available() else ():
        try:
            texts.append(text_in(picture, place))
        except OSError:  # such as a vector drawing
            continue
    return list(filter(None, texts))


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    settings = {"Global.log_level": "error", "Global.text_score": 0.0, "Global.use_cls": False}
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": min(os.cpu_count() or 1, 4)}
    return RapidOCR(params=settings | threads)
