"""PowerPoint: each slide under its title, with its speaker's notes."""

from xml.etree.ElementTree import Element

from chatloom.documents import markdown, ocr
from chatloom.documents.archive import Archive
from chatloom.documents.office.drawings import Drawings
from chatloom.documents.omissions import COMMENTS, leave_out

_TITLES = ("title", "ctrTitle")


def read(data: bytes) -> str:
    archive = Archive(data, "PowerPoint")
    main = archive.linked("", "officeDocument")
    links, presentation = archive.links(main), archive.xml(main)
    if presentation.tag != "presentation":
        raise archive.damaged
    names = [links[key][1] for slide in presentation.iter("sldId") if (key := slide.get("r:id", "")) in links]
    size = next((found.attrib for found in presentation.iter("sldSz")), {})
    return markdown.join(_slide(archive, name, position, size) for position, name in enumerate(names, 1))


def _slide(archive: Archive, name: str, position: int, size: dict[str, str]) -> str:
    slide, place = archive.xml(name), f"slide {position}"
    if slide.get("show") in ("0", "false"):
        leave_out("hidden slides", place)
        return ""
    if archive.linked(name, "comments"):
        leave_out(COMMENTS, place)
    for tree in slide.iterfind("cSld/spTree"):
        if outside := {shape for shape in tree if _is_outside(shape, size)}:
            tree[:] = [shape for shape in tree if shape not in outside]
            leave_out("shapes that lie off their slide", place)
    drawings = Drawings(archive, name, place)
    shapes = list(drawings.shapes(slide))
    if not any(text for role, text in shapes if role not in (*_TITLES, "alt")):
        shapes += (("", text) for text in ocr.embedded_text(drawings.picture_files(), place))
    if (notes := archive.linked(name, "notesSlide")) in archive:
        shapes += Drawings(archive, notes, place).shapes(archive.xml(notes))
    if not any(text for _, text in shapes):
        return ""
    title = " ".join(text for role, text in shapes if role in _TITLES).strip()
    body = (text for role, text in shapes if role not in _TITLES)
    return markdown.join([markdown.heading(2, title or f"Slide {position}"), *body])


def _is_outside(shape: Element, size: dict[str, str]) -> bool:
    frame = next(iter(shape.findall("xfrm") + shape.findall("*/xfrm")), None)
    if frame is None or frame.get("rot"):
        return False
    place = {key: value for part in frame if part.tag in ("off", "ext") for key, value in part.items()}
    try:
        return any(not -int(place[f"c{axis}"]) <= int(place[axis]) <= int(size[f"c{axis}"]) for axis in "xy")
    except (KeyError, ValueError):
        return False
