"""Choose the size of the compact prompt that `auto` sends when it cannot extend the last request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from chatloom.context.auto.needs import LIKELY, latest_documents, needs_of
from chatloom.context.auto.setup import AutoSetup
from chatloom.context.auto.validity import ValidEvidence
from chatloom.context.memory import Memory, index_of
from chatloom.context.options import Options
from chatloom.context.selection import Exchange
from chatloom.context.sources import Source
from chatloom.context.text.records import as_text

_EVIDENCE_SHARE = 0.7
"""The share of an uncut prompt's evidence that is allowed, since most of a retrieval is not relevant."""
_LEAST_EVIDENCE, _SMALL_EVIDENCE = 150, 500
_BESIDE_AN_ITEM = 12
"""Tokens for a title or a label, and line breaks."""
_TURNS_SEARCHED, _TURNS_AVERAGED = 50, 5


@dataclass(frozen=True, slots=True)
class CompactPlan:
    allowance: int
    """For evidence and history together."""
    options: Options
    """Options that keep expired evidence out."""
    history: Sequence[Exchange] = ()
    """If set, history goes in whole, and only evidence is ranked. Otherwise they share the allowance."""
    history_tokens: int = 0
    documents: Sequence[Source] = ()
    """The last upload, from an earlier turn. It is ranked as if this turn had brought it."""


def plan_compact(
    setup: AutoSetup,
    memory: Memory,
    query: str,
    sources: Sequence[Source],
    now: float | None,
    most_history: int | None = None,
) -> CompactPlan:
    past = index_of(memory)
    valid = ValidEvidence(setup, past, sources, now)
    history = sum(setup.size(turn.query) + setup.size(turn.answer) + 8 for turn in valid.history)

    def size(found: Sequence[Source], source_name: str) -> int:
        own = [source for source in found if source.name == source_name]
        texts = [text for source in own for p in source.passages for text in (p.title, p.text)]
        return sum(map(setup.size, texts + [as_text(s.data) for s in own if s.data is not None]))

    # A follow-up may retrieve nothing, and still need as much evidence as the turns before it.
    earlier = past.turns[valid.since - 1 :][-_TURNS_SEARCHED:][::-1]
    usual = this_turn = 0
    for source_name in setup.wires:
        sizes = list(islice(filter(None, (size(t.sources, source_name) for t in earlier)), _TURNS_AVERAGED))
        if own := size(sources, source_name):
            sizes.append(own)
            this_turn += own
        usual += sum(sizes) // max(len(sizes), 1)
    needs = needs_of(setup, memory, valid, query, sources, now)
    # There is always room for what is likely to matter, up to the size of an uncut or a small prompt.
    likely = (item for item in needs.items if needs.probabilities.get(item, 1) >= LIKELY or not query.strip())
    needed = sum(setup.size(item.text) + _BESIDE_AN_ITEM for item in likely)
    uncut = max(usual, this_turn) + _BESIDE_AN_ITEM * len(needs.items)
    evidence = max(int(usual * _EVIDENCE_SHARE), min(needed, max(uncut, _SMALL_EVIDENCE)), _LEAST_EVIDENCE)

    options = unexpired_options(setup, memory, now)
    uploads = ((item.source, valid.passage(item)) for item in latest_documents(setup, memory, valid))
    documents = [Source(name, [numbered.passage]) for name, numbered in uploads if numbered]
    room = max(setup.limit - setup.fixed, setup.limit // 4)
    most_history = min(most_history or room, max(room - evidence, room // 2))
    if history > most_history or options.echoed_tags:
        return CompactPlan(min(min(history, most_history) + evidence, room), options, documents=documents)
    whole = [Exchange(turn.number, turn.query, turn.answer) for turn in valid.history]
    return CompactPlan(min(history + evidence, room), options, whole, history, documents)


def unexpired_options(setup: AutoSetup, memory: Memory, now: float | None) -> Options:
    """The options with `carry` reduced, so that a ranking does not carry expired passages."""
    past = index_of(memory)
    valid = ValidEvidence(setup, past, (), now)
    since = valid.since
    expired = past.turns[since - 1 : valid.first_fresh_turn() - 1]
    for turn in expired:
        unchecked = (
            passage
            for source in turn.sources
            if source.name in setup.wires and source.name not in setup.documents
            for passage in source.passages
        )
        if not all(map(setup.is_rechecked, unchecked)):
            since = turn.number + 1
    return replace(setup.options, carry=valid.turn - since)
