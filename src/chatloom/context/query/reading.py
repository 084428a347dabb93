"""Work out what a query asks, and the chance that it asks it of each earlier subject.

Every recent subject competes, however the query is worded. Its wording only gives features.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from chatloom.context.chances import Features, chances
from chatloom.context.lazy import lazy
from chatloom.context.memory.past import Recall
from chatloom.context.query.order import listed, nth_subjects
from chatloom.context.query.questions import questions
from chatloom.context.text import language
from chatloom.context.text.analysis import analyse
from chatloom.context.text.names import Names
from chatloom.context.text.terms import Term, clip, fold, size, subject_words, terms, words

_MOST_QUESTIONS = 4
_RECENT_TURNS = 8
_RECENT_SUBJECTS = 32
PASSAGES_PER_SUBJECT = 6
_LONGEST_MENTION = 1200
"""Characters of a message that are searched for names."""
_BRIEF_COMPARES = 0.3
_NAMED = 0.15
"""The share of a name that makes a mention."""
_NAME = re.compile(
    r"(?:(?<=[^.?!\s]\s)|(?<=[\u3040-\u9fff]))[A-Z][A-Za-z\d]*|^[A-Z][A-Za-z]*(?=[\u3040-\u9fff])"
    r"|(?<![A-Za-z])[A-Za-z]+-?\d[A-Za-z\d]*|(?<=[《「])[^》」]+"
)


@dataclass(frozen=True, slots=True)
class QueryStyle:
    """How a query is put. Each is from 0 to 1."""

    brevity: float
    has_name: float
    pronoun: float
    continues: float
    resumes: float
    """It takes up the last question again, or corrects it."""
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
    """The questions that it holds, at least one."""
    wording: QueryStyle
    item: str = ""
    """The item of a list that it points to by order."""
    features: dict[str, Features] = field(default_factory=dict)
    subjects: dict[str, float] = field(default_factory=dict)
    """The chance that the answer needs a passage of each."""

    @lazy
    def questions(self) -> list[Sequence[Term]]:
        return [terms(part) for part in self.parts]

    @lazy
    def points_back(self) -> bool:
        """Whether its wording gives any sign of a follow-up."""
        wording = self.wording
        signs = (wording.pronoun, wording.resumes, wording.compares, wording.the_other)
        return (
            any(signs) or any(term.is_attribute for term in self.terms) or bool(language.ordinals(self.query))
        )

    @lazy
    def leaning(self) -> float:
        """The chance that it is about an earlier subject that it does not name."""
        unnamed = (p * (1 - self.features[subject]["named"]) for subject, p in self.subjects.items())
        return max(unnamed, default=0)


def read_query(query: str, past: Recall) -> QueryReading:
    query = clip(query)
    reading: QueryReading | None = past.last_reading
    if reading is None or reading.query != query:
        reading = past.last_reading = _read(query, past)
    return reading


def _read(query: str, past: Recall) -> QueryReading:
    parts = questions(query)[-_MOST_QUESTIONS:]
    reading = QueryReading(query, terms(query), parts, _wording(query))
    if past.subjects:
        reading.features = _subject_features(reading, past)
        reading.subjects = _subject_chances(reading.features, reading.wording)
        # One question may name its subject plainly, and so hide what the other refers to.
        for part in parts if parts[1:] else ():
            alone = QueryReading(part, terms(part), [part], _wording(part))
            if alone.wording.compares or alone.wording.the_other or language.ordinals(part):
                for subject, chance in _subject_chances(
                    _subject_features(alone, past), alone.wording
                ).items():
                    if chance > reading.subjects.get(subject, 1):
                        reading.subjects[subject] = chance
    return reading


def _subject_chances(features: Mapping[str, Features], wording: QueryStyle) -> dict[str, float]:
    """A comparison has a second side, however sure its first is. Any brief question may be one."""
    likely = dict(zip(features, chances("subject", list(features.values())), strict=True))
    first = max(likely, key=likely.__getitem__)
    others = [subject for subject in features if subject != first]
    is_comparison = max(wording.compares, wording.brevity * _BRIEF_COMPARES)
    for subject, chance in zip(others, chances("subject", [features[o] for o in others]), strict=True):
        likely[subject] = max(likely[subject], chance * is_comparison)
    return likely


def _wording(query: str) -> QueryStyle:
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


def _subject_features(reading: QueryReading, past: Recall) -> dict[str, Features]:
    wording, foci = reading.wording, past.foci[-_RECENT_TURNS:]
    positions = [position for position, _ in language.ordinals(reading.query)[:3]]
    by_order = [found for position in positions for found in nth_subjects(past, position)]
    recent = [*(focus.subject for focus in foci), *islice(reversed(past.subjects), _RECENT_SUBJECTS)]
    subjects = [subject for subject in dict.fromkeys([*recent, *by_order]) if subject]
    entries = {subject: past.latest_entries(subject, PASSAGES_PER_SUBJECT) for subject in subjects}
    names = Names({subject: entries[subject][0].passage for subject in subjects})

    named = names.named_in(fold(reading.query))
    asked: list[dict[str, float]] = []
    said: list[dict[str, float]] = []
    for turn in reversed(past.turns[-_RECENT_TURNS:]):
        asked.append(names.named_in(turn.folded_query[:_LONGEST_MENTION]))
        said += names.named_in(turn.folded_answer[:_LONGEST_MENTION]), asked[-1]
    drawn_on = [{focus.subject: min(focus.support / 3, 1) ** 2} for focus in reversed(foci)]
    ways = {"asked": _places(asked), "said": _places(said), "drawn_on": _places(drawn_on)}
    items = [listed(past, position) for position in positions]
    reading.item = " ".join(filter(None, items))
    in_item = names.named_in(fold(reading.item))
    # In a short query, "the second" can be nothing but a subject.
    is_sure = max(language.BY_ORDER.search(reading.query) is not None, bool(positions) * wording.brevity)

    # By subject: how plainly it was the present subject, the previous one, and the one before that.
    salience = {subject: [0.0, 0.0, 0.0] for subject in subjects}
    for way in ways.values():
        for subject, (place, strength) in way.items():
            if place < 3 and subject in salience:
                salience[subject][place] += strength
    salience = {subject: [total / len(ways) for total in totals] for subject, totals in salience.items()}

    present = max(subjects, key=lambda subject: salience[subject][0])
    present_keys = analyse(entries[present][0].passage.text).opening_keys
    keys = [term for term in reading.terms if term.is_key]
    total = sum(term.weight for term in keys) or 1
    capitalised = proper_names(reading.query)
    asks_attribute = any(term.is_attribute for term in reading.terms)
    surely_at_position = is_sure * (1 - max(in_item.values(), default=0) ** 0.5 / 2)
    features = {}
    for subject in subjects:
        latest, previous, before_that = salience[subject]
        earlier = previous + before_that / 2
        analyses = [analyse(entry.passage.text) for entry in entries[subject]]
        text = "".join([analysis.whole[:4000] for analysis in analyses])
        known = sum([term.weight for term in keys if term.needles[0] in text]) / total
        unknown = (1 - known) * (1 - wording.brevity)
        new_name = any(name not in text for name in capitalised) * (1 - wording.compares)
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
            "drawn_on_last": foci[-1].subject == subject,
            "drawn_on_ever": subject in ways["drawn_on"],
            "latest_and_brief": latest * wording.brevity,
            "latest_and_pronoun": latest * wording.pronoun,
            "latest_and_continues": latest * wording.continues,
            "latest_and_known_words": latest * known,
            "latest_but_new_words": latest * unknown,
            "earlier_but_new_words": earlier * unknown,
            "latest_and_compares": latest * wording.compares,
            "latest_but_other_named": latest * other_name * (1 - wording.compares),
            "latest_but_new_name": latest * new_name,
            "new_name": new_name,
            "latest_and_attribute": latest * asks_attribute * (1 - other_name) * (1 - new_name),
            "latest_but_by_order": latest * max(is_sure, wording.the_other),
            "earlier_and_brief": earlier * wording.brevity * (1 - other_name),
            "earlier_and_compares": earlier * wording.compares,
            "earlier_and_alike": earlier * alike * (1 - other_name) * max(known, wording.brevity),
            "earlier_and_the_other": previous * wording.the_other,
            "listed_at_position": in_item.get(subject, 0) ** 0.5,
            "new_words": unknown,
            "reworks": wording.reworks,
        }
        for name, way in ways.items():
            place, strength = way.get(subject, (-1, 0))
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
    """From the latest message back: how many changes of subject ago each came up, and how plainly."""
    places: dict[str, tuple[int, float]] = {}
    place = 0
    for shares in filter(None, mentions):
        least = max(_NAMED, max(shares.values()) / 2)
        found = [subject for subject, share in shares.items() if share >= least]
        new = [subject for subject in found if subject not in places]
        places |= {subject: (place, math.sqrt(shares[subject] / len(found))) for subject in new}
        place += bool(new)
    return places
