"""Make a follow-up self-contained, for retrieval."""

from chatloom.context.memory import Memory, index_of
from chatloom.context.memory.past import MemoryIndex
from chatloom.context.query.reading import QueryReading, proper_names, read_query
from chatloom.context.text.names import name_of, needles_of
from chatloom.context.text.terms import clip, fold, is_unspaced, size, subject_words, words

_LIKELY, _LIKELY_SIDE = 0.45, 0.25
_KNOWN = 0.3
_MOST_SIDES = 3
_NAME_LENGTH = 3
_MOST_WORDS = 8
_RESUMED_TURNS = 3


def rewrite_query(query: str, memory: Memory | None) -> str:
    """Put back what a query leaves out: its subjects before it, or else the last question after it.

    A query that stands on its own comes back as it is.
    """
    past = index_of(memory)
    reading = read_query(query, past)
    # A wrong name leads the retriever astray, so only a comparison gets more than the likeliest.
    most, least = (_MOST_SIDES, _LIKELY_SIDE) if reading.style.compares else (1, _LIKELY)
    likely = sorted(reading.subjects, key=lambda subject: -reading.subjects[subject])[:most]
    names = [
        _name(subject, past)
        for subject in likely
        if reading.subjects[subject] >= least and _is_left_out(subject, reading, past)
    ]
    return " ".join(filter(None, [*dict.fromkeys(names), query, _question_left_out(reading, past)]))


def _is_left_out(subject: str, reading: QueryReading, past: MemoryIndex) -> bool:
    """Whether to add a subject's name. If the query has only part ("the Pro"), the rest still helps."""
    features = reading.features[subject]
    if features["named_in_full"] or (features["new_name"] and not reading.style.pronoun):
        return False
    if not reading.style.compares and not features["named"] and _takes_up_a_name(reading.query, past):
        return False
    return reading.refers_back or features["known_words"] > _KNOWN


def _takes_up_a_name(query: str, past: MemoryIndex) -> bool:
    """Whether a query repeats a name that the last answer brought up, and so has a subject of its own."""
    last = past.turns[-1]
    runs = [word for word in subject_words(query) if is_unspaced(word)]
    phrases = [run[at : at + _NAME_LENGTH] for run in runs for at in range(len(run) - _NAME_LENGTH + 1)]
    return any(
        phrase in last.folded_answer and phrase not in last.folded_query
        for phrase in (*phrases, *proper_names(query))
    )


def _name(subject: str, past: MemoryIndex) -> str:
    """The subject's name. If that is an arbitrary file name, the user's words for it are used instead."""
    passage = past.latest_entries(subject, 1)[0].passage
    name = name_of(passage)
    turns = [
        turn
        for turn, attribution in zip(past.turns[-50:], past.attributions[-50:], strict=True)
        if attribution.subject == subject
    ]
    is_file_name = not passage.text.lstrip().startswith("#") and name != passage.title
    is_used = any(
        needle in turn.folded_query + turn.folded_answer for turn in turns for needle in needles_of(name)
    )
    if turns and (not name or (is_file_name and not is_used)):
        return " ".join(subject_words(turns[0].query)[:_MOST_WORDS])
    return name


def _question_left_out(reading: QueryReading, past: MemoryIndex) -> str:
    """ "And kettle B?" and "no, the Pro" name a subject, and leave out what was asked of the last one."""
    if not _only_names(reading):
        return ""
    names = fold(
        " ".join(
            name_of(entry.passage)
            for attribution in past.attributions[-_RESUMED_TURNS:]
            for entry in past.latest_entries(attribution.subject, 1)
        )
    )
    for turn in reversed(past.turns[-_RESUMED_TURNS:]):
        asked = [part for word in words(clip(turn.query)) for part in _without(word, names)]
        if asked and not _only_names(read_query(turn.query, past)):
            return " ".join(asked[:_MOST_WORDS])
    return ""


def _only_names(reading: QueryReading) -> bool:
    style = reading.style
    is_named = style.has_name or any(row["named"] > 0.5 for row in reading.features.values())
    asks = any(term.is_attribute for term in reading.terms) or style.compares
    most = 1 if style.pronoun else 3
    return bool(is_named and style.resumes and not asks and size(subject_words(reading.query)) <= most)


def _without(word: str, folded_names: str) -> list[str]:
    """A word, or the parts of a run of characters, that belong to no name."""
    if not is_unspaced(word):
        return [] if fold(word) in folded_names else [word]
    named = {at + step for at in range(len(word) - 1) if word[at : at + 2] in folded_names for step in (0, 1)}
    return "".join(" " if at in named else character for at, character in enumerate(word)).split()
