"""Work out what a query asks, and of which earlier subjects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from chatloom.context.memory import Memory, recall
from chatloom.context.memory.past import Recall, Turn, has_name, is_file_name, is_follow_up, names_title
from chatloom.context.query.questions import questions
from chatloom.context.text.analysis import LONG, analyse
from chatloom.context.text.language import AGAINST_IT, BY_ORDER, COMPARES, THE_OTHER, ordinals
from chatloom.context.text.terms import Term, clip, fold, subject_words, terms, words

_MARKER = re.compile(r"^\W*(?:\d{1,2}[.)、）](?!\d))?\W*")
_ITEM_END = re.compile(r"[:：,，。(（|]|\s[-–—]\s|\*\*|\.\s")
_SEPARATOR = re.compile(r"、|[,，;；]\s*(?:and |or )?| and | or | vs\.? |以及|和|还是")
_MOST_QUESTIONS = 4
_PULL = 0.6
_SURE_PULL = 1.5
"""Above 1, so that a side of a comparison beats a stray passage that holds the query's very words."""
_SIDES = (1, 1, 0.4, 0.2)
"""The weights of the subjects that a comparison may mean, the latest first."""


@dataclass(frozen=True, slots=True)
class Reading:
    """One thing that a query may be asking. Each reading gets its share of the budget."""

    terms: Sequence[Term]
    weight: float
    subject: str = ""
    """Words for what it is asked of, if the query leaves that out."""
    turn: Turn | None = None
    """The turn that brought the subject up."""
    pull: float = 0
    """What being about the subject counts for, where holding every term counts for 1."""
    text: str = ""
    """The question as it was typed, if it is read without an earlier subject."""


def readings(query: str, past: Recall) -> list[Reading]:
    query = clip(query)
    whole = terms(query)
    parts = questions(query)[-_MOST_QUESTIONS:]
    if len(parts) > 1:
        result = [Reading(whole, 0.25, text=query), *(Reading(terms(part), 1, text=part) for part in parts)]
    else:
        result = [Reading(whole, 1, text=query)]
    if not past.turns:
        return result
    if AGAINST_IT.search(query):
        # The query's other words name the new side, and would only find that again.
        asked = [term for term in whole if term.is_attribute]
        return result + [Reading(asked, 1, turn.query, turn, _SURE_PULL) for turn in past.current]
    leaning = past.dependence(query)
    referred = _by_order(query, past, leaning)
    if not referred and THE_OTHER.search(query):
        referred = [Reading(whole, leaning, turn.query, turn, _SURE_PULL) for turn in past.other_subjects()]
    if not referred and COMPARES.search(query) and leaning > 0.3:
        sides = zip(past.latest_subjects(), _SIDES, strict=False)
        referred = [Reading(whole, weight * leaning, turn.query, turn, _SURE_PULL) for turn, weight in sides]
    if not referred and leaning >= 0.2:
        pull = _PULL if leaning > 0.3 else _PULL * leaning
        referred = [Reading(whole, leaning, turn.query, turn, pull) for turn in past.current]
        # A turn that looked nothing up may have been an aside, and so may "and the warranty?".
        if all(not turn.sources or is_follow_up(turn.query) for turn in past.current):
            before = [turn for turn in past.subjects[-3:] if turn.sources and turn not in past.current][-1:]
            weight = leaning * (0.25 if any(turn.sources for turn in past.current) else 0.6)
            referred += (Reading(whole, weight, turn.query, turn, pull) for turn in before)
    if referred and (leaning > 0.5 or (len(parts) == 1 and BY_ORDER.search(query))):
        result = [replace(reading, weight=reading.weight * 0.4) for reading in result]
    return result + referred


def _by_order(query: str, past: Recall, leaning: float) -> list[Reading]:
    if not (positions := ordinals(query)[:3]):
        return []
    own = " ".join(part for part in questions(query) if any(w in part for _, w in positions))
    is_sure = BY_ORDER.search(own) is not None
    # "The first battle of the Punic Wars" has its subject already.
    weight = 1 if is_sure or COMPARES.search(own) or not past.names_a_subject(own) else 0.15
    for _, wording in positions:
        query, own = query.replace(wording, " "), own.replace(wording, " ")
    # What another question of the same message asks is not asked of this subject.
    rest = terms(own) or terms(query)
    # A bare "first" may as well belong to the question, and then pulls less than its terms do.
    pull = max(leaning, 1 if is_sure else 0.45)
    found = []
    for position, _ in positions:
        item, is_choice = _listed(past, position)
        subjects = past.nth_subjects(position)
        prefers_item = is_choice or len(past.subjects) < 2 or not subjects
        if item:
            found.append(Reading(rest, weight * (1 if prefers_item else 0.4), item, None, pull))
        share = weight * (0.4 if item and prefers_item else 1)
        found += (Reading(rest, share, turn.query, turn, pull) for turn in subjects)
    return found


def _listed(past: Recall, position: int) -> tuple[str, bool]:
    """The thing at a position in the latest answer that lists things, and whether it was on offer.

    A list in answer to a question about one thing is more likely of that thing's features.
    """
    for turn in reversed(past.turns[-3:]):
        items = _items(turn.answer)
        if len(items) < 2:
            items = _mentioned(turn)
        if len(items) > max(position, 1):
            item = items[position][:80].strip()
            return item, turn.names_a_title(item) or not (
                has_name(turn.query) or turn.names_a_title(turn.query)
            )
    return "", False


def _items(answer: str) -> list[str]:
    """How each outer item of a list, or each row of a table, begins."""
    analysis = analyse(answer, verbatim=True)
    starts = [
        analysis.unit_text(index)
        for index, unit in enumerate(analysis.units[:LONG])
        if unit.kind == "row" or (unit.kind in ("step", "item") and max(unit.needs, default=-1) < unit.group)
    ]
    return [_ITEM_END.split(_MARKER.sub("", start))[0] for start in starts]


def _mentioned(turn: Turn) -> list[str]:
    """The things that a turn names in running text, in their order."""
    titles = dict.fromkeys(entry.passage.title for entry, _ in turn.entries)
    for text in (turn.answer[:2000], clip(turn.query)):
        folded = fold(text)
        named = [title for title in titles if names_title(folded, title)]
        if len(named) > 1:
            return sorted(named, key=lambda title: folded.find(fold(title).strip()))
    parts = _SEPARATOR.split(re.split("[:：]", turn.answer[:300], maxsplit=1)[-1])
    names = [part for part in parts if has_name(f"- {part.strip()}")]
    return names if len(names) == len(parts) else []


def rewrite_query(query: str, memory: Memory | None) -> str:
    """Make a follow-up self-contained, for retrieval, by putting its subject before it.

    A query that stands on its own comes back as it is.
    """
    past = recall(memory)
    leaning = past.dependence(query)
    if not past.turns or leaning < 0.4:
        return query
    referred = [reading for reading in readings(query, past) if reading.subject]
    if leaning < 0.5:
        # "And kettle B?" names a subject, and leaves out what was asked of the last one.
        if not has_name(query) or len(subject_words(query)) < len(words(query)):
            return query
        before = past.turns[-1].query
        added = [word for word in words(before) if word not in subject_words(before)]
        for name in subject_words(before):
            added = [word.replace(name, "") for word in added]
        return " ".join([query, *filter(None, added)])
    best = max((reading.weight for reading in referred), default=0)
    names = dict.fromkeys(_name(reading) for reading in referred if reading.weight == best)
    return " ".join([*filter(None, names), query])


def _name(reading: Reading) -> str:
    if not reading.turn:
        return reading.subject
    asked = fold(clip(reading.subject))
    for said in (asked, reading.turn.folded):
        for title, _ in reading.turn.focus:
            if names_title(said, title) and not is_file_name(title):
                return title
    return " ".join(subject_words(reading.subject)[:8])
