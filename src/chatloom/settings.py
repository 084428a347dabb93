"""The building blocks of `chatloom.toml`'s sections. Each service declares its own section."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PositiveInt,
    ValidationError,
    ValidationInfo,
)

from chatloom.errors import SetupError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MAX_ERRORS = 10
_PLAIN_MESSAGES = {
    "extra_forbidden": "there is no such setting",
    "missing": "it is missing",
    "model_type": "it must be a table of named values",
}


class Settings(BaseModel):
    """A section of the config. An unknown key is an error, since it is usually a typo."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def expand_home(path: str | Path) -> Path:
    """Expand `~`. `Path.expanduser` would raise on a file with a name like `~draft.md`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / expand_home(path)


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path in the config, relative to the config's folder."""


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number of tokens, such as 600")
    return value


Tokens = Annotated[PositiveInt, BeforeValidator(_refuse_boolean)]
"""Refuses `true`, which would be read as 1."""


def read_budget(given: Any) -> Any:
    """`auto` in any letter case, or a number of tokens, also as text. Raises `ValueError`."""
    text = given.strip().lower() if isinstance(given, str) else ""
    if text == "auto":
        return text
    tokens = int(text) if text.isdecimal() else given
    if isinstance(tokens, bool) or not isinstance(tokens, int | float) or not tokens >= 1 or tokens % 1:
        raise ValueError(f'the budget must be "auto" or a positive number of tokens, not {given!r}')
    return int(tokens)


Budget = Annotated[int | Literal["auto"], BeforeValidator(read_budget)]


def expand(text: str) -> str:
    """Fill `${NAME}` from the environment. Called on use, so an unset variable fails only what needs it."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise SetupError(f"The config uses {match[0]}: set the environment variable {match[1]}.")
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)


def home() -> Path:
    """The folder for the default database, plugins and granted packages. It may not exist yet."""
    return expand_home(os.environ.get("CHATLOOM_HOME") or user_data_path("chatloom", appauthor=False))


def default_database() -> str | Path:
    return os.environ.get("CHATLOOM_DATABASE_URL") or home() / "chatloom.db"


def describe(error: ValidationError) -> str:
    """Name each bad field. Values are left out, as they may be secrets."""
    errors = []
    for problem in error.errors()[:_MAX_ERRORS]:
        message = _PLAIN_MESSAGES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
        errors.append(f"{'.'.join(map(str, problem['loc'])) or 'the value'}: {message}")
    return "; ".join(errors)
