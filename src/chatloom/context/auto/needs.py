"""Which whole passages and results a turn may need. Only what is surely useless is left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from chatloom.context.auto.setup import AutoSetup
from chatloom.context.auto.validity import EvidenceItem, ValidEvidence
from chatloom.context.memory import Memory, index_of
from chatloom.context.memory.ledger import content_key
from chatloom.context.ranking import rank
from chatloom.context.sources import Source

_USELESS_FOR_100_TOKENS, _USELESS_AT_MOST = 0.01, 0.04
"""A newly retrieved passage is left out below this probability. A short passage is cheap to send, so its
threshold is lower."""
LIKELY = 0.15
"""An earlier turn's passage is sent again from this probability."""
_SMALL_RETRIEVAL = 400
"""Tokens. Dropping passages from a smaller retrieval would save too little to be worth the risk."""
_RANKED_FOR = 1500


@dataclass(frozen=True, slots=True)
class NeededEvidence:
    items: list[EvidenceItem]
    """Passages, then results: a result is likelier to change, which invalidates the cache after it."""
    probabilities: dict[EvidenceItem, float]
    """For each passage that was ranked."""


def needs_of(
    setup: AutoSetup,
    memory: Memory,
    valid: ValidEvidence,
    query: str,
    sources: Sequence[Source],
    now: float | None,
) -> NeededEvidence:
    options = replace(setup.options, carry=valid.turn - valid.since)
    earlier_results = [item for item, result in valid.results.items() if result.turn < valid.turn]
    options = options if earlier_results else replace(options, result_turns=0)
    # This turn's results are always sent, so they need no ranking.
    wired = [*(replace(source, data=None) for source in sources), *map(Source, setup.wires)]
    ranking = rank(
        query, wired, memory, _RANKED_FOR, options, setup.counter, now,
        window=setup.window, node=setup.history_node,
    )  # fmt: skip
    by_number = ranking.passage_probabilities()
    probabilities = {item: by_number.get(numbered.number, 1) for item, numbered in valid.retrieved.items()}

    leads = {item.source: item for item in reversed(valid.retrieved)}.values()
    is_small = sum(setup.size(item.text) for item in valid.retrieved) <= _SMALL_RETRIEVAL
    # An exception may stand in another passage of the document than its rule.
    likely_documents = {
        item.name for item, probability in probabilities.items() if item.name and probability >= LIKELY
    }
    items = [
        item
        for item, probability in probabilities.items()
        if is_small
        or not query.strip()
        or probability >= min(_USELESS_FOR_100_TOKENS * setup.size(item.text) / 100, _USELESS_AT_MOST)
        or item in leads
        or item.name in likely_documents
        or item.source in setup.documents
        or _is_pinned(item, setup)
        or setup.is_fragment(valid.retrieved[item].passage)
    ]
    retrieved = {numbered.number for numbered in valid.retrieved.values()}
    for entry in index_of(memory).ledger.entries:
        if entry.number in by_number and entry.number not in retrieved:
            source = next((source_name for source_name in setup.wires if source_name in entry.turns), None)
            if source and valid.holds(item := EvidenceItem(source, *content_key(entry.passage))):
                probabilities[item] = by_number[entry.number]
                items += [item] * (probabilities[item] >= LIKELY)

    items += [item for item in latest_documents(setup, memory, valid) if item not in items]

    # Packing finds the earlier sections of a document that may qualify a section that is sent.
    titles = {item.name for item in items if item.name}
    siblings = [i for i in probabilities if i.name in titles and i not in items and i not in valid.retrieved]
    kept = ranking.pack(_RANKED_FOR).sources if earlier_results or siblings else {}
    packed = {content_key(excerpt.passage) for source in kept.values() for excerpt in source.excerpts}
    items += [item for item in siblings if (item.name, item.text) in packed]

    asked_about = {(name, data.turn) for name, source in kept.items() for data in source.data}
    items += (
        item
        for item, result in valid.results.items()
        if result.turn == valid.turn or (result.source, result.turn) in asked_about
    )
    return NeededEvidence(items, probabilities)


def _is_pinned(item: EvidenceItem, setup: AutoSetup) -> bool:
    options = setup.options
    has_share = bool(options.min_tokens.get(item.source))
    return has_share or any(re.search(pattern, item.text, re.I | re.M) for pattern in options.pin_lines)


def latest_documents(setup: AutoSetup, memory: Memory, valid: ValidEvidence) -> Iterator[EvidenceItem]:
    """The last upload. A request to translate it needs the document, and shares no word with it."""
    entries = index_of(memory).ledger.entries
    for source_name in setup.wires:
        if source_name in setup.documents and all(item.source != source_name for item in valid.retrieved):
            turn = max(
                (entry.turns[source_name] for entry in entries if source_name in entry.turns), default=-1
            )
            items = (
                EvidenceItem(source_name, *content_key(e.passage))
                for e in entries
                if e.turns.get(source_name) == turn
            )
            yield from filter(valid.holds, items)
