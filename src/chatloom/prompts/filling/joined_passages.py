"""Recovers a retrieval's passages from the text that a code node joined them into."""

import re
from collections.abc import Sequence
from dataclasses import replace

from chatloom.context.internal import Passage

_LONGEST_LABEL = 24
_SCORE = re.compile(r"(?i)(?:score|similarity|relevance|分数|得分|相似度|相关度)\W{0,3}[01]\.\d+")


def split_joined(text: str, retrieved: Sequence[Passage]) -> list[Passage]:
    """Each passage found whole in the text, with the labels that the code added, and the remaining text.

    Numbers, titles and labels common to all passages are dropped. They change with a passage's rank, which
    would make it look like a new version in each turn.
    """
    positions = sorted(
        (at, -len(p.text), n) for n, p in enumerate(retrieved) if (at := text.find(p.text)) >= 0
    )
    found: list[Passage] = []
    gaps, end = [], 0
    for at, _, number in positions:
        if at >= end and retrieved[number].text.strip():
            found.append(retrieved[number])
            gaps.append(text[end:at])
            end = at + len(retrieved[number].text)
    if not found:
        return [Passage(text=text)]
    opening, _, first_label = gaps[0].rpartition("\n\n")
    last_note, _, closing = text[end:].partition("\n\n")
    between = [gap.partition("\n\n" if "\n\n" in gap else "\n") for gap in gaps[1:]]
    before = _informative([first_label, *(label for _, _, label in between)], found)
    after = _informative([*(note for note, _, _ in between), last_note], found)
    passages = [
        replace(passage, text="\n".join(filter(None, (label, passage.text, note))))
        for label, passage, note in zip(before, found, after, strict=True)
    ]
    return [*_leftover(opening), *passages, *_leftover(closing)]


def _informative(labels: Sequence[str], passages: Sequence[Passage]) -> list[str]:
    """The labels, blanked where they say nothing specific to their passage."""
    remainders = []
    for index, (label, passage) in enumerate(zip(labels, passages, strict=True)):
        remainder = _SCORE.sub("", label.replace(passage.title, ""), count=1)
        remainder = re.sub(rf"(?<!\d)(?:{index}|{index + 1})(?!\d)", "", remainder, count=1)
        remainders.append("".join(filter(str.isalnum, remainder)))
    is_shared = len(remainders) > 1 and len(set(remainders)) == 1 and remainders[0].isalpha()
    if is_shared and len(remainders[0]) <= _LONGEST_LABEL:
        return [""] * len(labels)
    return [label.strip() if remainder else "" for label, remainder in zip(labels, remainders, strict=True)]


def _leftover(text: str) -> list[Passage]:
    return [Passage(text=text.strip())] if any(map(str.isalnum, text)) else []
