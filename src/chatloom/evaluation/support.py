"""Finds the sentences of a prompt that an answer drew on, and whether another prompt still holds them.

It goes by shared words and numbers, and never uses the compiler's ranking, which it is meant to check.
docs/evaluation.md gives its agreement with labelled data.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import fsum, log

from chatloom.call_record import CallRecord, PromptMessageRecord, SpanRecord
from chatloom.context.internal import FUNCTION_WORDS, fold, is_unspaced, split

_CODE_OR_TIME = re.compile(r"\b(?:\d*+[a-z]++\d[a-z\d]*+|\d{1,2}:\d\d)", re.ASCII | re.IGNORECASE)
"""The digits of `F3M` or `16:45` are not numbers of their own."""
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})++(?:\.\d++)?|\d++(?:\.\d++)?")
_CITATION_OR_STEP = re.compile(r"\[\d{1,3}\]|^\s*+\d{1,2}[.)、]\s", re.M)
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_JSON_FIELD = re.compile(
    rf"(?:({_JSON_STRING})\s*+:\s*+)?+({_JSON_STRING}|-?\d[\d.]*+|true|false|null|[\[{{])"
)
_NOT_ALPHANUMERIC = re.compile(r"(?!(?<=\d)\.\d)[\W_]++")  # a decimal point stays

# A term's weight is its rarity in the prompt, from 0 to 1, times these.
_NUMBER_WEIGHT = 2.0
_CHARACTER_PAIR_WEIGHT = 0.6
_QUERY_TERM_WEIGHT = 0.3
"""For a term that is in the question too: the answer may have taken it from there."""
_UNEXPLAINED_RARITY = 0.5
"""For a term that no sentence of the prompt holds."""
_EARLIER_ANSWER_WEIGHT = 0.5
"""For a sentence of an earlier answer: a model repeats phrases whatever its evidence."""
_TIE_WEIGHT = 0.1
_LEAST_WEIGHT = 1.25
_LEAST_SHARE = 0.15
"""A support must add `_LEAST_WEIGHT`, and this share of the weight of the answer's sentence."""
_MOST_SHARE = 0.9
"""In a very short answer, this share of its whole weight replaces `_LEAST_WEIGHT`."""
_SAME_FACT = 0.85
"""Another sentence stands in for a support if it holds this share of the terms that the answer took."""
_MOST_CLAIMS = 60


@dataclass(frozen=True, slots=True)
class Support:
    text: str
    origin: str
    shared_terms: frozenset[str]
    """The terms that the sentence shares with the answer."""


class SentText:
    """The text of one or more requests, without the question itself."""

    def __init__(self, calls: Iterable[CallRecord]) -> None:
        self._spans = [
            (message["text"][span["start"] : span["end"]], _origin(span, message))
            for call in calls
            for message in call["messages"]
            for span in message["spans"]
            if span["origin"] != "query"
        ]

    def sentences(self, *, with_instructions: bool = True) -> dict[str, str]:
        """Maps each sentence to its origin."""
        found: dict[str, str] = {}
        for text, origin in sorted(self._spans, key=lambda span: span[1] == "answer"):
            if with_instructions or origin != "template":
                for sentence in _sentences(text, origin == "data"):
                    found.setdefault(sentence, origin)
        return found

    def holds(self, support: Support) -> bool:
        if _alphanumeric(support.text) in self._letters:
            return True
        numbers = {term for term in support.shared_terms if _has_digits(term)}
        shared = (support.shared_terms & _terms(sentence) for sentence in self._all_sentences)
        return any(
            len(terms) >= _SAME_FACT * len(support.shared_terms) and numbers <= terms for terms in shared
        )

    @cached_property
    def _letters(self) -> str:
        return "".join(_alphanumeric(text) for text, _ in self._spans)

    @cached_property
    def _all_sentences(self) -> list[str]:
        return list(self.sentences())


def find_supports(
    query: str, answer: str, sent: SentText, *, with_instructions: bool = False
) -> list[Support]:
    """For each sentence of the answer, the fewest sentences that explain its words. There may be none."""
    claims = [_terms(claim) for claim in _sentences(_CITATION_OR_STEP.sub(" ", answer), False)[:_MOST_CLAIMS]]
    answer_terms, query_terms = frozenset().union(*claims), _terms(query)
    origins = sent.sentences(with_instructions=with_instructions)
    shared = {text: terms for text in origins if (terms := answer_terms & _terms(text))}
    sentence_counts = Counter(term for terms in shared.values() for term in terms)
    size = max(len(origins), 20) + 1  # in a short prompt, no word could otherwise be rare
    weights = {
        term: (
            log(size / sentence_counts[term]) / log(size) if term in sentence_counts else _UNEXPLAINED_RARITY
        )
        * _kind_weight(term)
        * (_QUERY_TERM_WEIGHT if term in query_terms else 1)
        for term in answer_terms
    }

    def weight(terms: Iterable[str]) -> float:
        return fsum(weights[term] for term in terms)

    trust = {text: _EARLIER_ANSWER_WEIGHT if origins[text] == "answer" else 1 for text in shared}
    whole = {text: weight(terms) * trust[text] for text, terms in shared.items()}
    supports: dict[str, Support] = {}
    explained: set[str] = set()
    for claim in claims:
        least = max(min(_LEAST_WEIGHT, _MOST_SHARE * weight(answer_terms)), _LEAST_SHARE * weight(claim))
        candidates = [text for text in shared if whole[text] >= least]
        while candidates:
            left = claim - explained
            gains = {
                t: weight(shared[t] & left) * trust[t] for t in candidates if shared[t] & left - query_terms
            }
            if candidates := [text for text, gain in gains.items() if gain >= least]:
                best = max(
                    candidates,
                    key=lambda text: (
                        gains[text] + _TIE_WEIGHT * (whole[text] + len(query_terms & _terms(text)) / 4)
                    ),
                )
                supports[best] = Support(best, origins[best], shared[best])
                explained |= shared[best]
    return list(supports.values())


def _origin(span: SpanRecord, message: PromptMessageRecord) -> str:
    return "answer" if (span["origin"], message["role"]) == ("history", "assistant") else span["origin"]


def _has_digits(term: str) -> bool:
    return any(map(str.isdigit, term))


def _kind_weight(term: str) -> float:
    return _NUMBER_WEIGHT if _has_digits(term) else _CHARACTER_PAIR_WEIGHT if is_unspaced(term) else 1


@lru_cache(maxsize=4096)
def _sentences(text: str, is_data: bool) -> Sequence[str]:
    if is_data and '":' in text:
        return list(_fields(text))
    return [text[unit.start : unit.end].strip() for unit in split(text)]


def _fields(text: str) -> Iterator[str]:
    """JSON has no sentences, so each value counts as one, with its key. The JSON may have been cut."""
    for key, value in _JSON_FIELD.findall(text):
        for sentence in () if value in ("[", "{", "null") else _sentences(_unquoted(value), False):
            yield f"{_unquoted(key)}: {sentence}" if key else sentence


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value, strict=False)) if value[0] == '"' else value
    return value


@lru_cache(maxsize=32_768)
def _terms(text: str) -> frozenset[str]:
    """Numbers, stems, and pairs of characters where a script has no spaces."""
    text = unicodedata.normalize("NFKC", text)
    found = {code.lower() for code in _CODE_OR_TIME.findall(text)}
    text = _CODE_OR_TIME.sub(" ", text)
    found |= {_plain_number(number) for number in _NUMBER.findall(text)}
    for token in fold(_NUMBER.sub(" ", text)).split():
        if is_unspaced(token):
            found.update(map(str.__add__, token, token[1:]), token if len(token) == 1 else ())
        else:
            found.add(token)
    return frozenset(found - _function_words())


def _plain_number(written: str) -> str:
    number = written.replace(",", "")
    return re.sub(r"^0+(?=\d)", "", number.rstrip("0").rstrip(".") if "." in number else number)


@cache
def _function_words() -> frozenset[str]:
    return frozenset(fold(" ".join(FUNCTION_WORDS)).split())


@lru_cache(maxsize=4096)
def _alphanumeric(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text.casefold())
