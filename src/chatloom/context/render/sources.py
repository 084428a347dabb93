"""Turn the pieces that were kept into each source's text."""

from collections.abc import Iterator

from chatloom.context.pack.pieces import Piece
from chatloom.context.rank.candidates import Candidates
from chatloom.context.rank.evidence import Evidence
from chatloom.context.rank.request import RankingRequest
from chatloom.context.selection import BREAK, Data, Excerpt, Kept, Part
from chatloom.context.text.records import dump_record
from chatloom.context.tokens import GAP


def repeats(candidates: Candidates, kept: set[Piece]) -> set[Piece]:
    """The pieces that duplicate a kept piece, and so are not shown."""
    pieces = [piece for passage in candidates.passages for piece in passage.pieces.values()]
    if not any(piece.original for piece in pieces):
        return set()
    shown = {piece: piece for piece in pieces if piece in kept and not piece.original}
    for piece in pieces:
        if piece.original and piece in kept and not piece.is_fragment:
            shown.setdefault(piece.original, piece)
    return {piece for piece in pieces if shown.get(piece.original or piece, piece) is not piece}


def render_sources(
    candidates: Candidates, kept: set[Piece], repeated: set[Piece], request: RankingRequest
) -> dict[str, Kept]:
    names = dict.fromkeys([*request.source_names, *(passage.owner.source for passage in candidates.passages)])
    return {name: _source(name, candidates, kept - repeated, repeated, request) for name in names}


def _source(
    name: str, candidates: Candidates, kept: set[Piece], repeated: set[Piece], request: RankingRequest
) -> Kept:
    parts: list[Part] = []

    def add(part: Part) -> None:
        parts.extend((BREAK, part) if parts else (part,))

    if (summary := candidates.summaries.get(name)) and summary in kept:
        add(Part(summary.text, "summary"))
    excerpts = []
    last_heading = ""
    for group in _by_title(name, candidates):
        texts = {evidence: evidence.cuttable.render(kept, repeated) for evidence in group}
        shown = [evidence for evidence in group if texts[evidence]]
        is_cut = any(
            evidence.is_new and not evidence.is_copy and not repeated.issuperset(evidence.pieces.values())
            for evidence in group
            if not texts[evidence]
        )
        for evidence in shown:
            owner, heading, text = (
                evidence.owner,
                evidence.heading(request.options.citations),
                texts[evidence],
            )
            excerpts.append(Excerpt(evidence.passage, text, evidence.number, not evidence.is_new, owner.turn))
            if is_cut and evidence is shown[-1] and not text.endswith(GAP):
                text += f"\n{GAP}"  # more of this document was retrieved
            titled = f"{heading}\n{text}" if heading and heading != last_heading else text
            add(Part(titled, owner.origin, evidence.number, owner.turn))
            last_heading = heading
    data = []
    for candidate in candidates.results:
        if candidate.result.source != name:
            continue
        value = candidate.fields.render(kept) if candidate.fields else None
        prose = candidate.prose.cuttable.render(kept) if candidate.prose else ""
        if text := "\n".join(filter(None, (prose, "" if value is None else dump_record(value)))):
            turn = candidate.result.turn
            data.append(
                Data(
                    value, text, candidate.arguments, turn < request.turn, turn, request.age(candidate.result)
                )
            )
            add(Part(f"{candidate.label} {text}" if candidate.label else text, "data", None, turn))
    return Kept(excerpts, data, parts)


def _by_title(name: str, candidates: Candidates) -> Iterator[list[Evidence]]:
    """A source's passages, grouped by title and ordered by citation number, which is stable across turns."""
    passages = [
        passage
        for passage in candidates.passages
        if passage.owner.source == name and passage.pieces and not passage.result
    ]
    by_title: dict[str | int, list[Evidence]] = {}
    for order, passage in enumerate(sorted(passages, key=lambda passage: passage.number or 0)):
        by_title.setdefault(passage.passage.title or order, []).append(passage)
    return iter(by_title.values())
