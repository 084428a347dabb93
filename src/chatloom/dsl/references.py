"""Selectors, and text with `{{#node.name#}}` references. Text is parsed once, so values are never parsed."""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import core_schema

from chatloom.values import as_text

_REFERENCE = re.compile(
    r"\{\{#([A-Za-z0-9_]{1,50}(?:\.[A-Za-z_][A-Za-z0-9_]{0,29}){1,10})#\}\}|\{\{#(context)#\}\}"
)
_MEANT_AS_REFERENCE = re.compile(r"\{\{ ?# ?([^\s#{}.]{1,200})\.[^#{}\n]{1,200}# ?\}\}")
USER_INPUT = "userinput"
_OF_USER_INPUT = re.compile(r"(?<=\{\{#)userinput(?=\.(?:query|files)#\}\})")


class Selector(tuple[str, ...]):
    """The path to a value: its owner (a node's id, `sys`, `env` or `conversation`), its name, then fields."""

    __slots__ = ()

    @classmethod
    def parse(cls, path: Any) -> Self:
        if not isinstance(path, list | tuple) or not all(isinstance(step, str | int) for step in path):
            raise ValueError("expected a list of names, such as [sys, query]")
        steps = [str(step) for step in path]
        if (rest := ".".join(steps[1:])).startswith("sys."):  # a system value read through the start node
            steps = rest.split(".")
        if len(steps) > 2 and steps[0] == "sys" and steps[1] in ("env", "conversation"):
            steps = steps[1:]
        return cls(steps)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse)

    def __str__(self) -> str:
        return ".".join(self)


NOTHING = Selector()
QUERY = Selector(("sys", "query"))
FILES = Selector(("sys", "files"))
CONTEXT = Selector(("context",))
HISTORIES = Selector(("histories",))


@dataclass(frozen=True, slots=True)
class Text:
    """Literal text and references, in order."""

    parts: tuple[str | Selector, ...] = ()

    @classmethod
    def parse(cls, source: Any, *, context: bool = False) -> Self:
        """`{{#context#}}` is a reference only in a prompt, whose parser passes `context`."""
        if isinstance(source, cls):
            return source
        source = as_text(source)
        parts: list[str | Selector] = []
        end = 0
        for match in _REFERENCE.finditer(source):
            if match[1] or context:
                parts += [source[end : match.start()], Selector.parse((match[1] or match[2]).split("."))]
                end = match.end()
        return cls.of([*parts, source[end:]])

    @classmethod
    def of(cls, parts: Iterable[str | Selector]) -> Self:
        return cls(tuple(part for part in parts if part))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse)

    @property
    def selectors(self) -> list[Selector]:
        return [part for part in self.parts if isinstance(part, Selector)]

    def fill(self, text_of: Callable[[Selector], str]) -> str:
        return "".join([part if isinstance(part, str) else text_of(part) for part in self.parts])

    def split(
        self, pattern: re.Pattern[str], selector_for: Callable[[re.Match[str]], Selector | None]
    ) -> Self:
        """Find further references in the literal parts. A match that has no selector stays text."""
        parts: list[str | Selector] = []
        for part in self.parts:
            if isinstance(part, Selector):
                parts.append(part)
                continue
            end = 0
            for match in pattern.finditer(part):
                if (selector := selector_for(match)) is not None:
                    parts += [part[end : match.start()], selector]
                    end = match.end()
            parts.append(part[end:])
        return self.of(parts)

    def __bool__(self) -> bool:
        return bool(self.parts)


def misspelt_references(literal: str, owners: Container[str]) -> list[str]:
    """Text that was meant as a reference to one of `owners`, but is not in the form that Dify reads."""
    return [
        match[0]
        for match in _MEANT_AS_REFERENCE.finditer(literal)
        if match[1] in owners and not _REFERENCE.fullmatch(match[0])
    ]


def with_system_names(data: Any) -> Any:
    """A node's data with `sys` for `userinput`, Dify's newer name for the owner of the query and files."""
    if isinstance(data, str):
        return _OF_USER_INPUT.sub("sys", data) if USER_INPUT in data else data
    if isinstance(data, dict):
        return {key: with_system_names(item) for key, item in data.items()}
    if not isinstance(data, list):
        return data
    if data in ([USER_INPUT, "query"], [USER_INPUT, "files"]):
        return ["sys", data[1]]
    return [with_system_names(item) for item in data]
