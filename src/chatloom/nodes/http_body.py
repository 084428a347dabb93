"""The body of an HTTP node's request. No value can change a JSON body's structure."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any, Literal

import json_repair

from chatloom.dsl.export import NodeSpec
from chatloom.dsl.references import NOTHING, Selector, Text
from chatloom.dsl.section import Section
from chatloom.engine.frame import MISSING
from chatloom.errors import NodeError
from chatloom.nodes.registry import Context
from chatloom.outbound import Body, FormBody, Multipart, MultipartField
from chatloom.values import as_text, clean_text, dumps, files_in, to_json

# A reference is parsed as a number, since that is valid JSON both inside a string and outside one.
_MARK = "730418592660147385"
_PLACEHOLDER = re.compile(_MARK + r"(\d{6})")
_ESCAPERS = ("code", "template-transform")
"""Dify escapes nothing, so apps escape values in these node types. That must not be done twice."""


class BodyField(Section):
    key: Text = Text()
    type: Literal["text", "file"] = "text"
    value: Text = Text()
    file: Selector = NOTHING


class BodyConfig(Section):
    type: Literal["none", "json", "raw-text", "form-data", "x-www-form-urlencoded", "binary"] = "none"
    data: list[BodyField] = []


class _Fraction(str):
    """A number such as `0.REFERENCE`, kept as text: a float would round the placeholder away."""


def _fraction(written: str) -> float | _Fraction:
    return _Fraction(written) if _MARK in written else float(written)


class JsonTemplate:
    """JSON with references, parsed at load. A reference in a string is text; a bare one is one value."""

    def __init__(self, text: Text, nodes: Mapping[str, NodeSpec]) -> None:
        self._selectors = text.selectors
        self._may_be_escaped = {s for s in self._selectors if s[0] in nodes and nodes[s[0]].type in _ESCAPERS}
        placeholders = (f"{_MARK}{index:06}" for index in count())
        source = text.fill(lambda _: next(placeholders))
        try:
            self._shape = json.loads(source, strict=False, parse_float=_fraction)
        except (ValueError, RecursionError):
            self._shape = _repaired(source)
        if self._shape == "" and source.strip():
            raise NodeError("the JSON body is not JSON. Correct it, or choose the raw body type.")

    def fill(self, ctx: Context) -> str:
        return "" if self._shape == "" else clean_text(dumps(self._fill(self._shape, ctx)))

    def _fill(self, shape: Any, ctx: Context) -> Any:
        if isinstance(shape, dict):
            return {as_text(self._fill(key, ctx)): self._fill(item, ctx) for key, item in shape.items()}
        if isinstance(shape, list):
            return [self._fill(item, ctx) for item in shape]
        if not isinstance(shape, str | int) or _MARK not in str(shape):
            return shape
        if isinstance(shape, int) and (placeholder := _PLACEHOLDER.fullmatch(str(shape))):
            return _one_value(ctx.get(self._selectors[int(placeholder[1])]), whole_body=shape is self._shape)
        text = _PLACEHOLDER.sub(lambda placeholder: self._text(ctx, int(placeholder[1])), str(shape))
        return _one_value(text, whole_body=False) if isinstance(shape, int | _Fraction) else text

    def _text(self, ctx: Context, index: int) -> str:
        selector = self._selectors[index]
        value = ctx.frame.get(selector)
        if isinstance(value, str) and selector in self._may_be_escaped:
            with suppress(ValueError):
                value = json.loads(f'"{value}"', strict=False)
        return str(selector) if value is MISSING else as_text(value)


def _one_value(value: Any, *, whole_body: bool) -> Any:
    """A string that holds JSON is parsed, since code and models pass JSON on as text."""
    if not isinstance(value, str):
        return to_json(value)
    try:
        return json.loads(value, strict=False, parse_constant=str)
    except (ValueError, RecursionError):
        # A template prints a list as Python would, and a model puts its JSON in a fence.
        is_loose = whole_body or value.strip()[:1] + value.strip()[-1:] in ("{}", "[]", "``")
        return (is_loose and _repaired(value)) or value


def _repaired(text: str) -> Any:
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return ""


async def build_body(
    ctx: Context, config: BodyConfig, template: JsonTemplate | None
) -> tuple[Body | None, str]:
    """The body and its content type, which is empty if the HTTP client sets it."""
    if config.type == "none" or not config.data:
        return None, ""
    if template:
        return template.fill(ctx), "application/json"
    if config.type == "raw-text":
        return ctx.fill(config.data[0].value, keep_missing=True), "text/plain; charset=utf-8"
    if config.type == "binary":
        if not (files := files_in(ctx.need(config.data[0].file))):
            raise NodeError(f"the binary body needs a file, but {config.data[0].file} holds none.")
        return await ctx.turn.services.read_file(files[0]), files[0].mime_type
    fields = [(ctx.fill(field.key, keep_missing=True), field) for field in config.data if field.key]
    if config.type == "x-www-form-urlencoded":
        return FormBody([(name, ctx.fill(field.value, keep_missing=True)) for name, field in fields]), ""
    parts = []
    for name, field in fields:
        if field.type == "text":
            parts.append(MultipartField(name, ctx.fill(field.value, keep_missing=True)))
        for file in files_in(ctx.get(field.file)) if field.type == "file" else ():
            parts.append(
                MultipartField(name, await ctx.turn.services.read_file(file), file.name, file.mime_type)
            )
    return Multipart(parts), ""
