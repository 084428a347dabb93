"""The base of every piece of an export that is validated at load."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from chatloom.dsl.references import Selector, Text

_EXPORT = object()


class Section(BaseModel):
    """Field names are Dify's. Unknown fields are ignored, and a null field takes its default."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def from_export(cls, data: Any) -> Self:
        """Also gives a blank non-text field its default, since the editor saves a cleared box as blank."""
        return cls.model_validate(data, context=_EXPORT)

    @model_validator(mode="before")
    @classmethod
    def _without_unset(cls, data: Any, info: ValidationInfo) -> Any:
        def is_unset(name: str, value: Any) -> bool:
            field = cls.model_fields.get(name) if value == "" and info.context is _EXPORT else None
            return field.annotation not in (str, Text, Any) if field else value is None

        if isinstance(data, dict):
            return {name: value for name, value in data.items() if not is_unset(name, value)}
        return data


class Switch(Section):
    """A feature that keeps its stale settings while it is off."""

    enabled: bool = False


def parts_in(value: Any) -> Iterator[Selector | str]:
    """Every reference in a section and the text around it, so that a node need not list what it reads."""
    if isinstance(value, Selector):
        yield value
    elif isinstance(value, Text):
        yield from value.parts
    elif isinstance(value, Switch) and not value.enabled:
        return
    elif isinstance(value, Section):
        yield from parts_in(vars(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_in(item)


class Binding(Section):
    """A name for a value, as code, templates and end nodes declare them."""

    variable: str = ""
    value_selector: Selector = Selector()
