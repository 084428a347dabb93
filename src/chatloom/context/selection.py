"""What the compiler chose, and why it left the rest. Every class converts with `dataclasses.asdict`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from chatloom.context.sources import Passage

Origin = Literal["template", "query", "evidence", "carried", "history", "summary", "data"]
Reason = Literal["budget", "irrelevant", "duplicate", "source-limit", "replaced", "expired", "denied"]


@dataclass(frozen=True, slots=True)
class Excerpt:
    """What is kept of a passage."""

    passage: Passage
    text: str
    number: int | None
    """The citation number, stable for the conversation. Evidence echoed in an answer has none."""
    carried: bool
    turn: int
    """The last turn that retrieved the passage."""


@dataclass(frozen=True, slots=True)
class Data:
    """What is kept of a tool's result."""

    value: Any
    """The reduced JSON, or None if the result was plain text."""
    text: str
    arguments: str
    carried: bool
    turn: int
    age: float | None
    """In seconds, if the times are known."""


@dataclass(frozen=True, slots=True)
class Part:
    """A run of rendered text, and its origin."""

    text: str
    origin: Origin
    number: int | None = None
    """The citation number of evidence."""
    turn: int | None = None


BREAK = Part("\n\n", "template")


def spaced(groups: Iterable[Sequence[Part]]) -> list[Part]:
    """Join the non-empty groups of parts with blank lines."""
    return [part for group in groups if any(p.text for p in group) for part in (BREAK, *group)][1:]


@dataclass(frozen=True, slots=True)
class Kept:
    """What is kept of a source. Its parts, end to end, are its text."""

    excerpts: Sequence[Excerpt] = ()
    data: Sequence[Data] = ()
    parts: Sequence[Part] = ()

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


@dataclass(frozen=True, slots=True)
class Exchange:
    """A turn of history. Neither side is empty."""

    turn: int
    query: str
    answer: str
    preface: Sequence[Part] = ()
    """Goes before `query`: a heading, each earlier question whose answer was left out, and a line break."""

    @property
    def user_text(self) -> str:
        return "".join(part.text for part in self.preface) + self.query


@dataclass(frozen=True, slots=True)
class Dropped:
    """The pieces of one passage, result or turn that were left out for one reason."""

    origin: Origin
    source: str
    label: str
    """A passage's title, or a result's arguments."""
    turn: int
    reason: Reason
    pieces: int
    preview: str
    """The start of the most valuable piece."""
    texts: Sequence[str] = ()
    """The full text of each piece."""


@dataclass(frozen=True, slots=True)
class Selection:
    sources: Mapping[str, Kept]
    """By name, for every source that was passed."""
    history: Sequence[Exchange]
    summary: str
    tokens: int
    """Of the sources' texts, the exchanges and the summary together. Never above the allowance."""
    evidence_found: bool
    """Whether any evidence or data was kept: this turn's, or earlier material relevant to the query."""
    dropped: Sequence[Dropped]
    """At most `MAX_DROPPED`, the nearest misses first. Old material that no search found is not listed."""


MAX_DROPPED = 40
