"""Which whole passages and results a turn may need. Only what is surely useless is left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from chatloom.context.auto.setup import Setup
from chatloom.context.auto.standing import Item, Standing
from chatloom.context.memory import Memory, recall
from chatloom.context.memory.ledger import content_key
from chatloom.context.select import rank
from chatloom.context.sources import Source

_USELESS_FOR_100_TOKENS, _USELESS_AT_MOST = 0.01, 0.04
"""A passage that was just retrieved is left out below this chance of being needed. A short one is cheap to
send, so it is given more benefit of the doubt."""
LIKELY = 0.15
"""One of an earlier turn is sent again from this chance."""
_SMALL_RETRIEVAL = 400
"""Tokens. Leaving anything out of less would save too little to be worth the risk."""
_RANKED_FOR = 1500


@dataclass(frozen=True, slots=True)
class Needs:
    items: list[Item]
    """Passages, then results: a result is likelier to change, and all that follows it is then sent again."""
    chances: dict[Item, float]
    """For the passages that were ranked."""


def needs_of(
    setup: Setup, memory: Memory, standing: Standing, query: str, sources: Sequence[Source], now: float | None
) -> Needs:
    options = replace(setup.options, carry=standing.turn - standing.since)
    earlier_results = [item for item, result in standing.results.items() if result.turn < standing.turn]
    options = options if earlier_results else replace(options, result_turns=0)
    # This turn's results are always sent, so they need no ranking.
    wired = [*(replace(source, data=None) for source in sources), *map(Source, setup.wires)]
    ranking = rank(
        query, wired, memory, _RANKED_FOR, options, setup.counter, now,
        window=setup.window, node=setup.history_node,
    )  # fmt: skip
    by_number = ranking.passage_chances()
    chances = {item: by_number.get(held.number, 1) for item, held in standing.retrieved.items()}

    leads = {item.source: item for item in reversed(standing.retrieved)}.values()
    is_small = sum(setup.size(item.text) for item in standing.retrieved) <= _SMALL_RETRIEVAL
    # An exception may stand in another passage of the document than its rule.
    likely_documents = {item.name for item, chance in chances.items() if item.name and chance >= LIKELY}
    items = [
        item
        for item, chance in chances.items()
        if is_small
        or not query.strip()
        or chance >= min(_USELESS_FOR_100_TOKENS * setup.size(item.text) / 100, _USELESS_AT_MOST)
        or item in leads
        or item.name in likely_documents
        or item.source in setup.documents
        or _is_pinned(item, setup)
        or setup.is_fragment(standing.retrieved[item].passage)
    ]
    retrieved = {held.number for held in standing.retrieved.values()}
    for entry in recall(memory).ledger.entries:
        if entry.number in by_number and entry.number not in retrieved:
            source = next((wire for wire in setup.wires if wire in entry.turns), None)
            if source and standing.holds(item := Item(source, *content_key(entry.passage))):
                chances[item] = by_number[entry.number]
                items += [item] * (chances[item] >= LIKELY)

    items += [item for item in latest_documents(setup, memory, standing) if item not in items]

    # The compiler knows which earlier sections of a document may limit one that is sent.
    titles = {item.name for item in items if item.name}
    siblings = [i for i in chances if i.name in titles and i not in items and i not in standing.retrieved]
    kept = ranking.pack(_RANKED_FOR).sources if earlier_results or siblings else {}
    packed = {content_key(excerpt.passage) for source in kept.values() for excerpt in source.excerpts}
    items += [item for item in siblings if (item.name, item.text) in packed]

    asked_about = {(name, data.turn) for name, source in kept.items() for data in source.data}
    items += (
        item
        for item, result in standing.results.items()
        if result.turn == standing.turn or (result.source, result.turn) in asked_about
    )
    return Needs(items, chances)


def _is_pinned(item: Item, setup: Setup) -> bool:
    options = setup.options
    has_share = bool(options.min_tokens.get(item.source))
    return has_share or any(re.search(pattern, item.text, re.I | re.M) for pattern in options.pin_lines)


def latest_documents(setup: Setup, memory: Memory, standing: Standing) -> Iterator[Item]:
    """The last upload. A request to translate it needs the document, and shares no word with it."""
    entries = recall(memory).ledger.entries
    for wire in setup.wires:
        if wire in setup.documents and all(item.source != wire for item in standing.retrieved):
            turn = max((entry.turns[wire] for entry in entries if wire in entry.turns), default=-1)
            items = (Item(wire, *content_key(e.passage)) for e in entries if e.turns.get(wire) == turn)
            yield from filter(standing.holds, items)
