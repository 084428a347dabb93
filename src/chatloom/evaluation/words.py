"""An evaluation's messages, in English and Chinese. The texts are in `words.toml`."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "zh")


@dataclass(frozen=True, slots=True)
class Phrase:
    key: str
    values: dict[str, Any] = field(default_factory=dict)

    def text(self, language: str = "en") -> str:
        return words(language)[self.key].format_map(self.values)


@cache
def words(language: str) -> dict[str, str]:
    tables = tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))
    return dict(tables[language])
