"""Reads documents as Markdown. Each format has a module, imported on use, whose `read` takes the bytes."""

from importlib import import_module
from pathlib import PurePosixPath
from typing import NamedTuple

from chatloom.documents import formats, ocr, omissions
from chatloom.documents.formats import BY_EXTENSION, CONVERT_FIRST
from chatloom.documents.limits import MAX_BYTES, UnreadableError, check_length
from chatloom.errors import InputError
from chatloom.values import clean_text

__all__ = ["MAX_BYTES", "DocumentText", "extract_text", "is_document", "is_spreadsheet", "read_document"]

VERSION = "2"
"""Raise this when a reader's output changes, so that a knowledge base can tell which files to reread."""


class DocumentText(NamedTuple):
    text: str
    warnings: list[str]
    """Each names the file, and something that was left out or may be wrong."""


def read_document(name: str, data: bytes, mime_type: str = "") -> DocumentText:
    """Blocks, so call it on a thread. Raises `InputError`, naming the file and the cause."""
    shown = clean_text(name) or "The file"
    try:
        if len(data) > MAX_BYTES:
            raise UnreadableError(f"larger than the limit of {MAX_BYTES // 1_000_000} MB")
        with omissions.collected() as warnings:
            text = _read(formats.of(_extension(name), mime_type, data), data)
        check_length(len(text))
    except UnreadableError as error:
        raise InputError(f"{shown}: {error}.") from error
    except RecursionError:
        raise InputError(f"{shown}: it is nested too deeply.") from None
    return DocumentText(clean_text(text), [clean_text(f"{shown}: {warning}.") for warning in warnings])


def extract_text(name: str, data: bytes, mime_type: str = "") -> str:
    """`read_document` without its warnings."""
    return read_document(name, data, mime_type).text


def is_document(name: str) -> bool:
    """Whether a file name is a document's, even one that must be converted first, and not code or media."""
    return BY_EXTENSION.get(_extension(name), "picture") != "picture" or _extension(name) in CONVERT_FIRST


def is_readable_picture(name: str) -> bool:
    return BY_EXTENSION.get(_extension(name)) == "picture" and ocr.is_available()


def is_spreadsheet(name: str) -> bool:
    return _extension(name) in formats.SPREADSHEETS


def _read(format_name: str, data: bytes) -> str:
    module = formats.module_of(format_name)
    if format_name in formats.IN_SUBPROCESS or (format_name in formats.WITH_PICTURES and ocr.is_available()):
        from chatloom.documents.subprocess_reader import read_in_subprocess

        return read_in_subprocess(module, data)
    return str(import_module(module).read(data))


def _extension(name: str) -> str:
    return PurePosixPath(name.strip()).suffix.lower().removeprefix(".")
