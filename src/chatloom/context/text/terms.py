"""Match a query's terms against text.

A text is folded once into a short string of stems, and a term is a substring to look for in it. That
needs no word segmenter for Chinese or Japanese, and far less memory than a set of terms for each sentence.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from chatloom.context.text.attributes import ATTRIBUTES, KEYS
from chatloom.context.text.language import ABOUT_THE_TALK, CJK_FUNCTION_WORDS, FUNCTION_WORDS, IRREGULAR_FORMS

_UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_LONGEST_WORD = 48
_SCRIPTS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}})")
_RUN = re.compile(rf"[{_UNSPACED}]+")
_HIRAGANA = re.compile("[\u3041-\u309f]")
_ACCENT = re.compile("[\u0300-\u036f]")
_ASCII_BREAKS = bytes(code if chr(code).isalnum() else 32 for code in range(256))
_MODEL_NAME = re.compile(r"([a-z]+)(\d+)|(\d+)([a-z]+)")
_LONGEST_QUERY = 600
_CACHED_STEMS = 50_000
_SLICE = 50_000
"""Characters. A longer text is processed in slices, since one call into C blocks every other thread."""
_SLICE_END = re.compile(r'[\s,"，。]')
_STEMMER = Stemmer.Stemmer("english", 0)
_STEMMER_LOCK = threading.Lock()

_TALK = 0.2
_PAIR = 0.35
_PREFIX = 0.6
_BIGRAM = 0.7
_CHARACTER = 0.35
_ATTRIBUTE = 1.0


class Term(NamedTuple):
    needles: tuple[str, ...]
    """Substrings of folded text. The term is present if any of them is."""
    weight: float
    is_key: bool = False
    """True if its single needle can be looked up in an `Index`."""
    shape: re.Pattern[str] | None = None
    """An attribute is also present if a value matches this pattern."""

    @property
    def is_attribute(self) -> bool:
        return len(self.needles) > 1


class _Stems(dict[str, str]):
    """A cache of stems by word. A plain dict's lookup takes half the time of `lru_cache`."""

    def __missing__(self, word: str) -> str:
        if len(word) > _LONGEST_WORD and word.isascii():
            return " ".join([self[part] for _, part in _SCRIPTS.findall(word)])
        if len(self) >= _CACHED_STEMS:
            self.clear()
        stem = self[word] = _find_stem(word)
        return stem


_stem = _Stems().__getitem__


def _find_stem(word: str) -> str:
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFKD", word).casefold())
        word = unicodedata.normalize("NFC", word)
    if parts := _MODEL_NAME.fullmatch(word):  # K200 is also written K-200
        return " ".join(filter(None, parts.groups()))
    with _STEMMER_LOCK:
        return str(_STEMMER.stemWord(IRREGULAR_FORMS.get(word, word)))


def is_unspaced(token: str) -> bool:
    """Whether a token is in a script that puts no spaces between its words."""
    return _RUN.match(token) is not None


def fold(text: str) -> str:
    """The form in which text is searched: case-folded stems, each between spaces."""
    if len(text) > _SLICE:
        return f" {' '.join(filter(None, map(_stems_of, _slices(text))))} "
    return f" {_stems_of(text)} "


def _stems_of(text: str) -> str:
    if text.isascii():  # the same result, several times faster
        return " ".join(map(_stem, text.lower().encode().translate(_ASCII_BREAKS).decode().split()))
    tokens = _SCRIPTS.findall(unicodedata.normalize("NFC", text).casefold())
    return " ".join([run or _stem(word) for run, word in tokens])


def _slices(text: str) -> Iterator[str]:
    """The text in parts that end between words."""
    start = 0
    while boundary := _SLICE_END.search(text, start + _SLICE):
        yield text[start : boundary.start()]
        start = boundary.start()
    yield text[start:]


def keys(folded: str) -> set[str]:
    """What a folded text is indexed under: its words, and its characters and their pairs."""
    found: set[str] = set()
    for part in _slices(folded):
        found.update(_RUN.sub("", part).split())
        for run in _RUN.findall(part):
            found.update(run, map(str.__add__, run, run[1:]))
    return found


def words(text: str) -> list[str]:
    """The words of a query that say what it is about, as they were typed."""
    found: list[str] = []
    text = unicodedata.normalize("NFKC", clip(text))
    for position, (run, token) in enumerate(_SCRIPTS.findall(text)):
        if run:
            found += (part for part in CJK_FUNCTION_WORDS.split(run) if _HIRAGANA.sub("", part))
        elif token.casefold() not in FUNCTION_WORDS or _is_label(token, position, text):
            found.append(token)
    return found


def size(found: Sequence[str]) -> float:
    """Count words, at two characters a word in scripts without spaces."""
    return sum(len(word) / 2 if is_unspaced(word) else 1 for word in found)


def _is_label(token: str, position: int, text: str) -> bool:
    """Whether what looks like a function word is a name: kettle A, the US."""
    return (
        token.isupper()
        and token != "I"
        and not (text.isupper() and text.isascii())
        and (position > 0 or not text.isascii())
    )


def clip(query: str) -> str:
    """The ends of a long query: the question stands before what was pasted, or after it."""
    half = _LONGEST_QUERY // 2
    return query if len(query) <= _LONGEST_QUERY else f"{query[: half - 1]}\n{query[-half:]}"


def terms(query: str) -> Sequence[Term]:
    return _terms(clip(query))


def word_terms(text: str) -> dict[tuple[str, ...], Term]:
    """The terms of a text's own words, by their needles."""
    found = (_run_terms(word) if is_unspaced(word) else _spaced_word_terms(word) for word in words(text))
    return {term.needles: term for of_word in found for term in of_word}


@lru_cache(maxsize=1024)
def content_terms(text: str) -> Sequence[Term]:
    """Of a short text's `terms`, only the whole words and the pairs of characters."""
    return [term for term in _weighted_words(text).values() if term.is_key and len(term.needles[0]) > 1]


def _weighted_words(query: str) -> dict[tuple[str, ...], Term]:
    talk = word_terms(" ".join(ABOUT_THE_TALK.findall(query)))
    found = {needles: term._replace(weight=term.weight * _TALK) for needles, term in talk.items()}
    return found | word_terms(ABOUT_THE_TALK.sub(" ", query))


@lru_cache(maxsize=1024)
def _terms(query: str) -> Sequence[Term]:
    found = _weighted_words(query)
    content = {needles[0] for needles in found}
    folded = fold(query)
    for left, right in pairwise(folded.split()):
        left = left[-1] if is_unspaced(left) else f" {left} "
        right = right[0] if is_unspaced(right) else f" {right} "
        both = (left in content) + (right in content)
        # A single letter may name a model, though it looks like an article.
        if " " in left + right and (both == 2 or (left in content and len(right) == 3)):
            pair = (f"{left.rstrip()} {right.lstrip()}",)
            found[pair] = Term(pair, _PAIR)
    # The longest wording wins: "多少钱" asks for a price, and not for a number of things.
    wordings = set(_attribute_wordings().findall(folded))
    found |= {term.needles: term for phrases, term in _attributes() if not phrases.isdisjoint(wordings)}
    return tuple(found.values())


@lru_cache(maxsize=8192)
def _spaced_word_terms(word: str) -> list[Term]:
    found = []
    for stem in _stem(word.casefold()).split():
        found.append(Term((f" {stem} ",), 1, is_key=True))
        if len(stem) >= 5 and stem.isalpha():  # for typos, and related words that the stemmer keeps apart
            found.append(Term((f" {stem[:-1][:5]}",), _PREFIX))
    return found


def _run_terms(word: str) -> Iterator[Term]:
    for character in word:
        if not "\u3041" <= character <= "\u30ff":
            yield Term((character,), _CHARACTER, is_key=True)
    for pair in map(str.__add__, word, word[1:]):
        if not _HIRAGANA.search(pair):
            yield Term((pair,), _BIGRAM, is_key=True)


def _needles(listed: str) -> tuple[str, ...]:
    return tuple(name if is_unspaced(name) else fold(name) for name in listed.split(", ") if name)


@cache
def _any_of(needles: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(needles, key=len, reverse=True))))


@cache
def _attributes() -> list[tuple[frozenset[str], Term]]:
    """For each attribute, the folded phrases that ask for it, and its term."""
    return [
        (
            frozenset(_needles(f"{names}, {asked_as}")),
            Term(_needles(names), _ATTRIBUTE, shape=re.compile(shape, re.I) if shape else None),
        )
        for names, asked_as, shape in ATTRIBUTES
    ]


@cache
def _any_attribute() -> re.Pattern[str]:
    return _any_of(_needles(", ".join(f"{names}, {asked_as}" for names, asked_as, _ in ATTRIBUTES)))


@cache
def _attribute_wordings() -> re.Pattern[str]:
    """Like `_any_attribute`, but matches may overlap, since adjacent words share the space between them."""
    return re.compile(f"(?=({_any_attribute().pattern}))")


@cache
def _keys() -> list[tuple[re.Pattern[str], Term]]:
    return [
        (_any_of(_needles(f"{names}, {asked_as}")), Term(_needles(names), _ATTRIBUTE))
        for names, asked_as, _ in KEYS
    ]


def key_terms(query: str) -> list[Term]:
    """The common keys of records that a query asks for, in any of their names."""
    folded = fold(clip(query))
    return [term for pattern, term in _keys() if pattern.search(folded)]


def attribute_keys(asked: Sequence[Term]) -> list[Term]:
    """The names of the attributes asked for, as terms that an index can look up."""
    names = [needle for term in asked if term.is_attribute for needle in term.needles]
    return [Term((name,), 1, is_key=True) for name in names if len(name) == 2 or name.count(" ") == 2]


def subject_words(query: str) -> list[str]:
    """A query's words without those for attributes: "kettle A" from "the price of kettle A"."""
    found: list[str] = []
    for word in words(query):
        if is_unspaced(word):
            found += (part for part in _any_attribute().split(word) if len(_HIRAGANA.sub("", part)) > 1)
        elif not _any_attribute().fullmatch(fold(word)):
            found.append(word)
    return found


def find_term(term: Term, folded: Sequence[str], texts: Sequence[str] = ()) -> list[int]:
    """The positions of the folded texts that contain a term. Value patterns are sought in the originals."""
    if not term.is_attribute:
        needle = term.needles[0]
        return [index for index, text in enumerate(folded) if needle in text]
    names = _any_of(term.needles).search
    found = {index for index, text in enumerate(folded) if names(text)}
    if term.shape:
        shaped = term.shape.search
        found |= {index for index, text in enumerate(texts) if index not in found and shaped(text)}
    return sorted(found)
