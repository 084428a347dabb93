"""Opens the zip archives of XML that Office, OpenDocument and EPUB files are."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from io import BytesIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

from chatloom.documents.formats import OLD_OFFICE
from chatloom.documents.limits import MAX_UNPACKED, UnreadableError

_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
_MAX_TREE = 60_000_000  # bytes of XML; the parsed tree takes ten times as much
_MAX_RATIO = 200
_XML_ERRORS = (ParseError, ValueError, LookupError)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)

ENCRYPTED = "it is protected by a password. Save a copy without one"


class Archive:
    def __init__(self, data: bytes, kind: str) -> None:
        self.damaged = damaged(kind, data)
        try:
            self._zip = zipfile.ZipFile(BytesIO(data))
        except _ZIP_ERRORS as error:
            raise self.damaged from error
        parts = self._zip.infolist()
        self._parts = {_key(part.filename): part for part in parts}
        self._allowance = min(MAX_UNPACKED, 10_000_000 + _MAX_RATIO * len(data))
        if any(part.flag_bits & 1 for part in parts):
            raise UnreadableError(ENCRYPTED)
        if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
            raise self.damaged

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._parts

    def check_size(self) -> None:
        """Enforce the unpacking limit before a library unpacks the archive by itself."""
        for name in self._parts:
            self.read(name)

    def read(self, name: str, most: int = MAX_UNPACKED) -> bytes:
        if name not in self:
            raise self.damaged
        size = self._parts[_key(name)].file_size
        if size > (limit := min(most, self._allowance)):
            raise UnreadableError(f"it unpacks to more than the limit of {limit // 1_000_000} MB")
        self._allowance -= size
        try:
            with self._zip.open(self._parts[_key(name)]) as part:
                return part.read(size + 1)
        except _ZIP_ERRORS as error:
            raise self.damaged from error

    def xml(self, name: str) -> Element:
        try:
            return without_namespaces(fromstring(self.read(name, _MAX_TREE)))
        except _XML_ERRORS as error:
            raise self.damaged from error

    def part(self, name: str, kind: str) -> Element:
        """The part of this kind that the part `name` links to, or an empty element."""
        linked = self.linked(name, kind)
        return self.xml(linked) if linked in self else Element(kind)

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """The elements with these tags, each emptied after use, for a part too large to hold as a tree."""
        endings = tuple(f"}}{tag}" for tag in tags)
        try:
            for _, element in iterparse(BytesIO(self.read(name))):
                if element.tag.endswith(endings) or element.tag in tags:
                    yield without_namespaces(element)
                    element.clear()
        except _XML_ERRORS as error:
            raise self.damaged from error

    def links(self, name: str) -> dict[str, tuple[str, str]]:
        """An Office part's relationships by id: each one's type, and the part or URL that it names."""
        folder, file = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        found = {}
        for link in self.xml(listing) if listing in self else ():
            target = link.get("Target", "")
            target = target if link.get("TargetMode") == "External" else resolve_path(name, target)
            found[link.get("Id", "")] = (link.get("Type", "").rpartition("/")[2], target)
        return found

    def linked(self, name: str, kind: str) -> str:
        return next((target for found, target in self.links(name).values() if found == kind), "")


def damaged(kind: str, data: bytes) -> UnreadableError:
    if data.startswith(OLD_OFFICE) and _ENCRYPTED_OFFICE in data:
        return UnreadableError(ENCRYPTED)
    return UnreadableError(f"not a whole {kind} file: it is damaged, cut short or misnamed")


def without_namespaces(root: Element) -> Element:
    """Drop the namespaces from tags and attributes, since they differ between versions of a format."""
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if "}" in "".join(element.attrib):
            element.attrib = {_attribute(key): value for key, value in element.attrib.items()}
    return root


def value(element: Element, path: str, default: str = "") -> str:
    """The `val` of a descendant, which is how Office writes most properties."""
    found = element.find(path)
    return default if found is None else found.get("val", default)


def is_on(element: Element | None) -> bool:
    """Whether a property such as `<strike/>` is present and not switched off."""
    return element is not None and element.get("val") not in ("0", "false", "off")


def resolve_path(name: str, target: str) -> str:
    target = target.replace("\\", "/")
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(target))).lstrip("/")


def number(text: str | None, default: int, most: int) -> int:
    """An attribute as a count, capped at `most`."""
    return min(int(text[:9]), most) if text and text.isdecimal() else default


def _key(name: str) -> str:
    """Office accepts a part's name in any letter case, and with either slash."""
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _attribute(key: str) -> str:
    namespace, _, name = key.rpartition("}")
    return f"r:{name}" if namespace.endswith("relationships") else name
