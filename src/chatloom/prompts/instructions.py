"""Keeps a prompt's instructions the same on every turn, by leaving references where its values change."""

from collections.abc import Collection, Iterator
from copy import copy
from functools import lru_cache
from typing import Any, Literal

from jinja2 import Environment, nodes

from chatloom.context.internal import FenceWording, Kept, reference_note
from chatloom.dsl.references import QUERY
from chatloom.prompts.origins import KEEP_WHOLE, FirstAvailable, Rendered, Wire, every_wire, leaves
from chatloom.prompts.prompt import MessageTemplate, NodePrompt
from chatloom.prompts.slots import Slots
from chatloom.turn import Turn

LONGEST_MOVED_VALUE = 60
"""Tokens. A longer value that changes may be instructions, which belong where their author put them."""

Use = Literal["printed", "tested", "listed", "listed-passages", "computed"]


def obstacle(prompt: NodePrompt) -> str | None:
    """Why no request of this node can start as its last one did."""
    if prompt.memory is None and not prompt.has_tools:
        return "it has no memory"
    if prompt.model.mode == "completion" or prompt.has_history_slot or not prompt.tail:
        return "its history is text inside one message"
    if prompt.node.parent:
        return "it runs once for each round of an iteration or a loop"
    if any(map(_holds_question, _wires(prompt.head))) and not any(map(_holds_question, _wires(prompt.tail))):
        return "the question stands only in its instructions, and not in its memory's message"
    reasons = (_obstacle(prompt, wire) for wire in replaced(prompt))
    return next(filter(None, reasons), None)


def changing_values(prompt: NodePrompt) -> list[str]:
    """The values in the instructions, other than evidence and the question, that a turn may change."""
    found = (leaf for wire in _wires(prompt.head) for leaf in leaves(wire) if leaf.selector != QUERY)
    changing = (leaf for leaf in found if not (prompt.is_elastic(leaf) or _is_steady(prompt, leaf)))
    return list(dict.fromkeys(str(leaf.selector) for leaf in changing))


class Instructions:
    """Fills the prompt of one call, for which `obstacle` found nothing."""

    def __init__(
        self, prompt: NodePrompt, slots: Slots, turn: Turn, sources: Collection[str], wording: FenceWording
    ) -> None:
        self._prompt, self._slots, self._turn, self._wording = prompt, slots, turn, wording
        self._without_evidence = dict.fromkeys(sources, Kept())
        self.moved: dict[str, str] = {}
        """By name, this turn's values that the references stand for, other than evidence."""
        self.is_conditional = False
        """Whether a template asks if there is evidence, so that `empty` matters."""

    async def steady(self, empty: Collection[str] = ()) -> NodePrompt:
        """The prompt with references in it. `empty` names the sources that have nothing for this turn."""
        changing, steady = list(replaced(self._prompt)), copy(self._prompt)

        async def part_for(part: str | Wire, is_last: bool) -> str | Wire:
            if isinstance(part, str) or not any(part is wire for wire in changing):
                return part
            before, after = self._prompt.context.around if part is self._prompt.context_wire else ("", "")
            return before + await self._text(part, empty, is_last) + after

        async def drafts(given: list[MessageTemplate], *, is_last: bool) -> list[MessageTemplate]:
            return [
                MessageTemplate(d.role, [await part_for(part, is_last) for part in d.parts]) for d in given
            ]

        steady.head = await drafts(steady.head, is_last=False)
        steady.tail = await drafts(steady.tail, is_last=True)
        return steady

    async def _text(self, wire: Wire, empty: Collection[str], is_last: bool) -> str:
        """In the last message, all but the evidence stays in its place."""
        if wire.selector == QUERY:
            return self._wording.question
        if _is_rendered_again(self._prompt, wire):
            assert isinstance(wire, Rendered)
            uses = _uses(wire.template.source)
            values = {
                name: await self._value(w, uses[name], empty, is_last) for name, w in wire.bindings.items()
            }
            return await self._turn.services.render(wire.template, values)
        if rest := await self._slots.text(wire, self._without_evidence):
            if is_last:
                return rest
            if _holds_question(wire) and rest == self._turn.query:
                return self._wording.question
            self.moved[str(wire.selector)] = rest
        names = _evidence_in(self._prompt, wire)
        is_all_evidence = len(names) == len(leaves(wire)) and not rest
        names += [] if is_all_evidence else [str(wire.selector)]
        return reference_note(self._wording, list(dict.fromkeys(names)))

    async def _value(self, wire: Wire, uses: Collection[Use], empty: Collection[str], is_last: bool) -> Any:
        if _is_steady(self._prompt, wire) or (is_last and not _evidence_in(self._prompt, wire)):
            return await self._slots.value(wire)
        text, names = await self._text(wire, empty, is_last), _evidence_in(self._prompt, wire)
        self.is_conditional |= "tested" in uses
        if "tested" in uses and all(name in empty for name in names) and str(wire.selector) not in self.moved:
            return await self._slots.value(wire)
        if "listed-passages" in uses:
            return [{"content": text, "title": ""}]
        return [text] if "listed" in uses else text


def _wires(drafts: list[MessageTemplate]) -> Iterator[Wire]:
    return (part for draft in drafts for part in draft.parts if not isinstance(part, str))


def replaced(prompt: NodePrompt) -> Iterator[Wire]:
    """After the history only evidence is replaced: the rest of that message is new on each turn anyway."""
    yield from (wire for wire in _wires(prompt.head) if not _is_steady(prompt, wire))
    yield from (wire for wire in _wires(prompt.tail) if _evidence_in(prompt, wire))


def _is_steady(prompt: NodePrompt, wire: Wire) -> bool:
    has_choice = any(isinstance(inner, FirstAvailable) for inner in every_wire(wire))
    own = leaves(wire)
    return not has_choice and all(
        prompt.origins.is_steady(x.selector) and not prompt.is_elastic(x) for x in own
    )


def _evidence_in(prompt: NodePrompt, wire: Wire) -> list[str]:
    return [str(leaf.selector) for leaf in leaves(wire) if prompt.is_elastic(leaf)]


def _is_rendered_again(prompt: NodePrompt, wire: Wire) -> bool:
    """A template node's output is a value like any other, unless it holds evidence or the question.

    The question must not be moved into a block, where it would pass for what the system says.
    """
    holds_either = _evidence_in(prompt, wire) or _holds_question(wire)
    return isinstance(wire, Rendered) and (not wire.selector or bool(holds_either))


def _holds_question(wire: Wire) -> bool:
    return any(leaf.selector == QUERY for leaf in leaves(wire))


def _obstacle(prompt: NodePrompt, wire: Wire) -> str | None:
    if isinstance(wire, FirstAvailable) and any(
        _is_rendered_again(prompt, inner) for inner in every_wire(wire)
    ):
        return f"{wire.selector} chooses among templates that hold evidence or the question"
    if not (isinstance(wire, Rendered) and _is_rendered_again(prompt, wire)):
        return None
    uses = _uses(wire.template.source)
    for name, inner in wire.bindings.items():
        if _is_steady(prompt, inner):
            continue
        is_evidence = _evidence_in(prompt, inner) and not isinstance(inner, Rendered)
        if "computed" in uses[name] or not (is_evidence or uses[name] <= {"printed"}):
            return f"a template does more than print `{name}`, which changes from turn to turn"
        if reason := _obstacle(prompt, inner):
            return reason
    return None


@lru_cache(maxsize=256)
def _uses(source: str) -> dict[str, set[Use]]:
    """What a template does with each name."""
    tree = Environment().parse(source)
    parents = {
        id(child): node for node in (tree, *tree.find_all(nodes.Node)) for child in node.iter_child_nodes()
    }

    def use(node: nodes.Node) -> Use:
        parent = parents[id(node)]
        if isinstance(parent, nodes.Output):
            return "printed"
        if isinstance(parent, nodes.If | nodes.Not | nodes.Test) or getattr(parent, "test", None) is node:
            return "tested"
        if isinstance(parent, nodes.For) and parent.iter is node:
            return loop(parent)
        if isinstance(parent, nodes.Filter) and parent.name == "join" and len(parent.args) < 2:
            return "listed" if use(parent) == "printed" and not parent.kwargs else "computed"
        passes_on = isinstance(parent, nodes.Filter) and parent.name in KEEP_WHOLE
        passes_on |= isinstance(parent, nodes.Concat | nodes.And | nodes.Or | nodes.CondExpr)
        return use(parent) if passes_on else "computed"

    def loop(found: nodes.For) -> Use:
        """One item can stand for all only if the loop prints nothing of each but its text and title."""
        item = getattr(found.target, "name", None)
        names = [name for part in found.body for name in part.find_all(nodes.Name)]
        items = [name for name in names if name.name == item]
        if item is None or found.test or any(name.name == "loop" for name in names):
            return "computed"
        if all(use(name) == "printed" for name in items):
            return "listed"
        fields = [parents[id(name)] for name in items]
        is_plain = all(_field(field) in ("content", "title") and use(field) == "printed" for field in fields)
        return "listed-passages" if is_plain else "computed"

    def has_fallback(node: nodes.Node) -> bool:
        """Whether other words are printed when it is empty."""
        parent = parents[id(node)]
        if isinstance(parent, nodes.Filter):
            return parent.name in ("default", "d") or has_fallback(parent)
        is_loop_with_else = isinstance(parent, nodes.For) and bool(parent.else_)
        return is_loop_with_else or (isinstance(parent, nodes.And | nodes.Or) and parent.left is node)

    uses: dict[str, set[Use]] = {}
    for name in tree.find_all(nodes.Name):
        uses.setdefault(name.name, set()).add(use(name))
        if has_fallback(name):
            uses[name.name].add("tested")
    return uses


def _field(node: nodes.Node) -> Any:
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        return node.arg.value
    return node.attr if isinstance(node, nodes.Getattr) else None
