"""EPUB books, in reading order."""

from chatloom.documents import html, markdown
from chatloom.documents.archive import Archive, resolve_path
from chatloom.documents.limits import MAX_CHARACTERS, UnreadableError

_ENCRYPTION = "META-INF/encryption.xml"


def read(data: bytes) -> str:
    archive = Archive(data, "EPUB")
    root = archive.xml("META-INF/container.xml").find(".//rootfile")
    name = "" if root is None else root.get("full-path", "")
    package = archive.xml(name)
    files = {item.get("id"): resolve_path(name, item.get("href", "")) for item in package.iter("item")}
    chapters = dict.fromkeys(files.get(entry.get("idref"), "") for entry in package.iter("itemref"))
    if _ENCRYPTION in archive:
        locked = (
            resolve_path("", entry.get("URI", ""))
            for entry in archive.xml(_ENCRYPTION).iter("CipherReference")
        )
        if any(file in chapters for file in locked):
            raise UnreadableError("it is encrypted by digital rights management")
    return markdown.join(html.read(archive.read(chapter, MAX_CHARACTERS)) for chapter in chapters)
