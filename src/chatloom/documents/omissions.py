"""Collects what a reader leaves out or is unsure of, so that the user can be told."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STRUCK = "struck-out text"
HIDDEN = "hidden text"
COMMENTS = "comments"
PICTURES = "pictures, except for their alt text"
OBJECTS = "embedded files and media"

_PLACES_NAMED = 10
_LONGEST_PLACE = 80
_found: ContextVar[dict[str, dict[str, None]]] = ContextVar("warnings")


def leave_out(what: str, place: object = "") -> None:
    warn(f"left out {what}", place)


def warn(message: str, place: object = "") -> None:
    """`message` is a phrase to follow the file's name. It is reported once, with all its places."""
    _found.get({}).setdefault(message, {})[str(place)[:_LONGEST_PLACE]] = None


@contextmanager
def collected() -> Iterator[list[str]]:
    """Collect warnings into a list, which is filled when the block ends."""
    warnings: list[str] = []
    token = _found.set({})
    try:
        yield warnings
    finally:
        for message, places in _found.get().items():
            named = [place for place in places if place]
            if more := len(named[_PLACES_NAMED:]):
                named[_PLACES_NAMED:] = [f"and {more:,} more"]
            warnings.append(f"{message} ({', '.join(named)})" if named else message)
        _found.reset(token)
