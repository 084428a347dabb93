"""Finds and reads the files of a base. These functions block: call them on a thread."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chatloom.documents import MAX_BYTES, VERSION, is_document, is_readable_picture, read_document
from chatloom.errors import InputError
from chatloom.knowledge.records import digest_of
from chatloom.knowledge.settings import Chunking
from chatloom.knowledge.storage.bases import MAX_NAME
from chatloom.knowledge.storage.documents import ParsedDocument
from chatloom.settings import expand_home
from chatloom.values import clean_text

_NOT_CONTENT = ("node_modules", "__pycache__", "__MACOSX")


@dataclass(frozen=True, slots=True)
class SourceFile:
    path: Path
    name: str
    """Its path within the folder that was added."""
    stamp: tuple[int, int, int]

    @property
    def source(self) -> str:
        return clean_text(str(self.path))


@dataclass(slots=True)
class Listing:
    files: dict[str, SourceFile] = field(default_factory=dict)
    """By source."""
    folders: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def gone(self, sources: Collection[str]) -> list[str]:
        """The sources that were under these folders and no longer exist."""
        inside = tuple(f"{str(folder).rstrip(os.sep)}{os.sep}" for folder in self.folders)
        unknown = tuple(map(str, self.unreadable))
        absent = (s for s in sources if s not in self.files and s.startswith(inside))
        return [source for source in absent if not source.startswith(unknown) and not Path(source).is_file()]


def scan(paths: Iterable[Path]) -> Listing:
    listing = Listing()
    for given in paths:
        path = expand_home(given)
        if path.is_dir():
            listing.folders.append(folder := path.resolve())
            for found in _walk(folder, listing):
                name = found.relative_to(folder).as_posix()
                if (is_document(name) or is_readable_picture(name)) and found.is_file():
                    _add_file(listing, found, name)
                else:
                    listing.skipped.append(clean_text(name))
        else:
            _add_file(listing, path.parent.resolve() / path.name, path.name)
    return listing


def read(
    file: SourceFile, name: str, chunking: Chunking, metadata: dict[str, Any] | None, known: str
) -> tuple[ParsedDocument | None, list[str]]:
    """A parsed file and its warnings. The first is None if the file's digest is still `known`."""
    try:
        with file.path.open("rb") as stream:
            data = stream.read(min(os.fstat(stream.fileno()).st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror}).") from error
    digest = digest_of(data, chunking.model_dump_json(exclude_defaults=True))
    if digest == known.partition(" ")[0]:
        return None, []
    text, warnings = read_document(name, data)
    fields = {"source": file.source, "digest": f"{digest} {VERSION}", "metadata": metadata}
    return ParsedDocument.of(name, text, chunking, **fields), warnings


def is_outdated(digest: str) -> bool:
    """Whether a document's file was read by an earlier release."""
    return digest.partition(" ")[2] != VERSION


def _walk(folder: Path, listing: Listing) -> Iterator[Path]:
    def failed(error: OSError) -> None:
        listing.unreadable[Path(error.filename)] = f"{error.filename}: cannot be read ({error.strerror})."

    for parent, folders, names in os.walk(folder, onerror=failed):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_CONTENT)
        links = [name for name in folders if Path(parent, name).is_symlink()]  # reported, but not followed
        # Office keeps a lock file, ~$NAME, beside each open document.
        yield from (Path(parent, name) for name in sorted(names + links) if not name.startswith((".", "~$")))


def _add_file(listing: Listing, path: Path, name: str) -> None:
    try:
        status = path.stat()
    except OSError as error:
        listing.unreadable[path] = f"{name}: cannot be read ({error.strerror})."
        return
    file = SourceFile(
        path, clean_text(name)[-MAX_NAME:], (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )
    listing.files.setdefault(file.source, file)
