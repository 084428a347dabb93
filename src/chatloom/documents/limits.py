"""Limits that apply to every format."""

from collections.abc import Callable

MAX_BYTES = 100_000_000
MAX_CHARACTERS = 30_000_000
MAX_CELLS = 10_000_000
MAX_PAGES = 10_000
MAX_OCR_PAGES = 500
MAX_SECONDS = 120
"""The longest that a reader may take over one page, or a thousand rows."""
MAX_MINUTES = 60
MAX_MEMORY = 2_000_000_000
MAX_UNPACKED = 300_000_000
"""Bytes of an archive's parts, once decompressed."""

on_progress: list[Callable[[], object]] = []
"""Callbacks that tell the parent process that this reader is not stuck."""


class UnreadableError(Exception):
    """The cause, as a phrase to follow the file's name."""


def made_progress() -> None:
    for listener in on_progress:
        listener()


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise UnreadableError(f"its text is longer than the limit of {MAX_CHARACTERS:,} characters")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise UnreadableError(f"a table spans more than the limit of {MAX_CELLS:,} cells. Split it")
