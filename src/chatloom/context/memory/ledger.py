"""The evidence of one conversation: each passage once, and each tool's last result to the same arguments."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from chatloom.context.sources import Passage, Source
from chatloom.context.text.records import as_text, identity

ContentKey = tuple[str, str]
"""A passage's title and text."""


@dataclass(slots=True)
class Entry:
    passage: Passage
    number: int
    """For citations. A new version takes over the number of the old."""
    turns: dict[str, int] = field(default_factory=dict)
    """By source, the last turn that retrieved this passage. Empty once it is replaced or forgotten."""


@dataclass(frozen=True, slots=True)
class LedgerResult:
    source: str
    key: str
    arguments: str
    text: str
    turn: int
    at: float | None


@dataclass(frozen=True, slots=True)
class Numbering:
    """The citation numbers that a turn's passages would get, and the numbers of the versions they replace."""

    numbers: dict[ContentKey, int]
    replaced: set[int]


def content_key(passage: Passage) -> ContentKey:
    return passage.title, passage.text


def results_of(sources: Iterable[Source], turn: int, at: float | None) -> list[LedgerResult]:
    results: dict[tuple[str, str | None], LedgerResult] = {}
    for source in sources:
        if source.data is None:
            continue
        if not (text := as_text(source.data)).strip():
            results.pop((source.name, source.arguments), None)
        else:
            key = identity(text) if source.arguments is None else source.arguments
            results[source.name, key] = LedgerResult(source.name, key, source.arguments or "", text, turn, at)
    return list(results.values())


def empty_results(sources: Iterable[Source]) -> set[tuple[str, str]]:
    """The (source, arguments) pairs whose result was empty. An empty result also replaces the last one."""
    return {
        (source.name, source.arguments)
        for source in sources
        if source.arguments is not None and isinstance(source.data, str) and not source.data.strip()
    }


def _name(passage: Passage) -> tuple[str, str] | None:
    """The key that a passage's versions share. A small number with no title is only a list position."""
    is_position = not passage.title and passage.id.isdecimal() and len(passage.id) <= 2
    return (passage.id, passage.title) if passage.id and not is_position else None


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        """In order of arrival, including replaced and forgotten entries."""
        self.results: list[LedgerResult] = []
        self._current: dict[ContentKey, Entry] = {}
        self._named: dict[tuple[str, str], list[Entry]] = {}
        self._latest: dict[tuple[str, str], LedgerResult] = {}
        self._last_number = 0

    def numbering(self, sources: Sequence[Source]) -> Numbering:
        """Number a turn's passages, without recording them. Earlier sources' numbers ignore later ones."""
        numbers: dict[ContentKey, int] = {}
        outdated: set[int] = set()
        last_number = self._last_number
        for source in sources:
            present = {content_key(passage) for passage in source.passages}
            for passage in source.passages:
                if not passage.text.strip():
                    continue
                key = content_key(passage)
                older = [
                    entry.number
                    for entry in self._named.get(_name(passage) or ("", ""), ())
                    if entry.turns
                    and content_key(entry.passage) not in present
                    and content_key(entry.passage) not in numbers
                    and entry.number not in outdated
                ]
                outdated.update(older)
                if key in numbers:
                    continue
                known = self._current.get(key)
                if known and known.number not in outdated:
                    numbers[key] = known.number
                elif older:
                    numbers[key] = older[0]
                else:
                    numbers[key] = last_number = last_number + 1
        return Numbering(numbers, outdated)

    def record(self, sources: Sequence[Source], turn: int, at: float | None) -> list[tuple[Entry, int]]:
        """Add a turn's passages and results. Returns each passage's entry, with its rank in its source."""
        results = results_of(sources, turn, at)
        numbering = self.numbering(sources)
        names = {name for source in sources for passage in source.passages if (name := _name(passage))}
        for name in names:
            for entry in self._named.pop(name, ()):
                if entry.number in numbering.replaced:
                    self._retire(entry)
        ranked = []
        named = defaultdict(list)
        for source in sources:
            for rank, passage in enumerate(source.passages):
                key = content_key(passage)
                if key not in numbering.numbers:
                    continue
                if key not in self._current:
                    self.entries.append(Entry(passage, numbering.numbers[key]))
                    self._current[key] = self.entries[-1]
                entry = self._current[key]
                entry.passage, entry.turns[source.name] = passage, turn
                self._last_number = max(self._last_number, entry.number)
                ranked.append((entry, rank))
                if versions_share := _name(passage):
                    named[versions_share].append(entry)
        self._named.update(named)
        self.results += results
        for key in empty_results(sources):
            self._latest.pop(key, None)
        self._latest.update(((result.source, result.key), result) for result in results)
        return ranked

    def current(self, passage: ContentKey) -> Entry | None:
        """The passage's entry, or None if it was never seen, or was replaced or forgotten."""
        return self._current.get(passage)

    def is_latest(self, result: LedgerResult) -> bool:
        return self._latest.get((result.source, result.key)) is result

    def forget(self, ids: set[str]) -> None:
        for entry in [entry for entry in self._current.values() if entry.passage.id in ids]:
            self._retire(entry)

    def _retire(self, entry: Entry) -> None:
        if entry.turns:
            entry.turns.clear()
            del self._current[content_key(entry.passage)]
