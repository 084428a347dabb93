"""A file of tests, read and checked. docs/testing.md describes the format."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, NonNegativeInt, ValidationError, model_validator

from chatloom.app import find_exports
from chatloom.cases.assertions import Assertion, scalar_as_text
from chatloom.errors import InputError, ModelError
from chatloom.settings import Budget, Settings
from chatloom.testing import Reply, Script, ToolCall
from chatloom.values import clean, dumps
from chatloom.yaml_files import read_yaml

_ERRORS_SHOWN = 10
_PLAIN_MESSAGES = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "model_type": "it must be a mapping of keys to values",
    "list_type": "it must be a list, with `- ` before each item",
    "string_type": "it must be text",
    "too_short": "it is empty",
}
_ITEMS = {"tests": "test", "turns": "turn", "assert": "assertion", "files": "file"}
_REPLY_FORMS = (
    "write text, {tool: NAME, arguments: {...}}, {raise: MESSAGE}, "
    "a list of replies, or a mapping from cues to replies"
)


def _is_tool_call(value: Any) -> bool:
    return isinstance(value, dict) and "tool" in value and value.keys() <= {"tool", "arguments"}


def _is_failure(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"raise"}


def _part(value: Any, position: int = 0) -> str | ToolCall | ModelError:
    if isinstance(value := scalar_as_text(value), str):
        return value
    if _is_failure(value):
        return ModelError(str(value["raise"]))
    if not _is_tool_call(value):
        raise ValueError(_REPLY_FORMS)
    arguments = value.get("arguments", {})
    text = arguments if isinstance(arguments, str) else dumps(arguments)
    return ToolCall(f"call_{position}", str(value["tool"]), text)


def _reply(value: Any) -> Reply:
    return tuple(map(_part, value, range(len(value)))) if isinstance(value, list) else _part(value)


def _script(value: Any) -> Script:
    if isinstance(value, list) and value:
        return [_reply(item) for item in value]
    if isinstance(value, dict) and value and not (_is_tool_call(value) or _is_failure(value)):
        return {str(scalar_as_text(cue)): _reply(reply) for cue, reply in value.items()}
    return _part(value)


ScalarText = Annotated[str, BeforeValidator(scalar_as_text)]
Scripted = Annotated[Any, BeforeValidator(_script)]


class _SuiteSection(Settings):
    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        """An unknown key stays, to be refused: `{query: Hello, who are you}` has one."""
        if not isinstance(data, dict):
            return data
        known = {*cls.model_fields, "vars", "assert", "name", "defaultTest"}
        return {key: value for key, value in data.items() if value is not None or key not in known}


class Defaults(_SuiteSection):
    inputs: dict[ScalarText, Any] = Field({}, validation_alias=AliasChoices("inputs", "vars"))
    reply: Scripted = None
    assertions: list[Assertion] = Field([], alias="assert")


class Summary(_SuiteSection):
    """The conversation's summary as a turn finds it. A test that has one writes none of its own."""

    text: ScalarText = ""
    through: NonNegativeInt = 0


class CaseTurn(Defaults):
    """A turn, or with `action` the answer to the form at which the turn before it paused."""

    query: ScalarText = ""
    files: list[Path] = Field(default_factory=list)
    action: ScalarText | None = None
    replies: dict[ScalarText, Scripted] = Field(default_factory=dict)
    """Replies by node. They take precedence over `reply`."""
    summary: Summary | None = None


class SuiteCase(CaseTurn):
    """One conversation. With no `turns`, it is its own only turn."""

    description: ScalarText = Field("", validation_alias=AliasChoices("description", "name"))
    turns: list[CaseTurn] = Field([], min_length=1)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.turns and (self.query or self.files or self.action or self.summary):
            raise ValueError("with `turns`, a query, files and an action belong to a turn")
        return self

    def steps(self, defaults: Defaults) -> list[CaseTurn]:
        """Each turn with what it inherits. Inputs persist; a case's own assertions apply to its last turn."""
        inputs, steps = defaults.inputs | self.inputs, []
        turns = self.turns or [
            CaseTurn(query=self.query, files=self.files, action=self.action, summary=self.summary)
        ]
        for turn in turns:
            if not turn.action:
                inputs = inputs | turn.inputs
            replies = (part.reply for part in (turn, self, defaults) if part.reply is not None)
            own = self.assertions if turn is turns[-1] else []
            inherited = {
                "inputs": turn.inputs if turn.action else inputs,
                "reply": next(replies, None),
                "replies": self.replies | turn.replies,
                "assertions": [*turn.assertions, *own, *defaults.assertions],
            }
            steps.append(turn.model_copy(update=inherited))
        return steps


class Suite(_SuiteSection):
    version: Literal[1] = 1
    description: ScalarText = ""
    app: Path
    budget: Budget | None = None
    knowledge: ScalarText | None = None
    judge: ScalarText | None = None
    defaults: Defaults = Field(default_factory=Defaults, alias="defaultTest")
    tests: list[SuiteCase] = Field(min_length=1)


def read_suite(path: Path) -> Suite:
    """Raises `InputError`, naming each problem."""
    data = clean(read_yaml(path, as_written=True))
    if not isinstance(data, dict) or "tests" not in data:
        raise InputError(f"{path}: not a test file, which has the keys `app` and `tests`.")
    try:
        return Suite.model_validate(data)
    except ValidationError as error:
        errors = error.errors()[:_ERRORS_SHOWN]
        raise InputError("\n".join(f"{path}: {_location(f['loc'])}: {_cause(f)}" for f in errors)) from error


def find_suites(path: Path) -> list[Path]:
    """The file itself, or a folder's test files. Broken YAML raises, since it may hold tests."""
    return [file for file in find_exports(path) if file == path or _looks_like_tests(read_yaml(file))]


def is_suite(path: Path) -> bool:
    """Whether the file is meant as tests, valid or not."""
    try:
        return _looks_like_tests(read_yaml(path))
    except InputError:
        return False


def _looks_like_tests(data: Any) -> bool:
    """In an export, `app` is a mapping."""
    return isinstance(data, dict) and "tests" in data and not isinstance(data.get("app"), dict)


def _cause(error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden" and error["input"] is None:
        return "there is no such key. Between { and }, put text that holds a comma in quotes"
    return _PLAIN_MESSAGES.get(error["type"]) or str(error["msg"]).removeprefix("Value error, ")


def _location(location: Sequence[str | int]) -> str:
    """Such as "test 2, turn 1, `query`"."""
    words: list[str] = []
    for before, step in zip(("", *location), location, strict=False):
        if isinstance(step, int) and before in _ITEMS:
            words[-1] = f"{_ITEMS[str(before)]} {step + 1}"
        else:
            words.append(f"`{step}`")
    return ", ".join(words)
