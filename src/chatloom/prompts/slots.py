"""Fills a prompt's references for one call: as Dify would, or with what the compiler kept."""

from collections.abc import Mapping, Sequence
from typing import Any

from chatloom.context.internal import Kept, Origin, Part, Source, deny_fields
from chatloom.dsl.references import QUERY, Selector
from chatloom.engine.frame import MISSING, Frame
from chatloom.engine.scheduler import missing
from chatloom.errors import NodeError
from chatloom.prompts.evidence import context_text, source_of, value_of
from chatloom.prompts.origins import FirstAvailable, Leaf, Rendered, Wire, leaves
from chatloom.prompts.prompt import NodePrompt
from chatloom.turn import Turn
from chatloom.values import as_text

_ORIGINS: Mapping[str, Origin] = {
    "retrieval": "evidence",
    "document": "evidence",
    "evidence": "evidence",
    "result": "data",
    "data": "data",
    "history": "history",
}

KeptByName = Mapping[str, Kept]
ElasticSources = dict[str, tuple[Leaf, Source]]
"""By name, each source and the leaf that it fills."""


class Slots:
    """A leaf that has no entry in `kept` keeps its value, so that an empty `kept` fills faithfully."""

    def __init__(self, prompt: NodePrompt, frame: Frame, turn: Turn) -> None:
        self._prompt, self._frame, self._turn = prompt, frame, turn
        self._denied = prompt.settings.context.deny_fields
        self._sources: dict[bool, ElasticSources] = {}
        self.whole: set[str] = set()
        """The documents that arrived this turn. They stay whole, beside what is kept of older ones."""
        self.fell_back = False
        """Set when a template fails on what was kept, and gives its original output instead."""

    def sources(self, *, overflowing: bool = False) -> ElasticSources:
        """What each elastic value offers this turn. One that was skipped or passed over offers nothing."""
        if overflowing not in self._sources:
            self._sources[overflowing] = self._find_sources(overflowing)
        return self._sources[overflowing]

    def _find_sources(self, overflowing: bool) -> ElasticSources:
        found: ElasticSources = {}
        present = {leaf.selector for wire in self._prompt.wires for leaf in self._present(wire)}
        for leaf in self._prompt.leaves:
            if self._prompt.is_elastic(leaf, overflowing=overflowing):
                value = self._own(leaf) if leaf.selector in present else MISSING
                retrieved = self._frame.get(Selector((leaf.retrieval, "result"))) if leaf.retrieval else None
                if source := source_of(leaf, value, self._frame.provenance_of(leaf.selector[0]), retrieved):
                    found.setdefault(source.name, (leaf, source))
        return found

    def searched(self) -> str:
        """What the first retrieval behind the prompt was asked."""
        searches = (self._frame.provenance_of(x.retrieval) for x in self._prompt.leaves if x.retrieval)
        return next(filter(None, (search.get("search_query") for search in searches)), "")

    async def parts(self, wire: Wire, kept: KeptByName) -> list[Part]:
        in_context = wire is self._prompt.context_wire
        if self._prompt.needs_every_value and not in_context:
            self._check_present(wire)
        parts = await self._parts(wire, kept, in_context, chosen=True)
        before, after = self._prompt.context.around
        if in_context and before and any(part.text for part in parts):
            return [Part(before, "template"), *parts, Part(after, "template")]
        return parts

    async def text(self, wire: Wire, kept: KeptByName) -> str:
        """Without the text around a context."""
        parts = await self._parts(wire, kept, wire is self._prompt.context_wire, chosen=True)
        return "".join(part.text for part in parts)

    async def value(self, wire: Wire) -> Any:
        """Whole, for a template to read."""
        value = await self._value(wire, {})
        return None if value is MISSING else value

    def is_fitted(self, wire: Wire, kept: KeptByName) -> bool:
        return any(self._kept(leaf, kept) is not None for leaf in leaves(wire))

    def uncut(self, kept: KeptByName) -> list[Any]:
        """The values that go in whole, and may hold passages."""
        context = self._prompt.context_wire
        # As in Dify, a faithful prompt cites its context even if no message has a slot for it.
        wires = [*self._prompt.wires, *([context] if context and not kept else [])]
        return [
            self._frame.get(leaf.selector)
            for wire in wires
            for leaf in self._present(wire)
            if (wire is context or leaf.kind == "retrieval") and self._kept(leaf, kept) is None
        ]

    def _check_present(self, wire: Wire) -> None:
        needed = wire.bindings.values() if isinstance(wire, Rendered) and not wire.selector else [wire]
        for inner in needed:
            # A workflow has no query, yet Dify's editor leaves one in the memory settings of its nodes.
            if inner.selector != QUERY and self._frame.get(inner.selector) is MISSING:
                raise missing(inner.selector)

    def _present(self, wire: Wire) -> list[Leaf]:
        if isinstance(wire, Leaf):
            return [wire]
        if isinstance(wire, FirstAvailable):
            return [leaf for option in self._chosen(wire) for leaf in self._present(option)]
        ran = not wire.selector or self._frame.get(wire.selector) is not MISSING
        return [leaf for inner in wire.bindings.values() for leaf in self._present(inner)] if ran else []

    def _chosen(self, choice: FirstAvailable) -> list[Wire]:
        if (given := self._frame.get(choice.selector)) is MISSING:
            return []
        same = [option for option in choice.options if self._frame.get(option.selector) == given]
        return same[:1] or [Leaf(choice.selector, "fixed")]  # its variable has been assigned since

    def _kept(self, leaf: Leaf, kept: KeptByName) -> Kept | None:
        is_open = kept and self._prompt.is_elastic(leaf, overflowing=True)
        return kept.get(str(leaf.selector)) if is_open else None

    def _own(self, leaf: Leaf) -> Any:
        return self._allowed(leaf, self._frame.get(leaf.selector))

    def _allowed(self, leaf: Leaf, value: Any) -> Any:
        is_exempt = leaf.kind in ("retrieval", "document") or leaf.selector[:1] == ("sys",)
        return value if is_exempt else deny_fields(value, self._denied)

    async def _parts(self, wire: Wire, kept: KeptByName, in_context: bool, *, chosen: bool) -> list[Part]:
        """A wire that was not `chosen` gives only what is carried from earlier turns."""
        if isinstance(wire, FirstAvailable):
            first = self._chosen(wire) if chosen else []
            others = [option for option in wire.options if option not in first]
            groups = [await self._parts(o, kept, in_context, chosen=o in first) for o in (*first, *others)]
            return _joined(groups)
        if isinstance(wire, Rendered) and chosen:
            text = await self._value(wire, kept)
            if text is not MISSING:
                return _traced(text, wire, kept, self._frame)
        if isinstance(wire, Rendered):
            carried = {str(leaf.selector): self._kept(leaf, kept) for leaf in leaves(wire)}
            return _joined([part.parts for part in carried.values() if part])
        fitted = self._kept(wire, kept)
        own: list[Part] = []
        if chosen and (fitted is None or str(wire.selector) in self.whole):
            value = self._own(wire)
            text = "" if value is MISSING else context_text(value) if in_context else as_text(value)
            own = [Part(text, "query" if wire.selector == QUERY else _ORIGINS.get(wire.kind, "template"))]
        return _joined([own, fitted.parts if fitted else ()])

    async def _value(self, wire: Wire, kept: KeptByName) -> Any:
        """The wire's value, for a template to read."""
        if isinstance(wire, Leaf):
            value, fitted = self._own(wire), self._kept(wire, kept)
            if fitted is None:
                return value
            if str(wire.selector) in self.whole:
                return _together([value, value_of(wire, value, fitted)])
            return value_of(wire, value, fitted)
        if isinstance(wire, FirstAvailable):
            first = self._chosen(wire)
            carried = [
                o for o in wire.options if o not in first and isinstance(o, Leaf) and self._kept(o, kept)
            ]
            return _together([await self._value(option, kept) for option in (*first, *carried)])
        return await self._render(wire, kept)

    async def _render(self, wire: Rendered, kept: KeptByName) -> Any:
        as_it_ran = self._frame.get(wire.selector)
        if wire.selector and (as_it_ran is MISSING or not (self._denied or self.is_fitted(wire, kept))):
            return as_it_ran
        values = {name: await self._value(inner, kept) for name, inner in wire.bindings.items()}
        # A variable may have been assigned since the template read it.
        provenance = self._frame.provenance_of(wire.selector[0]) if wire.selector else {}
        for name, value in provenance.get("template_inputs", {}).items():
            if isinstance(inner := wire.bindings.get(name), Leaf) and inner.kind == "fixed":
                values[name] = self._allowed(inner, value)
        values = {name: None if value is MISSING else value for name, value in values.items()}
        try:
            return await self._turn.services.render(wire.template, values)
        except NodeError:
            if not kept:
                raise
            # The template needs what was cut, such as a third passage. Too long is better than broken.
            self.fell_back = True
            return await self._render(wire, {})


def _joined(groups: Sequence[Sequence[Part]]) -> list[Part]:
    filled = [group for group in groups if any(part.text for part in group)]
    return [part for group in filled for part in (Part("\n", "template"), *group)][1:]


def _together(values: list[Any]) -> Any:
    filled = [value for value in values if value is not MISSING and value]
    if len(filled) < 2:
        return filled[0] if filled else values[0] if values else MISSING
    if all(isinstance(value, list) for value in filled):
        return [item for value in filled for item in value]
    return "\n".join(map(as_text, filled))


def _traced(text: str, wire: Rendered, kept: KeptByName, frame: Frame) -> list[Part]:
    """Find in a template's output the stretches that its evidence and data gave."""
    known: list[Part] = []
    for leaf in leaves(wire):
        if fitted := kept.get(str(leaf.selector)):
            known += [
                Part(e.text, "carried" if e.carried else "evidence", e.number, e.turn)
                for e in fitted.excerpts
            ]
            known += [Part(data.text, "data", None, data.turn) for data in fitted.data]
        elif origin := _ORIGINS.get(leaf.kind):
            value = frame.get(leaf.selector)
            items = value if isinstance(value, list) else [value]
            texts = [item.get("content") if isinstance(item, dict) else item for item in items]
            known += [Part(item, origin) for item in texts if isinstance(item, str)]
    parts, end = [], 0
    for start, part in sorted(((text.find(p.text), p) for p in known if p.text), key=lambda found: found[0]):
        if start >= end:
            parts += [Part(text[end:start], "template"), part]
            end = start + len(part.text)
    return [*parts, Part(text[end:], "template")]
