"""The surface that the code declares: Python names, commands, request fields and the keys of files.

A type that has no public name is named by the way to it, as in `Prompt.sources.carried`, so it may move.
Each member of a union has its own line, so a wider type only adds lines.
"""

import dataclasses
import enum
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, Self, Union, get_args, get_origin, get_type_hints

import click
from pydantic import AliasChoices, BaseModel

import chatloom
from chatloom import context, testing
from chatloom.cases.assertions import _CHECKS
from chatloom.cases.suite import Suite
from chatloom.cli import main
from chatloom.config import AppSettings, Config
from chatloom.server.application import ROUTES
from chatloom.server.http.bodies import Upload
from chatloom.server.settings import ServerSettings

# Described under their own names alone. Adding to this would remove the lines of the ways to a type.
_NAMED = (chatloom.App, chatloom.RunResult, context.Memory, context.Options, context.Passage, context.Prompt)
_NAMED += (testing.Message, testing.ModelInfo, testing.Request, testing.ToolCall)
_EVENTS = get_args(chatloom.Event)
_OPAQUE = {Config: "config", Upload: "file"}
_SPECIAL_METHODS = ("__aenter__", "__aexit__", "__add__")


def python():
    for module in map(import_module, ("chatloom", "chatloom.context", "chatloom.proxy", "chatloom.testing")):
        for name in module.__all__:
            path, thing = f"python {module.__name__}.{name}", getattr(module, name)
            yield path
            if inspect.isfunction(thing):
                yield from _function(path, thing, ())
            elif inspect.isclass(thing):
                yield from _class(path, thing, path, (thing,))
    for event in _EVENTS:
        path = f"python event {event.type}"
        yield from _class(path, event, f"{path}.__init__", (event,))
    yield from _set_when_made()
    result = get_type_hints(chatloom.RunResult)
    parts = {"NodeRun": get_args(result["nodes"])[0], "Form": get_args(result["forms"])[0]}
    for name, part in (parts | {"Usage": result["usage"]}).items():
        yield from (f"python result {name}.{field.name}" for field in dataclasses.fields(part))


def _set_when_made():
    """Attributes that only an instance shows."""
    examples = {"context": context.BudgetError(2, 1), "testing": testing.ScriptedModel("")}
    for module, example in examples.items():
        path = f"python chatloom.{module}.{type(example).__name__}"
        yield from (f"{path}.{name}" for name in vars(example) if not name.startswith("_"))


def _class(path, cls, constructor, seen):
    if issubclass(cls, Exception):
        known = (*chatloom.__all__, "ValueError")
        yield from (f"{path} is a {base.__name__}" for base in cls.__mro__[1:] if base.__name__ in known)
    if Protocol in cls.__bases__:  # users write their own, so each member is asked of them
        yield f"{path} takes fields"
        names = (*vars(cls), *inspect.get_annotations(cls))
        yield from (f"{path} requires {name}" for name in names if not name.startswith("_"))
    elif cls is not chatloom.App and inspect.isfunction(cls.__init__):  # only `load` makes an App
        yield constructor
        yield from _parameters(constructor, cls, seen)
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for name in ["path"] if cls is chatloom.App else fields:  # App's docstring keeps its other fields private
        if not name.startswith("_"):
            yield f"{path}.{name}"
            yield from _reached(f"{path}.{name}", get_type_hints(cls)[name], seen)
    members = {
        name: member for base in cls.__mro__[::-1] if _is_ours(base) for name, member in vars(base).items()
    }
    for name, member in members.items():
        if name in _SPECIAL_METHODS:
            yield f"{path}.{name}"
        elif not name.startswith("_") and name not in fields:
            yield from _member(f"{path}.{name}", member, seen)


def _member(path, member, seen):
    yield path
    if isinstance(member, property | cached_property):
        getter = member.fget if isinstance(member, property) else member.func
        yield from _reached(path, get_type_hints(getter).get("return", Any), seen)
    elif inspect.isfunction(function := getattr(member, "__func__", member)):
        yield from _function(path, function, seen)


def _function(path, function, seen):
    if inspect.iscoroutinefunction(function):
        yield f"{path} is awaited"
    yield from _parameters(path, function, seen)
    yield from _reached(f"{path}()", get_type_hints(function).get("return", Any), seen)


def _parameters(path, function, seen):
    fields = {field.name: field for field in getattr(function, "__dataclass_fields__", {}).values()}
    hints = {} if fields else get_type_hints(function.__init__ if inspect.isclass(function) else function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        name, is_required = f"{path}({parameter.name})", parameter.default is parameter.empty
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {position}"
        yield f"{name} {place}{' required' * is_required}"
        if not is_required:
            field = fields.get(parameter.name)
            yield from _default(name, _field_default(field) if field else parameter.default)
        if parameter.name in hints:
            yield from _reached(name, hints[parameter.name], seen)


def _reached(path, annotation, seen):
    kinds = list(_kinds(annotation))
    yield from (f"{path} is {kind}" for kind, _ in kinds)
    for cls, variant in _variants(kinds):
        if cls not in (*seen, *_NAMED, *_EVENTS):
            yield from _class(path, cls, f"{path}.__init__{variant}", (*seen, cls))


def commands(command=main, path="command chatloom"):
    yield from (path, f"{path} takes fields")
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        yield from (f"{path} {spelling}" for spelling in (*parameter.opts, *parameter.secondary_opts))
        spelling = max(parameter.opts, key=len)
        name, about = f"{path} {spelling}", parameter.to_info_dict()
        if parameter in arguments:
            yield f"{name} comes at {arguments.index(parameter)}"
        else:
            yield f"{name} {'stands alone' if about['is_flag'] else 'takes a value'}"
        if parameter.multiple or parameter.nargs == -1:
            yield f"{name} repeats"
        if parameter.envvar:
            yield f"{name} reads {parameter.envvar}"
        yield from (f"{name} accepts {choice}" for choice in about["type"].get("choices", ()))
        if parameter.required:
            yield f"{path} requires {spelling}"
        else:  # versions of click differ on whether an unset flag is False or None
            yield from _default(name, None if about["default"] is False else about["default"])
    if isinstance(command, click.Group):
        within = click.Context(command)
        for inner in command.list_commands(within):
            yield from commands(command.get_command(within, inner), f"{path} {inner}")


def requests():
    for route in ROUTES:
        path = f"route {route.method} {route.path}"
        yield path
        yield from _keys(f"{path} ", route.params, path)


def files():
    yield from _keys("config ", AppSettings, "config")
    yield from _keys("config server.", ServerSettings, "config server")
    yield from _keys("test-file ", Suite, "test-file")
    yield from (f"test-file assertion {name}" for name in _CHECKS)


def _keys(prefix, model, owner, seen=()):
    yield f"{owner} takes fields"
    for names, annotation, default in _fields(model):
        yield from (prefix + name for name in names)
        path, kinds = prefix + names[0], list(_kinds(annotation))
        yield from (f"{path} is {kind}" for kind, _ in kinds)
        yield from (
            [f"{owner} requires {names[0]}"] if default is dataclasses.MISSING else _default(path, default)
        )
        for inner, variant in _variants(kinds):
            if inner not in seen:
                yield from _keys(f"{path}.", inner, path + variant, (*seen, model))


def _fields(model):
    """For each: the names that it may be given by, its type and its default."""
    if dataclasses.is_dataclass(model):
        hints = get_type_hints(model)
        yield from (([f.name], hints[f.name], _field_default(f)) for f in dataclasses.fields(model))
    elif issubclass(model, BaseModel):
        model.model_rebuild()
        for name, field in model.model_fields.items():
            alias = field.validation_alias or name
            default = (
                dataclasses.MISSING if field.is_required() else field.get_default(call_default_factory=True)
            )
            yield alias.choices if isinstance(alias, AliasChoices) else [alias], field.annotation, default


def _field_default(field):
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _default(path, value):
    """A default that has fields gets a line for each, since it may gain more."""
    if dataclasses.is_dataclass(value) or isinstance(value, BaseModel):
        names = type(value).model_fields if isinstance(value, BaseModel) else value.__dataclass_fields__
        for name in names:
            yield from _default(f"{path}.{name}", getattr(value, name))
    else:
        yield f"{path} defaults to {json.dumps(value, default=_plain, sort_keys=True)}"


def _plain(value):
    if isinstance(value, enum.Enum):
        return value.value
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


def _kinds(annotation):
    """Each thing that a value may be: its description, and its class if that is one of ours."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        yield from _kinds(arguments[0])
    elif origin in (Union, UnionType):
        yield from (kind for member in arguments for kind in _kinds(member))
    elif origin is Literal:
        yield from ((json.dumps(value), None) for value in arguments)
    elif origin in _OPAQUE:
        yield _OPAQUE[origin], None
    elif origin is Callable:
        yield "function", None
    elif origin in (Any, Self, NoneType):
        yield {Any: "anything", Self: "itself", NoneType: "None"}[origin], None
    elif arguments:
        yield from _container(origin, arguments)
    elif not _is_ours(origin):
        yield origin.__name__, None
    elif issubclass(origin, enum.Enum):
        yield from ((json.dumps(member.value), None) for member in origin if origin.__name__[0] != "_")
    elif origin in _EVENTS:
        yield f"event {origin.type}", None
    else:
        yield origin.__name__ if origin in _NAMED else "object", origin


def _container(origin, arguments):
    if issubclass(origin, Mapping):
        name, items = "mapping", arguments[1:]
    elif issubclass(origin, Iterable):
        name, items = "sequence", [item for item in arguments if item is not ...]
    else:
        name, items = "stream", arguments[:1]
    yield from ((f"{name} of {kind}", cls) for item in items for kind, cls in _kinds(item))


def _variants(kinds):
    """The classes among the kinds. Each after the first is told apart by its first field."""
    classes = list(dict.fromkeys(cls for _, cls in kinds if cls))
    for at, cls in enumerate(classes):
        yield cls, f"<{next(iter(inspect.get_annotations(cls)), cls.__name__)}>" if at else ""


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "chatloom"
