"""Fills a prompt's variables for one call: as Dify would, or with what the compiler kept."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from chatloom.context.internal import Kept, Origin, Part, Source, deny_fields
from chatloom.dsl.references import QUERY, Selector
from chatloom.engine.frame import MISSING, Frame
from chatloom.engine.scheduler import missing
from chatloom.errors import NodeError
from chatloom.prompts.filling.evidence import context_text, source_of, value_of
from chatloom.prompts.loading.origins import FirstAvailable, Leaf, PromptVariable, Rendered, leaves
from chatloom.prompts.loading.prompt import NodePrompt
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


class PromptFiller:
    """A leaf with no entry in `kept` keeps its whole value, so an empty `kept` gives Dify's prompt."""

    def __init__(self, prompt: NodePrompt, frame: Frame, turn: Turn) -> None:
        self._prompt, self._frame, self._turn = prompt, frame, turn
        self._denied = prompt.settings.context.deny_fields
        self._sources: dict[bool, ElasticSources] = {}
        self.new_documents: set[str] = set()
        """The sources with a document that is new in this turn, and is therefore sent whole."""
        self.fell_back = False
        """Set when a template fails on what was kept, and gives its original output instead."""

    def sources(self, *, overflowing: bool = False) -> ElasticSources:
        """The source of each value that a budget may cut. It is empty if its branch was not taken."""
        if overflowing not in self._sources:
            self._sources[overflowing] = self._find_sources(overflowing)
        return self._sources[overflowing]

    def _find_sources(self, overflowing: bool) -> ElasticSources:
        found: ElasticSources = {}
        present = {leaf.selector for variable in self._prompt.variables for leaf in self._present(variable)}
        for leaf in self._prompt.leaves:
            if self._prompt.is_elastic(leaf, overflowing=overflowing):
                value = self._whole_value(leaf) if leaf.selector in present else MISSING
                retrieved = self._frame.get(Selector((leaf.retrieval, "result"))) if leaf.retrieval else None
                if source := source_of(leaf, value, self._frame.provenance_of(leaf.selector[0]), retrieved):
                    found.setdefault(source.name, (leaf, source))
        return found

    def search_query(self) -> str:
        """The query of the first retrieval that feeds the prompt."""
        searches = (self._frame.provenance_of(x.retrieval) for x in self._prompt.leaves if x.retrieval)
        return next(filter(None, (search.get("search_query") for search in searches)), "")

    async def parts(self, variable: PromptVariable, kept: KeptByName) -> list[Part]:
        in_context = variable is self._prompt.context_variable
        if self._prompt.needs_every_value and not in_context:
            self._check_present(variable)
        parts = await self._parts(variable, kept, in_context, chosen=True)
        before, after = self._prompt.context.around
        if in_context and before and any(part.text for part in parts):
            return [Part(before, "template"), *parts, Part(after, "template")]
        return parts

    async def text(self, variable: PromptVariable, kept: KeptByName) -> str:
        """The filled variable, without the text that surrounds a context."""
        parts = await self._parts(variable, kept, variable is self._prompt.context_variable, chosen=True)
        return "".join(part.text for part in parts)

    async def value(self, variable: PromptVariable) -> Any:
        """The whole value, for a template to read."""
        value = await self._value(variable, {})
        return None if value is MISSING else value

    def is_fitted(self, variable: PromptVariable, kept: KeptByName) -> bool:
        return any(self._kept(leaf, kept) is not None for leaf in leaves(variable))

    def uncut(self, kept: KeptByName) -> list[Any]:
        """The values that are sent whole and may hold passages to cite."""
        context = self._prompt.context_variable
        # As in Dify, a faithful prompt cites its context even if no message has a slot for it.
        variables = [*self._prompt.variables, *([context] if context and not kept else [])]
        return [
            self._frame.get(leaf.selector)
            for variable in variables
            for leaf in self._present(variable)
            if (variable is context or leaf.kind == "retrieval") and self._kept(leaf, kept) is None
        ]

    def _check_present(self, variable: PromptVariable) -> None:
        needed: Iterable[PromptVariable] = [variable]
        if isinstance(variable, Rendered) and not variable.selector:
            needed = variable.bindings.values()
        for inner in needed:
            # A workflow has no query, yet Dify's editor leaves one in the memory settings of its nodes.
            if inner.selector != QUERY and self._frame.get(inner.selector) is MISSING:
                raise missing(inner.selector)

    def _present(self, variable: PromptVariable) -> list[Leaf]:
        if isinstance(variable, Leaf):
            return [variable]
        if isinstance(variable, FirstAvailable):
            return [leaf for option in self._chosen(variable) for leaf in self._present(option)]
        ran = not variable.selector or self._frame.get(variable.selector) is not MISSING
        return [leaf for inner in variable.bindings.values() for leaf in self._present(inner)] if ran else []

    def _chosen(self, choice: FirstAvailable) -> list[PromptVariable]:
        if (given := self._frame.get(choice.selector)) is MISSING:
            return []
        same = [option for option in choice.options if self._frame.get(option.selector) == given]
        return same[:1] or [Leaf(choice.selector, "fixed")]  # its variable has been assigned since

    def _kept(self, leaf: Leaf, kept: KeptByName) -> Kept | None:
        is_cuttable = kept and self._prompt.is_elastic(leaf, overflowing=True)
        return kept.get(str(leaf.selector)) if is_cuttable else None

    def _whole_value(self, leaf: Leaf) -> Any:
        return self._without_denied(leaf, self._frame.get(leaf.selector))

    def _without_denied(self, leaf: Leaf, value: Any) -> Any:
        is_exempt = leaf.kind in ("retrieval", "document") or leaf.selector[:1] == ("sys",)
        return value if is_exempt else deny_fields(value, self._denied)

    async def _parts(
        self, variable: PromptVariable, kept: KeptByName, in_context: bool, *, chosen: bool
    ) -> list[Part]:
        """An aggregator's option that was not `chosen` gives only what is carried from earlier turns."""
        if isinstance(variable, FirstAvailable):
            first = self._chosen(variable) if chosen else []
            others = [option for option in variable.options if option not in first]
            groups = [await self._parts(o, kept, in_context, chosen=o in first) for o in (*first, *others)]
            return _joined(groups)
        if isinstance(variable, Rendered) and chosen:
            text = await self._value(variable, kept)
            if text is not MISSING:
                return _attributed(text, variable, kept, self._frame)
        if isinstance(variable, Rendered):
            carried = {str(leaf.selector): self._kept(leaf, kept) for leaf in leaves(variable)}
            return _joined([part.parts for part in carried.values() if part])
        fitted = self._kept(variable, kept)
        whole_parts: list[Part] = []
        if chosen and (fitted is None or str(variable.selector) in self.new_documents):
            value = self._whole_value(variable)
            text = "" if value is MISSING else context_text(value) if in_context else as_text(value)
            whole_parts = [
                Part(text, "query" if variable.selector == QUERY else _ORIGINS.get(variable.kind, "template"))
            ]
        return _joined([whole_parts, fitted.parts if fitted else ()])

    async def _value(self, variable: PromptVariable, kept: KeptByName) -> Any:
        """The value reduced to what was kept, for a template to read."""
        if isinstance(variable, Leaf):
            value, fitted = self._whole_value(variable), self._kept(variable, kept)
            if fitted is None:
                return value
            if str(variable.selector) in self.new_documents:
                return _merged([value, value_of(variable, value, fitted)])
            return value_of(variable, value, fitted)
        if isinstance(variable, FirstAvailable):
            first = self._chosen(variable)
            carried = [
                o for o in variable.options if o not in first and isinstance(o, Leaf) and self._kept(o, kept)
            ]
            return _merged([await self._value(option, kept) for option in (*first, *carried)])
        return await self._render(variable, kept)

    async def _render(self, variable: Rendered, kept: KeptByName) -> Any:
        original = self._frame.get(variable.selector)
        if variable.selector and (
            original is MISSING or not (self._denied or self.is_fitted(variable, kept))
        ):
            return original
        values = {name: await self._value(inner, kept) for name, inner in variable.bindings.items()}
        # A variable may have been assigned since the template read it.
        provenance = self._frame.provenance_of(variable.selector[0]) if variable.selector else {}
        for name, value in provenance.get("template_inputs", {}).items():
            if isinstance(inner := variable.bindings.get(name), Leaf) and inner.kind == "fixed":
                values[name] = self._without_denied(inner, value)
        values = {name: None if value is MISSING else value for name, value in values.items()}
        try:
            return await self._turn.services.render(variable.template, values)
        except NodeError:
            if not kept:
                raise
            # The template needs what was cut, such as a third passage. Too long is better than broken.
            self.fell_back = True
            return await self._render(variable, {})


def _joined(groups: Sequence[Sequence[Part]]) -> list[Part]:
    filled = [group for group in groups if any(part.text for part in group)]
    return [part for group in filled for part in (Part("\n", "template"), *group)][1:]


def _merged(values: list[Any]) -> Any:
    filled = [value for value in values if value is not MISSING and value]
    if len(filled) < 2:
        return filled[0] if filled else values[0] if values else MISSING
    if all(isinstance(value, list) for value in filled):
        return [item for value in filled for item in value]
    return "\n".join(map(as_text, filled))


def _attributed(text: str, variable: Rendered, kept: KeptByName, frame: Frame) -> list[Part]:
    """Split a template's output into parts, by finding its evidence and data in the text."""
    known: list[Part] = []
    for leaf in leaves(variable):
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
