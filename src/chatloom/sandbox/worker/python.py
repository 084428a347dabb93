"""Python code nodes."""

import builtins
import json
import marshal
import os
import sys
import traceback
from base64 import b64decode
from types import CoroutineType, FunctionType, ModuleType
from typing import Any

from .call import ScriptError
from .wire import FILENAME

# Code written for Dify shares a module with its runner, and counts on that runner's imports.
_IMPLICIT_IMPORTS = {"json": json, "os": os, "sys": sys, "traceback": traceback, "b64decode": b64decode}
vars(builtins).update(exit=sys.exit, quit=sys.exit)


def prepare(source: str) -> bytes:
    return marshal.dumps(compile(source, FILENAME, "exec", dont_inherit=True))


def run(prepared: bytes, inputs: str, limit: int) -> str:
    values = json.loads(inputs)
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(_IMPLICIT_IMPORTS, __file__=FILENAME)
    exec(marshal.loads(prepared), vars(module))
    main = vars(module).get("main")
    if not callable(main):
        raise ScriptError("The code defines no function named main.")
    result = main(values) if _takes_all_inputs(main, values) else main(**values)
    if isinstance(result, CoroutineType):
        import asyncio

        result = asyncio.run(result)
    try:
        return _ENCODER.encode(result)
    except (TypeError, ValueError) as error:
        raise ScriptError(f"main returned a value that JSON cannot hold: {error}.") from None
    except _NotJson as error:
        (value,) = error.args
        place = f" at `{path}`" if (path := _path_to(value, result)) else ""
        raise ScriptError(
            f"main returned a value of type {type(value).__name__}{place}, which JSON cannot hold. "
            "Convert it to a string, number, list or dict."
        ) from None


def _takes_all_inputs(main: object, values: dict[str, Any]) -> bool:
    """Whether `main` has the old form, `main(inputs)`."""
    if not isinstance(main, FunctionType) or "inputs" in values:
        return False
    return main.__code__.co_varnames[: main.__code__.co_argcount] == ("inputs",)


class _NotJson(Exception):
    pass


def _plain(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise _NotJson(value)


def _path_to(value: Any, whole: Any) -> str:
    """Such as `orders[0].date`. The code has returned, so an error has no line to name."""
    pending, seen = [("", whole)], set()
    for path, part in pending:
        if part is value:
            return path.removeprefix(".")
        if id(part) not in seen and isinstance(part, dict):
            pending += [(f"{path}.{key}", item) for key, item in part.items()]
        elif id(part) not in seen and isinstance(part, list | tuple):
            pending += [(f"{path}[{index}]", item) for index, item in enumerate(part)]
        seen.add(id(part))
    return ""


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
