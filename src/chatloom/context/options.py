"""The settings of selection."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    """A field is named by its key or by the end of its path (`user.phone`), and `*` is a wildcard."""

    whole_passages: bool = False
    """Keep or drop each passage whole."""
    never_cut: Sequence[str] = ()
    """Documents, knowledge bases and sources whose passages are kept or dropped whole. `*` is a wildcard."""
    pin_lines: Sequence[str] = ()
    """Regular expressions. Matching lines of evidence and matching user messages are kept first."""
    min_tokens: Mapping[str, int] = field(default_factory=dict)
    """By source: the tokens it gets before the rest are shared by relevance."""
    max_tokens: Mapping[str, int] = field(default_factory=dict)
    """By source: the most tokens it may take."""
    carry: bool | int = True
    """Use the evidence of earlier turns: all of them, none, or the last so many."""
    result_seconds: float = 3600
    """How long a tool's result is carried, where turns have times."""
    result_turns: int = 20
    """For how many turns a tool's result is carried."""
    allow_fields: Sequence[str] = ()
    """Fields of tool data that are kept whatever the query."""
    deny_fields: Sequence[str] = ()
    """Fields of tool data that are never kept."""
    field_rules: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By keyword: fields that are kept when the query contains the keyword."""
    echoed_tags: Sequence[str] = ()
    """Tags in which answers repeat their evidence. Their content moves from history to evidence."""
    citations: bool = False
    """Show each passage's number before its title."""
    evidence_last: bool = False
    """Put evidence just before the query, so that the start of the prompt can be cached."""
    budget_covers: Literal["prompt", "elastic"] = "prompt"
    """With `elastic`, a budget is for evidence, data and history alone, however long the fixed parts are."""
    ceiling: int = 8000
    """Under `auto`: the tokens past which a prompt is compacted."""

    def __post_init__(self) -> None:
        numbers: dict[str, float] = {
            name: getattr(self, name) for name in ("carry", "result_seconds", "result_turns")
        }
        for name in ("min_tokens", "max_tokens"):
            numbers |= {f"{name}.{source}": tokens for source, tokens in getattr(self, name).items()}
        for name, number in numbers.items():
            if not number >= 0:
                raise ValueError(f"{name} must be 0 or more, not {number}")
        if self.budget_covers not in ("prompt", "elastic"):
            raise ValueError(f'budget_covers must be "prompt" or "elastic", not {self.budget_covers!r}')
        if not self.ceiling >= 1:
            raise ValueError(f"ceiling must be 1 or more, not {self.ceiling}")
        for source, least in self.min_tokens.items():
            if least > self.max_tokens.get(source, least):
                raise ValueError(f"min_tokens.{source} is above max_tokens.{source}")
        listing = ("allow_fields", "deny_fields", "echoed_tags", "never_cut", "pin_lines")
        lists = {name: getattr(self, name) for name in listing}
        lists |= {f"field_rules.{keyword}": names for keyword, names in self.field_rules.items()}
        for name, names in lists.items():
            if isinstance(names, str) or not all(isinstance(item, str) and item.strip() for item in names):
                raise ValueError(f"{name} must be a list of names, none of them empty")
        for pattern in self.pin_lines:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(
                    f"pin_lines holds {pattern!r}, which is no regular expression: {error}"
                ) from None
