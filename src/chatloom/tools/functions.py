"""Python functions as tools."""

import asyncio
import contextvars
import importlib
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from chatloom.errors import NodeError, SetupError
from chatloom.models.base import ToolSpec
from chatloom.settings import describe
from chatloom.tools.base import ToolAction, ToolContext, ToolFile, ToolResult
from chatloom.values import File, dumps

Function = Callable[..., Any]


class Functions:
    """Finds a function by the name that it was registered under, or as `module:function`."""

    def __init__(self, given: Mapping[str, Function]) -> None:
        self.given = given
        self._modules: dict[Path, ModuleType] = {}
        self._loading = asyncio.Lock()

    def check(self, target: str, folder: Path) -> None:
        """Raises `SetupError` if there is no such module. Runs none of its code."""
        if target in self.given:
            return
        module, _, name = target.partition(":")
        if not module or not name:
            raise SetupError(f'python = "{target}" must be written as "module:function".')
        package = module.partition(".")[0]
        if not _file(module, folder).is_file() and not (package and importlib.util.find_spec(package)):
            raise SetupError(f"Create {_file(module, folder)}, or install the Python module {module}.")

    async def load(self, target: str, folder: Path) -> ToolAction:
        if target in self.given:
            return action(self.given[target])
        module, _, name = target.partition(":")
        try:
            async with self._loading:
                function = getattr(await asyncio.to_thread(self._import, module, folder), name)
        except Exception as error:
            raise SetupError(f"{target} cannot be loaded: {type(error).__name__}: {error}") from error
        return action(function)

    def _import(self, module: str, folder: Path) -> ModuleType:
        """A file beside the config gets a unique module name: two apps may each have a tools.py."""
        path = _file(module, folder)
        if not path.is_file():
            return importlib.import_module(module)
        if path not in self._modules:
            spec = importlib.util.spec_from_file_location(f"{module}_{abs(hash(path.resolve()))}", path)
            assert spec and spec.loader
            sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(loaded)
            self._modules[path] = loaded
        return self._modules[path]


def _file(module: str, folder: Path) -> Path:
    return folder / f"{module.removesuffix('.py').replace('.', '/')}.py"


def action(function: Function) -> ToolAction:
    name = getattr(function, "__name__", type(function).__name__)
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        # Fields are numbered, since a parameter may have a name that pydantic reserves, such as `json`.
        fields: dict[str, Any] = {f"p{index}": _field(parameter) for index, parameter in enumerate(named)}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        config = ConfigDict(extra="allow" if takes_any else "ignore")
        model = create_model(name, __config__=config, **fields)
        schema = model.model_json_schema()
    except (NameError, TypeError, ValueError, PydanticUserError) as error:
        raise SetupError(f"The signature of {name} cannot describe a tool: {error}") from error
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    wants_bytes = {p.name for p in named if p.annotation in (bytes, bytes | None)}

    async def run(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        for key in wants_bytes:
            if isinstance(arguments.get(key), File):
                arguments[key] = await context.read_file(arguments[key])
        try:
            checked = model.model_validate(arguments)
        except ValidationError as error:
            raise NodeError(describe(error)) from None
        values = {p.name: getattr(checked, field) for p, field in zip(named, fields, strict=True)}
        values |= checked.model_extra or {}
        if inspect.iscoroutinefunction(function):
            return _result(await function(**values))
        value = await _in_thread(function, values)
        return _result(await value if inspect.isawaitable(value) else value)

    return ToolAction(ToolSpec(name, inspect.getdoc(function) or "", schema), run)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, Field(alias=parameter.name)], default


def _in_thread(function: Function, values: Mapping[str, Any]) -> asyncio.Future[Any]:
    """Uses a daemon thread. In the loop's pool, a function that never returns would block exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(**values))
        except (SystemExit, StopIteration) as error:  # neither can cross into a coroutine
            future.set_exception(NodeError(f"it raised {type(error).__name__}."))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)


def _result(value: Any) -> ToolResult:
    match value:
        case ToolResult():
            return value
        case None | str():
            return ToolResult(value or "")
        case bytes():
            return ToolResult(files=[ToolFile.of(data=value)])
        case Path():
            return ToolResult(files=[ToolFile.of(value.name, data=value.read_bytes())])
    data = to_jsonable_python(value)
    if isinstance(data, dict):
        return ToolResult(dumps(data), [data], variables=data)
    return ToolResult(dumps(data), data if isinstance(data, list) else [])
