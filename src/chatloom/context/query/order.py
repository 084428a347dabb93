"""What "the second one" may mean: an item of the last list, or the second thing asked about."""

import re
from collections.abc import Iterator

from chatloom.context.memory.past import MOST_RANKS, MemoryIndex, PastTurn
from chatloom.context.text.analysis import LONG, analyse
from chatloom.context.text.names import name_of, names_title
from chatloom.context.text.terms import clip, fold

_MARKER = re.compile(r"^\W*(?:\d{1,2}[.)、）](?!\d))?\W*")
_ITEM_END = re.compile(r"[:：,，。(（|]|\s[-–—]\s|\*\*|\.\s")
_SEPARATOR = re.compile(r"、|[,，;；]\s*(?:and |or )?| and | or | vs\.? |以及|和|还是")
_MOST_TURNS = 100


def nth_subjects(past: MemoryIndex, position: int) -> Iterator[str]:
    """The subject at a position, counted in two ways: each subject once, and each turn that retrieved."""
    span = slice(-_MOST_TURNS, None) if position < 0 else slice(_MOST_TURNS)
    by_turn = [
        attribution.subject
        for turn, attribution in zip(past.turns[span], past.attributions[span], strict=True)
        if turn.entries
    ]
    for subjects in (list(dict.fromkeys(by_turn)), by_turn):
        if subjects and position < len(subjects):
            yield subjects[position]


def listed(past: MemoryIndex, position: int) -> str:
    """The thing at a position in the latest turn that lists things."""
    for turn in reversed(past.turns[-3:]):
        for items in (_items(turn.answer), _titles(turn), _enumerated(turn.answer)):
            if len(items) > max(position, 1):
                return items[position][:80].strip()
    return ""


def _items(answer: str) -> list[str]:
    """How each outer item of a list, or each row of a table, begins."""
    analysis = analyse(answer, verbatim=True)
    starts = [
        analysis.unit_text(index)
        for index, unit in enumerate(analysis.units[:LONG])
        if unit.kind == "row" or (unit.kind in ("step", "item") and max(unit.needs, default=-1) < unit.group)
    ]
    return [_ITEM_END.split(_MARKER.sub("", start))[0] for start in starts]


def _titles(turn: PastTurn) -> list[str]:
    """The retrieved subjects that a turn names in running text, in their order."""
    names = dict.fromkeys(name_of(entry.passage) for entry, _ in turn.entries[:MOST_RANKS])
    for text in (turn.answer[:2000], clip(turn.query)):
        folded = fold(text)
        named = [name for name in names if names_title(folded, name)]
        if len(named) > 1:
            return sorted(named, key=lambda name: folded.find(fold(name).strip()))
    return []


def _enumerated(answer: str) -> list[str]:
    """The items listed after a colon, as in "We have three: tea, coffee and juice"."""
    _, *after = re.split("[:：]", answer[:300], maxsplit=1)
    return _SEPARATOR.split(re.split(r"。|\.\s|\n", after[0].strip())[0]) if after else []
