"""Photographs and scans."""

from chatloom.documents import ocr
from chatloom.documents.limits import UnreadableError


def read(data: bytes) -> str:
    if not ocr.is_available():
        raise UnreadableError(f"it is a picture. {ocr.REMEDY}")
    try:
        return ocr.text_in(data)
    except OSError as error:
        raise UnreadableError("not a whole picture: it is damaged, cut short or misnamed") from error
