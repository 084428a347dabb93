"""What a test can assert about a turn. The names of the checks on text are promptfoo's."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self, get_args

from pydantic import AliasChoices, Field, field_validator, model_validator

from chatloom.call_record import as_records
from chatloom.cases.rubric import Grade
from chatloom.engine.events import RunResult, Status
from chatloom.schemas import schema_mismatch
from chatloom.settings import Settings
from chatloom.values import dumps

RUBRIC = "llm-rubric"
_NOT_JSON = object()


def scalar_as_text(value: Any) -> Any:
    """A number or a boolean as the text that YAML read it from."""
    return dumps(value) if isinstance(value, int | float) else value


def _text(value: Any) -> str:
    if not isinstance(text := scalar_as_text(value), str) or not text:
        raise ValueError("needs a `value` that is text. Put it in quotes")
    return text


def _texts(value: Any) -> list[str]:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        raise ValueError("needs a `value` that is a list of texts")
    return [_text(item) for item in items]


def _text_or_json(value: Any) -> Any:
    if value is None:
        raise ValueError("needs a `value`")
    return scalar_as_text(value)


def _pattern(value: Any) -> str:
    try:
        return re.compile(_text(value)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"has a pattern that is not valid: {error}") from None


def _count(value: Any) -> int:
    if not re.fullmatch(r"\d{1,9}", str(value)):
        raise ValueError("needs a `value` that is a whole number, such as 600")
    return int(value)


def _schema(value: Any) -> Any:
    if value is not None and not isinstance(value, dict):
        raise ValueError("takes a JSON schema as its `value`, or none")
    if value and (problem := schema_mismatch(value, None) or "").startswith("the schema"):
        raise ValueError(f"cannot be checked: {problem}")
    return value


def _status(value: Any) -> Any:
    if value not in get_args(Status):
        raise ValueError("needs a `value` such as succeeded, failed or paused")
    return value


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _equals(text: str, value: Any) -> bool:
    return text.strip() == value.strip() if isinstance(value, str) else bool(_parsed(text) == value)


def _is_json(text: str, schema: Any) -> bool:
    return (data := _parsed(text)) is not _NOT_JSON and not (schema and schema_mismatch(schema, data))


@dataclass(frozen=True, slots=True)
class _Check:
    subject: str
    read_value: Callable[[Any], Any]
    holds: Callable[[Any, Any], bool]


def _containing(prefix: str, fold: Callable[[str], str]) -> dict[str, _Check]:
    def among(text: str, wanted: Sequence[str]) -> list[bool]:
        return [fold(item) in fold(text) for item in wanted]

    return {
        f"{prefix}contains": _Check("answer", _text, lambda text, value: fold(value) in fold(text)),
        f"{prefix}contains-any": _Check("answer", _texts, lambda text, values: any(among(text, values))),
        f"{prefix}contains-all": _Check("answer", _texts, lambda text, values: all(among(text, values))),
    }


_CHECKS = {
    **_containing("", str),
    **_containing("i", str.casefold),
    "equals": _Check("answer", _text_or_json, _equals),
    "starts-with": _Check("answer", _text, str.startswith),
    "regex": _Check("answer", _pattern, lambda text, pattern: bool(re.search(pattern, text))),
    "is-json": _Check("answer", _schema, _is_json),
    "prompt-contains": _Check("prompt", _text, str.__contains__),
    "max-prompt-tokens": _Check("largest prompt's tokens", _count, int.__le__),
    "cites": _Check("sources", _text, lambda names, value: any(value in name for name in names)),
    RUBRIC: _Check("answer", _text, lambda has_passed, _: has_passed),
    "status": _Check("status", _status, str.__eq__),
}


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    subject: str = ""
    found: str = ""
    """The value that the assertion was checked against."""


class Assertion(Settings):
    type: str
    value: Any = Field(None, validation_alias=AliasChoices("value", "threshold"))
    node: str | None = None
    """By id or title: only this node's prompts count."""
    provider: str | None = None
    """The model that grades a rubric."""
    least_score: float | None = Field(None, ge=0, le=1)
    """A rubric's `threshold`. For the other types, that key is another name for `value`."""

    @model_validator(mode="before")
    @classmethod
    def _rename_threshold(cls, data: Any) -> Any:
        if isinstance(data, dict) and "rubric" in str(data.get("type")).lower():
            return {"least_score" if key == "threshold" else key: value for key, value in data.items()}
        return data

    _node_as_text = field_validator("node", mode="before")(scalar_as_text)

    @field_validator("type")
    @classmethod
    def _known(cls, written: str) -> str:
        name = written.strip().lower().replace("_", "-")
        if name.removeprefix("not-") not in _CHECKS:
            near = get_close_matches(name, [*_CHECKS, *(f"not-{known}" for known in _CHECKS)], 1, 0.8)
            hint = (
                f"Did you mean `{near[0]}`?"
                if near
                else f"They are: {', '.join(_CHECKS)}, each also with not-"
            )
            raise ValueError(f"`{written}` is not a type of assertion. {hint}")
        return name

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        try:
            self._check.read_value(self.value)
        except ValueError as error:
            raise ValueError(f"{self.type} {error}") from None
        if self.node and "prompt" not in self.type:
            raise ValueError("`node` is for prompt-contains and max-prompt-tokens")
        if (self.provider or self.least_score is not None) and not self.is_rubric:
            raise ValueError(f"`provider` and a score are for {RUBRIC}")
        return self

    @property
    def is_rubric(self) -> bool:
        return self.type.endswith(RUBRIC)

    def failure_of_grade(self, grade: Grade, answer: str) -> Failure | None:
        if self._check.holds(grade.passed, self.value) != self.type.startswith("not-"):
            return None
        return Failure(f"{self.type} {dumps(self.value)}, model-labelled: {grade.reason}", "answer", answer)

    @property
    def _check(self) -> _Check:
        return _CHECKS[self.type.removeprefix("not-")]

    @property
    def is_about_status(self) -> bool:
        return self._check.subject == "status"

    def failure(self, result: RunResult, answer: str) -> Failure | None:
        check = self._check
        found = self._subject(result, answer)
        if check.holds(found, check.read_value(self.value)) != self.type.startswith("not-"):
            return None
        value = "" if self.value is None else f" {dumps(self.value)}"
        where = f" in node {self.node}" if self.node else ""
        return Failure(
            f"{self.type}{value}{where}", check.subject, found if isinstance(found, str) else dumps(found)
        )

    def _subject(self, result: RunResult, answer: str) -> Any:
        nodes = [node for node in result.nodes if self.node in (None, node.node_id, node.title)]
        calls = [call for node in nodes for call in as_records(node.calls)]
        match self._check.subject:
            case "answer":
                return answer
            case "status":
                return result.status
            case "sources":
                return list(dict.fromkeys(cited["document_name"] for cited in result.citations))
            case "prompt":
                return "\n".join(message["text"] for call in calls for message in call["messages"])
        return max((call["tokens"] for call in calls), default=0)
