"""Gives passages ids, so that a new version of a text replaces the old one.

A request does not say where its passages came from, so versions are matched by similarity. A missed match
leaves a stale claim in the prompt, while a false match only stops a passage being carried. So similar
texts count as versions, unless they are plainly about different things.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise, takewhile

from chatloom.context.internal import Entry, MemoryIndex, Passage, Source, content_key

_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+|[:：=.。?？\n]")
_BEFORE_A_VALUE = frozenset([*":：=是为已未", "is", "are", "was", "were", "has", "now"])
_SENTENCE_ENDS = frozenset(".。?？\n")
_FEW_WORDS, _MANY_WORDS = 6, 40
_LEAST_SHARED = 0.5
_MOST_COMPARISONS = 20_000


def with_versions(source: Source, query: str, past: MemoryIndex) -> Source:
    present = {content_key(passage) for passage in source.passages}
    older: dict[str, list[Entry]] = {}
    for entry in reversed(past.ledger.entries):
        if source.name in entry.turns and content_key(entry.passage) not in present:
            older.setdefault(entry.passage.title, []).append(entry)
    most = max(_MOST_COMPARISONS // max(len(present), 1), 8)

    def identified(passage: Passage) -> Passage:
        if passage.id:
            return passage
        if known := past.ledger.current(content_key(passage)):
            return replace(passage, id=known.passage.id)
        for entry in older.get(passage.title, [])[:most]:
            if _is_version(entry.passage, passage, past.turns[entry.turns[source.name] - 1].query, query):
                return replace(passage, id=entry.passage.id)
        digest = blake2b(repr(content_key(passage)).encode(errors="replace"), digest_size=8)
        return replace(passage, id=digest.hexdigest())

    return replace(source, passages=[identified(passage) for passage in source.passages])


def _is_version(old: Passage, new: Passage, old_query: str, new_query: str) -> bool:
    before, after = _words(old.text), _words(new.text)
    if new.title:
        # Under the same headings a short text is one section, however much of it was rewritten.
        is_short = max(len(before), len(after)) <= _MANY_WORDS
        return _headings(old.text) == _headings(new.text) and (is_short or _are_alike(old.text, new.text))
    if "\n" in new.text and not _are_alike(old.text, new.text):
        # Two records that only start with the same field's name are about different things.
        return old.text.partition("\n")[0] == new.text.partition("\n")[0]
    is_bare_value = max(len(before), len(after)) <= _FEW_WORDS and not any(map(_is_name, before[1:]))
    if is_bare_value and _common_prefix(before, after) == 0:
        return not (_is_in_query(before, 0, old_query) and _is_in_query(after, 0, new_query)) or _negates(
            before, after
        )
    if not (
        _are_alike(old.text, new.text) or _BEFORE_A_VALUE & set(before[: _common_prefix(before, after)][-1:])
    ):
        return False
    return not _subjects_differ(before, after, old_query, new_query)


def _subjects_differ(before: Sequence[str], after: Sequence[str], old_query: str, new_query: str) -> bool:
    """Judged by the first word in which two texts differ."""
    at = _common_prefix(before, after)
    if at in (len(before), len(after)) or _negates(before[at : at + 1], after[at : at + 1]):
        return False
    if _is_in_query(before, at, old_query) and _is_in_query(after, at, new_query):
        return True
    if next((word for word in after[at:] if word in _SENTENCE_ENDS), "") in ("?", "？"):
        return True
    start = max((index + 1 for index in range(at) if after[index] in _SENTENCE_ENDS), default=0)
    if not _BEFORE_A_VALUE.isdisjoint(after[start : at + 1]):
        return False
    return at <= 1 or (_is_name(before[at]) and _is_name(after[at]))


def _common_prefix(before: Sequence[str], after: Sequence[str]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((at for at, (a, b) in pairs if a.lower() != b.lower()), min(len(before), len(after)))


def _negates(before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether one text negates the other, as "unpaid" does "paid"."""
    one, other = sorted(("".join(words).lower() for words in (before, after)), key=len)
    is_prefixed = other.removesuffix(one) in ("un", "in", "not", "non", "dis")
    return is_prefixed or {one[:1], other[:1]} in ({"已", "未"}, {"已", "待"}, {"有", "无"})


def _is_in_query(words: Sequence[str], at: int, query: str) -> bool:
    """Whether the word is in the query. A Chinese character must match together with a neighbour."""
    if at >= len(words):
        return False
    if words[at].isascii():
        return words[at].lower() in map(str.lower, _words(query))
    return any("".join(words[start : start + 2]) in query for start in (max(at - 1, 0), at))


def _is_name(word: str) -> bool:
    return word != word.lower() or (
        word.isascii() and word.isalnum() and not (word.isalpha() or word.isdigit())
    )


def _are_alike(one: str, other: str) -> bool:
    is_long = min(len(_words(one)), len(_words(other))) > _MANY_WORDS
    first, second = _features(one, is_long), _features(other, is_long)
    return len(first & second) >= _LEAST_SHARED * min(len(first), len(second))


def _headings(text: str) -> list[str]:
    return list(takewhile(lambda line: line.startswith("#"), text.split("\n", 6)))


@lru_cache(maxsize=2048)
def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text[:8000]))


@lru_cache(maxsize=2048)
def _features(text: str, in_pairs: bool) -> frozenset[int]:
    words = [word.lower() for word in _words(text) if word.isalnum()]
    return frozenset(map(hash, pairwise(words) if in_pairs else words))
