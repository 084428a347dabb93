"""Turn the pieces that were kept into each source's text."""

from collections.abc import Iterator

from chatloom.context.pack.pieces import Piece
from chatloom.context.rank.candidates import Candidates, Request
from chatloom.context.rank.evidence import Evidence
from chatloom.context.selection import BREAK, Data, Excerpt, Kept, Part
from chatloom.context.text.records import dump


def render_sources(found: Candidates, kept: set[Piece], request: Request) -> dict[str, Kept]:
    names = dict.fromkeys([*request.wires, *(passage.owner.source for passage in found.passages)])
    return {name: _source(name, found, kept, request) for name in names}


def _text(evidence: Evidence, kept: set[Piece]) -> str:
    return evidence.analysis.join(index for index, piece in evidence.pieces.items() if piece in kept)


def _source(name: str, found: Candidates, kept: set[Piece], request: Request) -> Kept:
    parts: list[Part] = []

    def add(part: Part) -> None:
        parts.extend((BREAK, part) if parts else (part,))

    if (summary := found.summaries.get(name)) and summary in kept:
        add(Part(summary.text, "summary"))
    excerpts = []
    last_heading = ""
    for evidence, text in _in_order(name, found, kept):
        owner, heading = evidence.owner, evidence.heading(request.options.citations)
        excerpts.append(Excerpt(evidence.passage, text, evidence.number, not evidence.is_new, owner.turn))
        titled = f"{heading}\n{text}" if heading and heading != last_heading else text
        add(Part(titled, owner.origin, evidence.number, owner.turn))
        last_heading = heading
    data = []
    for looked in found.results:
        if looked.result.source != name:
            continue
        value = looked.fields.render(kept) if looked.fields else None
        prose = _text(looked.prose, kept) if looked.prose else ""
        if text := "\n".join(filter(None, (prose, "" if value is None else dump(value)))):
            turn = looked.result.turn
            data.append(
                Data(value, text, looked.arguments, turn < request.turn, turn, request.age(looked.result))
            )
            add(Part(f"{looked.label} {text}" if looked.label else text, "data", None, turn))
    return Kept(excerpts, data, parts)


def _in_order(name: str, found: Candidates, kept: set[Piece]) -> Iterator[tuple[Evidence, str]]:
    """By title, and by number: two passages keep their order from turn to turn."""
    passages = [passage for passage in found.passages if passage.owner.source == name and not passage.result]
    by_title: dict[str | int, list[tuple[Evidence, str]]] = {}
    for order, passage in enumerate(sorted(passages, key=lambda passage: passage.number or 0)):
        if text := _text(passage, kept):
            by_title.setdefault(passage.passage.title or order, []).append((passage, text))
    for group in by_title.values():
        yield from group
