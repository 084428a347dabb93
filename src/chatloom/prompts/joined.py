"""Find a retrieval's passages again in the text that a code node joined them into."""

import re
from collections.abc import Sequence
from dataclasses import replace

from chatloom.context.internal import Passage

_LONGEST_LABEL = 24
_SCORE = re.compile(r"(?i)(?:score|similarity|relevance|分数|得分|相似度|相关度)\W{0,3}[01]\.\d+")


def unjoined(text: str, retrieved: Sequence[Passage]) -> list[Passage]:
    """Each passage that the text holds whole, with what the code wrote beside it, and the rest of the text.

    Numbers, titles and labels that every passage got are dropped. They change with a passage's place, and
    would make a new version of it in each turn.
    """
    places = sorted((at, -len(p.text), n) for n, p in enumerate(retrieved) if (at := text.find(p.text)) >= 0)
    found: list[Passage] = []
    gaps, end = [], 0
    for at, _, number in places:
        if at >= end and retrieved[number].text.strip():
            found.append(retrieved[number])
            gaps.append(text[end:at])
            end = at + len(retrieved[number].text)
    if not found:
        return [Passage(text=text)]
    opening, _, first_label = gaps[0].rpartition("\n\n")
    last_note, _, closing = text[end:].partition("\n\n")
    between = [gap.partition("\n\n" if "\n\n" in gap else "\n") for gap in gaps[1:]]
    before = _telling([first_label, *(label for _, _, label in between)], found)
    after = _telling([*(note for note, _, _ in between), last_note], found)
    passages = [
        replace(passage, text="\n".join(filter(None, (label, passage.text, note))))
        for label, passage, note in zip(before, found, after, strict=True)
    ]
    return [*_own(opening), *passages, *_own(closing)]


def _telling(labels: Sequence[str], passages: Sequence[Passage]) -> list[str]:
    """The labels, with those emptied that say nothing of their own passage."""
    rests = []
    for place, (label, passage) in enumerate(zip(labels, passages, strict=True)):
        rest = _SCORE.sub("", label.replace(passage.title, ""), count=1)
        rest = re.sub(rf"(?<!\d)(?:{place}|{place + 1})(?!\d)", "", rest, count=1)
        rests.append("".join(filter(str.isalnum, rest)))
    is_shared = len(rests) > 1 and len(set(rests)) == 1 and rests[0].isalpha()
    if is_shared and len(rests[0]) <= _LONGEST_LABEL:
        return [""] * len(labels)
    return [label.strip() if rest else "" for label, rest in zip(labels, rests, strict=True)]


def _own(text: str) -> list[Passage]:
    return [Passage(text=text.strip())] if any(map(str.isalnum, text)) else []
