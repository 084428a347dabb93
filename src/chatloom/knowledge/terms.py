"""Turns text into the terms that both databases index.

Indexed terms are stored, so they owe nothing to the compiler's matching, which is free to change. Queries are
not stored, and share its lists of function words.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

from chatloom.context.text.language import CJK_FUNCTION_WORDS, FUNCTION_WORDS

VERSION = "1"
"""Raise it whenever a text's terms change: a base of another version is indexed again."""

MAX_QUERY_TERMS = 128
_MAX_TERM = 64

_CODE = 1.5
_PART = 0.5
_CHARACTER = 0.5
_HALF_FUNCTION_WORD = 0.5

_HAN = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_UNSPACED = f"{_HAN}\u3041-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0e4e"
_LETTER = f"[^\\W_{_UNSPACED}]"
_WORD = f"{_LETTER}++(?:[-_./\u2010-\u2013]{_LETTER}++)*+"
# A run without spaces; or a word, and the label that may follow it, as in "kettle B" and "KT 200".
_TOKEN = re.compile(
    rf"([{_UNSPACED}]+)|({_WORD})(?:(?<=[A-Za-z])(?= ((?=\d|[A-Za-z](?![A-Za-z'’])){_WORD})))?"
)
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_HIRAGANA = re.compile("[\u3041-\u309f]")
_PARTS = re.compile(r"\d+(?:\.\d+)*|[^\W\d_]+")
_ACCENT = re.compile("[\u0300-\u036f]")


def index_terms(text: str) -> list[str]:
    terms: list[str] = []
    for run, word, label in _tokens(text):
        if run:
            terms += _pairs(run)
            terms += _HAN_CHARACTER.findall(run)
        else:
            terms += _word_terms(word)
            if label and label != "a":
                terms.append(_word_terms(f"{word}-{label}")[0])
    return terms


@dataclass(frozen=True, slots=True)
class Query:
    """Terms, each with its weight."""

    words: dict[str, float]
    guesses: dict[str, float]
    """Pairs of characters, and words joined to their labels. Most are not words, so only known ones count."""
    characters: list[str]

    @classmethod
    def parse(cls, text: str) -> "Query":
        tokens = _tokens(text)
        query = cls._of(tokens, keep_function_words=False)
        return query if query.words or query.guesses or query.characters else cls._of(tokens, True)

    @classmethod
    def _of(cls, tokens: list[tuple[str, str, str]], keep_function_words: bool) -> "Query":
        query = cls({}, {}, [])
        is_mixed = any(run for run, _, _ in tokens)  # among Chinese, "A" or "IT" is a name
        for run, word, label in tokens:
            if run:
                query._add_run(run, run if keep_function_words else _without_function_words(run))
            elif keep_function_words or is_mixed or _is_telling(word):
                whole, *parts = _word_terms(word)
                query.words.update({part: query.words.get(part, _PART) for part in parts})
                query.words[whole] = _CODE if parts and not whole.isalpha() else 1
                if label:
                    query.guesses[_word_terms(f"{word}-{label}")[0]] = 1
        return query

    def _add_run(self, run: str, telling: str) -> None:
        for pair, shown in zip(_pairs(run), _pairs(telling), strict=True):
            if shown.strip():
                self.guesses[pair] = _HALF_FUNCTION_WORD if " " in shown else 1
        self.characters.extend(_HAN_CHARACTER.findall(telling))

    def weights(self, is_known: Callable[[str], bool]) -> dict[str, float]:
        """The index is the dictionary: a character counts alone only if it is in no known pair."""
        known = {term: weight for term, weight in self.guesses.items() if is_known(term)}
        covered = set("".join(term for term, weight in known.items() if weight == 1))
        alone = {character: _CHARACTER for character in self.characters if character not in covered}
        return alone | known | self.words


def _is_telling(word: str) -> bool:
    return word.casefold() not in FUNCTION_WORDS or (len(word) > 1 and word.isupper())


def _without_function_words(run: str) -> str:
    blanked = CJK_FUNCTION_WORDS.sub(lambda match: " " * len(match[0]), run)
    # Beside kanji or katakana, hiragana are particles and endings.
    return _HIRAGANA.sub(" ", blanked) if _HIRAGANA.sub("", blanked).strip() else blanked


def _tokens(text: str) -> list[tuple[str, str, str]]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text))


def _pairs(run: str) -> Iterator[str]:
    return map(str.__add__, run, run[1:])


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    """The whole, then any parts: `KT-200` and `KT200` are one term, and `KT-200X` is another."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
    # Full-text engines split at a full stop, but not at a middle dot.
    parts = [part.replace(".", "·") for part in _PARTS.findall(plain)] or [word]
    whole = re.sub(r"(?<=\d) (?=\d)", "·", " ".join(parts)).replace(" ", "")
    stemmer = Stemmer.Stemmer("english", 0)  # one is not safe to share between threads
    terms = [whole, *parts] if len(parts) > 1 else parts
    return tuple((stemmer.stemWord(term) if term.isalpha() else term)[:_MAX_TERM] for term in terms)
