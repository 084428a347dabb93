"""A user's Jinja template. The host only parses it, since compiling would evaluate its constants."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from chatloom.errors import NodeError
from chatloom.sandbox import inline
from chatloom.sandbox.processes import isolation_steps
from chatloom.sandbox.settings import CodeSettings, over_limit
from chatloom.sandbox.source import SourceCode


def too_long(limit: int) -> NodeError:
    return NodeError(over_limit(f"The template's result is over {limit:,} characters", "template_characters"))


class Template(SourceCode):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        try:
            self._tree = inline.ENVIRONMENT.parse(source)
            self.names = frozenset(_free_names(self._tree.body, ChainMap()))
            """The variables that the template reads and does not set itself."""
            self._inline = inline.translate(self._tree)
        except TemplateSyntaxError as error:
            raise NodeError(self.at_line(error.lineno, str(error.message))) from None
        except (RecursionError, ValueError):
            raise NodeError("The template is nested too deeply, or holds too long a number.") from None

    @cached_property
    def is_text_only(self) -> bool:
        """Whether it has no expression or statement at all."""
        return all(isinstance(n, nodes.Output | nodes.TemplateData) for n in self._tree.find_all(nodes.Node))

    def setup_steps(self, settings: CodeSettings) -> list[str]:
        """What the config must grant before the template can render, each with the line to add."""
        return [] if self._inline else isolation_steps(settings)

    def render_inline(self, values: Mapping[str, Any], limit: int) -> str | None:
        """The text, or None if only a worker can render it within bounds."""
        if not self._inline:
            return None
        rendering = inline.Rendering(values, limit)
        try:
            self._inline(rendering)
        except inline.NeedsWorker:
            return None
        except inline.TooLong:
            raise too_long(limit) from None
        except Exception as error:
            raise NodeError(self.at_line(rendering.line, f"{type(error).__name__}: {error}"[:2000])) from None
        return "".join(rendering.parts)


def _free_names(body: Iterable[nodes.Node], bound: ChainMap[str, None]) -> Iterator[str]:
    """The names that are read where they may be unbound. Adds to `bound` as the body sets names."""
    for node in body:
        match node:
            case nodes.Name(ctx="load") | nodes.NSRef():
                if node.name not in bound:
                    yield node.name
            case nodes.Name():
                bound[node.name] = None
            case nodes.Call(node=nodes.Name(name=name)) if name in inline.ENVIRONMENT.globals:
                yield from _free_names(node.iter_child_nodes(exclude=("node",)), bound)
            case nodes.Assign() | nodes.AssignBlock():
                yield from _free_names(node.iter_child_nodes(exclude=("target",)), bound.new_child())
                yield from _free_names([node.target], bound)
            case nodes.If():
                for branch in ([node.test], node.body, node.elif_, node.else_):
                    yield from _free_names(branch, bound.new_child())
            case nodes.For():
                yield from _free_names([node.iter, *node.else_], bound.new_child())
                inner = bound.new_child({"loop": None})
                yield from _free_names(node.iter_child_nodes(exclude=("iter", "else_")), inner)
                if node.test:
                    yield from _free_names([node.target, node.test], bound.new_child())
            case nodes.With():
                yield from _free_names([*node.values, *node.targets, *node.body], bound.new_child())
            case nodes.Macro() | nodes.CallBlock():
                if isinstance(node, nodes.Macro):
                    bound[node.name] = None
                inner = bound.new_child(dict.fromkeys(["caller", "varargs", "kwargs"]))
                yield from _free_names(node.iter_child_nodes(), inner)
            case nodes.Stmt():
                yield from _free_names(node.iter_child_nodes(), bound.new_child())
            case _:
                yield from _free_names(node.iter_child_nodes(), bound)
