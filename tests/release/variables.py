"""The environment variables that the source reads. A mention in a message or a docstring does not count."""

import ast
import re
from pathlib import Path

import chatloom
from chatloom.models.providers import PROVIDERS

_READERS = ("environ.get", "getenv", "from_environment", "._required")


def variables():
    for name, provider in PROVIDERS.items():
        yield f"provider {name}"
        yield from (f"environment {variable} holds the key of {name}" for variable in provider.keys)
        yield from (f"environment {variable} holds the URL of {name}" for variable in provider.urls)
    for file in Path(chatloom.__file__).parent.rglob("*.py"):
        if "env" in (source := file.read_text(encoding="utf-8")):
            yield from (f"environment {name}" for name in _read_by(ast.parse(source)))


def _read_by(module):
    constants = {
        ast.unparse(statement.targets[0]): statement.value.value
        for statement in module.body
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
    }
    for node in ast.walk(module):
        for part in (part for argument in _names_given(node) for part in ast.walk(argument)):
            value = constants.get(part.id) if isinstance(part, ast.Name) else getattr(part, "value", None)
            if isinstance(value, str) and re.fullmatch(r"[A-Z][A-Z\d_]+", value):
                yield value


def _names_given(node):
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_READERS):
        return node.args
    is_lookup = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    return [node.slice] if is_lookup and ast.unparse(node.value).endswith("environ") else []
