"""Plain text, Markdown, YAML and source files, which are kept as they are written."""

from chatloom.decoding import decode
from chatloom.documents.limits import UnreadableError
from chatloom.documents.omissions import warn

_MAX_DAMAGE = 0.1


def read(data: bytes, charset: str | None = None, *, is_markup: bool = False) -> str:
    text, guess = decode(data, charset, is_markup=is_markup or data.startswith(b"<?xml"))
    if text.count("\ufffd") + text.count("\0") > _MAX_DAMAGE * len(text):
        raise UnreadableError("not text, or in an encoding that is not known. Save it as UTF-8 text")
    if guess:
        warn(f"it names no encoding, and was read as {guess}. If its letters are wrong, save it as UTF-8")
    elif "\ufffd" in text:
        warn("some characters could not be decoded, and stand as \ufffd")
    return text.replace("\r\n", "\n").replace("\r", "\n")
