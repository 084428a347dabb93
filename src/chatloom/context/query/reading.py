"""Work out what a query asks, and the probability that it is about each earlier subject.

Every recent subject competes, however the query is worded: the wording only supplies features.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from operator import or_

from chatloom.context.lazy import lazy
from chatloom.context.memory.past import MemoryIndex
from chatloom.context.query.order import listed, nth_subjects
from chatloom.context.query.questions import questions
from chatloom.context.scoring import Features, probabilities
from chatloom.context.text import language
from chatloom.context.text.analysis import analyse
from chatloom.context.text.names import Names
from chatloom.context.text.signature import mask_of
from chatloom.context.text.terms import Term, clip, fold, size, subject_words, terms, words

_MOST_QUESTIONS = 4
_RECENT_TURNS = 8
_RECENT_SUBJECTS = 32
PASSAGES_PER_SUBJECT = 6
_LONGEST_MENTION = 1200
"""Characters of a message that are searched for names."""
_BRIEF_COMPARES = 0.3
_NAMED = 0.15
"""A message mentions a subject if it contains this share of the name."""
_NAME = re.compile(
    r"(?:(?<=[^.?!\s]\s)|(?<=[\u3040-\u9fff]))[A-Z][A-Za-z\d]*|^[A-Z][A-Za-z]*(?=[\u3040-\u9fff])"
    r"|(?<![A-Za-z])[A-Za-z]+-?\d[A-Za-z\d]*|(?<=[《「])[^》」]+"
)


@dataclass(frozen=True, slots=True)
class QueryStyle:
    """Features of a query's wording, each from 0 to 1."""

    brevity: float
    has_name: float
    pronoun: float
    continues: float
    resumes: float
    """The query continues or corrects the last question."""
    compares: float
    the_other: float
    about_the_user: float
    reworks: float
    reworks_all: float


@dataclass
class QueryReading:
    query: str
    terms: Sequence[Term]
    parts: Sequence[str]
    """The questions in the query, at least one."""
    style: QueryStyle
    listed_item: str = ""
    """The list item that the query refers to by position."""
    features: dict[str, Features] = field(default_factory=dict)
    subjects: dict[str, float] = field(default_factory=dict)
    """By subject, the probability that the answer needs one of its passages."""

    @lazy
    def questions(self) -> list[Sequence[Term]]:
        return [terms(part) for part in self.parts]

    @lazy
    def refers_back(self) -> bool:
        """Whether the wording gives any sign of a follow-up."""
        style = self.style
        signs = (style.pronoun, style.resumes, style.compares, style.the_other)
        return (
            any(signs) or any(term.is_attribute for term in self.terms) or bool(language.ordinals(self.query))
        )

    @lazy
    def follow_up_probability(self) -> float:
        """The probability that the query is about an earlier subject that it does not name."""
        unnamed = (p * (1 - self.features[subject]["named"]) for subject, p in self.subjects.items())
        return max(unnamed, default=0)


def read_query(query: str, past: MemoryIndex) -> QueryReading:
    query = clip(query)
    reading: QueryReading | None = past.last_reading
    if reading is None or reading.query != query:
        reading = past.last_reading = _read(query, past)
    return reading


def _read(query: str, past: MemoryIndex) -> QueryReading:
    parts = questions(query)[-_MOST_QUESTIONS:]
    reading = QueryReading(query, terms(query), parts, _style(query))
    if past.subjects:
        reading.features = _subject_features(reading, past)
        reading.subjects = _subject_probabilities(reading.features, reading.style)
        # One question may name its subject plainly, and so hide what the other refers to.
        for part in parts if parts[1:] else ():
            alone = QueryReading(part, terms(part), [part], _style(part))
            if alone.style.compares or alone.style.the_other or language.ordinals(part):
                for subject, probability in _subject_probabilities(
                    _subject_features(alone, past), alone.style
                ).items():
                    if probability > reading.subjects.get(subject, 1):
                        reading.subjects[subject] = probability
    return reading


def _subject_probabilities(features: Mapping[str, Features], style: QueryStyle) -> dict[str, float]:
    """A comparison has a second side, however likely the first is. Any short query may be a comparison."""
    likely = dict(zip(features, probabilities("subject", list(features.values())), strict=True))
    first = max(likely, key=likely.__getitem__)
    others = [subject for subject in features if subject != first]
    is_comparison = max(style.compares, style.brevity * _BRIEF_COMPARES)
    for subject, probability in zip(
        others, probabilities("subject", [features[o] for o in others]), strict=True
    ):
        likely[subject] = max(likely[subject], probability * is_comparison)
    return likely


def _style(query: str) -> QueryStyle:
    def has(pattern: re.Pattern[str]) -> float:
        return float(pattern.search(query) is not None)

    continues, reworks = has(language.CONTINUES), has(language.REWORKS)
    return QueryStyle(
        brevity=1 / (1 + size(subject_words(query)) / 2),
        has_name=float(bool(proper_names(query))),
        pronoun=has(language.PRONOUN),
        continues=continues,
        resumes=max(continues, has(language.CORRECTS)),
        compares=has(language.COMPARES),
        the_other=has(language.THE_OTHER),
        about_the_user=has(language.ABOUT_THE_USER),
        reworks=reworks,
        reworks_all=reworks and has(language.ALL_OF_IT),
    )


def _subject_features(reading: QueryReading, past: MemoryIndex) -> dict[str, Features]:
    style, attributions = reading.style, past.attributions[-_RECENT_TURNS:]
    positions = [position for position, _ in language.ordinals(reading.query)[:3]]
    by_order = [found for position in positions for found in nth_subjects(past, position)]
    recent = [
        *(attribution.subject for attribution in attributions),
        *islice(reversed(past.subjects), _RECENT_SUBJECTS),
    ]
    subjects = [subject for subject in dict.fromkeys([*recent, *by_order]) if subject]
    entries = {subject: past.latest_entries(subject, PASSAGES_PER_SUBJECT) for subject in subjects}
    names = Names({subject: entries[subject][0].passage for subject in subjects})

    named = names.named_in(fold(reading.query))
    in_questions: list[dict[str, float]] = []
    in_messages: list[dict[str, float]] = []
    for turn in reversed(past.turns[-_RECENT_TURNS:]):
        in_questions.append(names.named_in(turn.folded_query[:_LONGEST_MENTION]))
        in_messages += names.named_in(turn.folded_answer[:_LONGEST_MENTION]), in_questions[-1]
    drawn_on = [
        {attribution.subject: min(attribution.support / 3, 1) ** 2} for attribution in reversed(attributions)
    ]
    signals = {"asked": _places(in_questions), "said": _places(in_messages), "drawn_on": _places(drawn_on)}
    items = [listed(past, position) for position in positions]
    reading.listed_item = " ".join(filter(None, items))
    in_item = names.named_in(fold(reading.listed_item))
    # In a short query, "the second" can be nothing but a subject.
    is_sure = max(language.BY_ORDER.search(reading.query) is not None, bool(positions) * style.brevity)

    # By subject: its strength as the current subject, as the previous one, and as the one before that.
    salience = {subject: [0.0, 0.0, 0.0] for subject in subjects}
    for signal in signals.values():
        for subject, (place, strength) in signal.items():
            if place < 3 and subject in salience:
                salience[subject][place] += strength
    salience = {subject: [total / len(signals) for total in totals] for subject, totals in salience.items()}

    present = max(subjects, key=lambda subject: salience[subject][0])
    present_keys = analyse(entries[present][0].passage.text).opening_keys
    keys = [(term.needles[0], mask_of(term.needles[0]), term.weight) for term in reading.terms if term.is_key]
    total = sum(weight for _, _, weight in keys) or 1
    capitalised = proper_names(reading.query)
    asks_attribute = any(term.is_attribute for term in reading.terms)
    surely_at_position = is_sure * (1 - max(in_item.values(), default=0) ** 0.5 / 2)
    features = {}
    for subject in subjects:
        latest, previous, before_that = salience[subject]
        earlier = previous + before_that / 2
        analyses = [analyse(entry.passage.text) for entry in entries[subject]]
        text = "".join([analysis.whole[:4000] for analysis in analyses])
        signature = reduce(or_, [analysis.searchable[1] for analysis in analyses])
        known = sum([weight for needle, mask, weight in keys if signature & mask and needle in text]) / total
        unknown = (1 - known) * (1 - style.brevity)
        new_name = any(name not in text for name in capitalised) * (1 - style.compares)
        own_name = named.get(subject, 0) ** 0.5
        other_name = max([share for other, share in named.items() if other != subject], default=0) ** 0.5
        alike = 0.0
        if earlier and subject != present:
            alike = max(_jaccard(analysis.opening_keys, present_keys) for analysis in analyses) ** 0.5
        features[subject] = row = {
            "bias": 1,
            "named": own_name,
            "named_in_full": own_name > 0.95,
            "known_words": known,
            "drawn_on_last": attributions[-1].subject == subject,
            "drawn_on_ever": subject in signals["drawn_on"],
            "latest_and_brief": latest * style.brevity,
            "latest_and_pronoun": latest * style.pronoun,
            "latest_and_continues": latest * style.continues,
            "latest_and_known_words": latest * known,
            "latest_but_new_words": latest * unknown,
            "earlier_but_new_words": earlier * unknown,
            "latest_and_compares": latest * style.compares,
            "latest_but_other_named": latest * other_name * (1 - style.compares),
            "latest_but_new_name": latest * new_name,
            "new_name": new_name,
            "latest_and_attribute": latest * asks_attribute * (1 - other_name) * (1 - new_name),
            "latest_but_by_order": latest * max(is_sure, style.the_other),
            "earlier_and_brief": earlier * style.brevity * (1 - other_name),
            "earlier_and_compares": earlier * style.compares,
            "earlier_and_alike": earlier * alike * (1 - other_name) * max(known, style.brevity),
            "earlier_and_the_other": previous * style.the_other,
            "listed_at_position": in_item.get(subject, 0) ** 0.5,
            "new_words": unknown,
            "reworks": style.reworks,
        }
        for name, signal in signals.items():
            place, strength = signal.get(subject, (-1, 0))
            row[f"latest_{name}"] = strength * (place == 0)
        row["at_position"] = by_order.count(subject) / 2
        row["surely_at_position"] = surely_at_position * (subject in by_order)
    return features


def _jaccard(first: set[str], second: set[str]) -> float:
    common = len(first & second)
    return common / (len(first) + len(second) - common or 1)


def proper_names(query: str) -> list[str]:
    """Folded: the words with a capital inside the sentence, or with both letters and digits."""
    return [fold(name) for name in _NAME.findall(query) if words(f"- {name}")]


def _places(mentions: Iterable[Mapping[str, float]]) -> dict[str, tuple[int, float]]:
    """By subject: how many changes of subject ago it came up, and how strongly. `mentions` run backwards."""
    places: dict[str, tuple[int, float]] = {}
    place = 0
    for shares in filter(None, mentions):
        least = max(_NAMED, max(shares.values()) / 2)
        found = [subject for subject, share in shares.items() if share >= least]
        new = [subject for subject in found if subject not in places]
        places |= {subject: (place, math.sqrt(shares[subject] / len(found))) for subject in new}
        place += bool(new)
    return places
