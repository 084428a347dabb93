"""Keeps a prompt's instructions the same on every turn, by replacing values that change with pointers."""

from collections.abc import Collection, Iterator
from copy import copy
from functools import lru_cache
from typing import Any, Literal

from jinja2 import Environment, nodes

from chatloom.context.internal import FenceWording, Kept, reference_note
from chatloom.dsl.references import QUERY
from chatloom.prompts.filling.filler import PromptFiller
from chatloom.prompts.loading.origins import (
    KEEP_WHOLE,
    FirstAvailable,
    PromptVariable,
    Rendered,
    leaves,
    with_descendants,
)
from chatloom.prompts.loading.prompt import MessageTemplate, NodePrompt
from chatloom.turn import Turn

LONGEST_MOVED_VALUE = 60
"""In tokens. A longer value may be instructions, which must stay where their author put them."""

JinjaUse = Literal["printed", "tested", "listed", "listed-passages", "computed"]


def append_obstacle(prompt: NodePrompt) -> str | None:
    """Why this node's requests can never extend one another. None if they can."""
    if prompt.memory is None and not prompt.has_tools:
        return "it has no memory"
    if prompt.model.mode == "completion" or prompt.has_history_slot or not prompt.tail:
        return "its history is text inside one message"
    if prompt.node.parent:
        return "it runs once for each round of an iteration or a loop"
    in_head, in_tail = (any(map(_holds_question, _variables(part))) for part in (prompt.head, prompt.tail))
    if in_head and not in_tail:
        return "the question stands only in its instructions, and not in its memory's message"
    reasons = (_variable_obstacle(prompt, variable) for variable in replaced_variables(prompt))
    return next(filter(None, reasons), None)


def changing_values(prompt: NodePrompt) -> list[str]:
    """The values in the instructions, other than evidence and the question, that a turn may change."""
    found = (leaf for part in _variables(prompt.head) for leaf in leaves(part) if leaf.selector != QUERY)
    changing = (leaf for leaf in found if not (prompt.is_elastic(leaf) or _is_stable(prompt, leaf)))
    return list(dict.fromkeys(str(leaf.selector) for leaf in changing))


class StableInstructions:
    """Builds the unchanging form of a prompt, for which `append_obstacle` found nothing."""

    def __init__(
        self,
        prompt: NodePrompt,
        filler: PromptFiller,
        turn: Turn,
        sources: Collection[str],
        wording: FenceWording,
    ) -> None:
        self._prompt, self._filler, self._turn, self._wording = prompt, filler, turn, wording
        self._without_evidence = dict.fromkeys(sources, Kept())
        self.moved: dict[str, str] = {}
        """By name, the replaced values other than evidence. They are sent beside the question."""
        self.is_conditional = False
        """Whether a template tests for evidence, so that the prompt depends on `empty`."""

    async def stable_prompt(self, empty: Collection[str] = ()) -> NodePrompt:
        """The prompt with pointers in it. `empty` names the sources that have nothing for this turn."""
        changing, stable = list(replaced_variables(self._prompt)), copy(self._prompt)

        async def part_for(part: str | PromptVariable, is_last: bool) -> str | PromptVariable:
            if isinstance(part, str) or not any(part is variable for variable in changing):
                return part
            before, after = self._prompt.context.around if part is self._prompt.context_variable else ("", "")
            return before + await self._text(part, empty, is_last) + after

        async def templates(given: list[MessageTemplate], *, is_last: bool) -> list[MessageTemplate]:
            return [
                MessageTemplate(t.role, [await part_for(part, is_last) for part in t.parts]) for t in given
            ]

        stable.head = await templates(stable.head, is_last=False)
        stable.tail = await templates(stable.tail, is_last=True)
        return stable

    async def _text(self, variable: PromptVariable, empty: Collection[str], is_last: bool) -> str:
        """The text that replaces a variable. In the last message, only evidence is replaced."""
        if variable.selector == QUERY:
            return self._wording.question
        if _is_rendered_again(self._prompt, variable):
            assert isinstance(variable, Rendered)
            uses = _uses(variable.template.source)
            bindings = variable.bindings.items()
            values = {name: await self._value(inner, uses[name], empty, is_last) for name, inner in bindings}
            return await self._turn.services.render(variable.template, values)
        if rest := await self._filler.text(variable, self._without_evidence):
            if is_last:
                return rest
            if _holds_question(variable) and rest == self._turn.query:
                return self._wording.question
            self.moved[str(variable.selector)] = rest
        names = _evidence_in(self._prompt, variable)
        is_all_evidence = len(names) == len(leaves(variable)) and not rest
        names += [] if is_all_evidence else [str(variable.selector)]
        return reference_note(self._wording, list(dict.fromkeys(names)))

    async def _value(
        self, variable: PromptVariable, uses: Collection[JinjaUse], empty: Collection[str], is_last: bool
    ) -> Any:
        if _is_stable(self._prompt, variable) or (is_last and not _evidence_in(self._prompt, variable)):
            return await self._filler.value(variable)
        text, names = await self._text(variable, empty, is_last), _evidence_in(self._prompt, variable)
        self.is_conditional |= "tested" in uses
        is_empty = all(name in empty for name in names) and str(variable.selector) not in self.moved
        if "tested" in uses and is_empty:
            return await self._filler.value(variable)
        if "listed-passages" in uses:
            return [{"content": text, "title": ""}]
        return [text] if "listed" in uses else text


def _variables(templates: list[MessageTemplate]) -> Iterator[PromptVariable]:
    return (part for template in templates for part in template.parts if not isinstance(part, str))


def replaced_variables(prompt: NodePrompt) -> Iterator[PromptVariable]:
    """The variables to replace. After the history that is only evidence: the rest is new each turn anyway."""
    yield from (variable for variable in _variables(prompt.head) if not _is_stable(prompt, variable))
    yield from (variable for variable in _variables(prompt.tail) if _evidence_in(prompt, variable))


def _is_stable(prompt: NodePrompt, variable: PromptVariable) -> bool:
    has_choice = any(isinstance(inner, FirstAvailable) for inner in with_descendants(variable))
    inner_leaves = leaves(variable)
    return not has_choice and all(
        prompt.origins.is_stable(x.selector) and not prompt.is_elastic(x) for x in inner_leaves
    )


def _evidence_in(prompt: NodePrompt, variable: PromptVariable) -> list[str]:
    return [str(leaf.selector) for leaf in leaves(variable) if prompt.is_elastic(leaf)]


def _is_rendered_again(prompt: NodePrompt, variable: PromptVariable) -> bool:
    """Whether a template must be rendered again with pointers, since it holds evidence or the question.

    The question must not be moved into a block, where it would pass for what the system says.
    """
    holds_either = _evidence_in(prompt, variable) or _holds_question(variable)
    return isinstance(variable, Rendered) and (not variable.selector or bool(holds_either))


def _holds_question(variable: PromptVariable) -> bool:
    return any(leaf.selector == QUERY for leaf in leaves(variable))


def _variable_obstacle(prompt: NodePrompt, variable: PromptVariable) -> str | None:
    if isinstance(variable, FirstAvailable) and any(
        _is_rendered_again(prompt, inner) for inner in with_descendants(variable)
    ):
        return f"{variable.selector} chooses among templates that hold evidence or the question"
    if not (isinstance(variable, Rendered) and _is_rendered_again(prompt, variable)):
        return None
    uses = _uses(variable.template.source)
    for name, inner in variable.bindings.items():
        if _is_stable(prompt, inner):
            continue
        is_evidence = _evidence_in(prompt, inner) and not isinstance(inner, Rendered)
        if "computed" in uses[name] or not (is_evidence or uses[name] <= {"printed"}):
            return f"a template does more than print `{name}`, which changes from turn to turn"
        if reason := _variable_obstacle(prompt, inner):
            return reason
    return None


@lru_cache(maxsize=256)
def _uses(source: str) -> dict[str, set[JinjaUse]]:
    """How a Jinja template uses each of its variables."""
    tree = Environment().parse(source)
    parents = {
        id(child): node for node in (tree, *tree.find_all(nodes.Node)) for child in node.iter_child_nodes()
    }

    def use(node: nodes.Node) -> JinjaUse:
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

    def loop(found: nodes.For) -> JinjaUse:
        """One pointer can replace all items only if the loop prints just each item's text and title."""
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
        """Whether the template prints other text when the value is empty."""
        parent = parents[id(node)]
        if isinstance(parent, nodes.Filter):
            return parent.name in ("default", "d") or has_fallback(parent)
        is_loop_with_else = isinstance(parent, nodes.For) and bool(parent.else_)
        return is_loop_with_else or (isinstance(parent, nodes.And | nodes.Or) and parent.left is node)

    uses: dict[str, set[JinjaUse]] = {}
    for name in tree.find_all(nodes.Name):
        uses.setdefault(name.name, set()).add(use(name))
        if has_fallback(name):
            uses[name.name].add("tested")
    return uses


def _field(node: nodes.Node) -> Any:
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        return node.arg.value
    return node.attr if isinstance(node, nodes.Getattr) else None
