"""A code node's source, and its static checks."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from chatloom.errors import NodeError
from chatloom.sandbox.packages import distribution_of, grant_step, is_granted
from chatloom.sandbox.processes import isolation_steps
from chatloom.sandbox.settings import CodeSettings, add_line
from chatloom.sandbox.source import SourceCode

_NO_MAIN = "The code defines no function named main."
_NETWORK_MODULES = re.compile(
    r"(requests|httpx|aiohttp|urllib3|urllib\.request|http\.client|socket|smtplib|ftplib|imaplib|poplib"
    r"|websockets?|openai|boto3|pymysql|redis|pymongo)(\.|$)"
)
# Modules that a worker imports once for all its calls. Importing them has no side effects.
_PRELOADED = re.compile(
    r"ast|asyncio|bisect|calendar|concurrent\.futures|copy|csv|dataclasses|datetime|decimal|difflib|fractions"
    r"|hashlib|heapq|hmac|html(\.parser)?|http\.client|logging|math|random|secrets|statistics|string"
    r"|tempfile|textwrap|threading|unicodedata|urllib\.(parse|request)|uuid|xml\.etree\.ElementTree|zoneinfo"
)
_PRELOADED_PARTS = {"matplotlib.pyplot", "numpy.random"}
_ABSENT_FROM_SCRIPTS = re.compile(
    r"""(?<![\w.$])(fetch(?=\()|require\(["'](?!(node:)?(buffer|crypto|url|util)["'])[^"'\n]{1,99}["']\))"""
)


class Program(SourceCode):
    """Python or JavaScript that defines `main`."""

    def __init__(self, language: str, source: str) -> None:
        if language not in ("python3", "javascript"):
            raise NodeError(f"The code's language is {language!r}; it must be python3 or javascript.")
        super().__init__(source.removeprefix("\ufeff"))
        self.language = language

    def problems(self, input_names: Collection[str]) -> list[str]:
        """Flaws that would fail a call with these inputs."""
        if self.language == "javascript":
            return self._script_problems()
        if isinstance(self._tree, str):
            return [self._tree]
        if not any(map(_binds_main, ast.walk(self._tree))):
            return [_NO_MAIN]
        # A decorator, an assignment or a condition may change what main takes.
        last = next(node for node in reversed(self._tree.body) if any(map(_binds_main, ast.walk(node))))
        if isinstance(last, ast.FunctionDef | ast.AsyncFunctionDef) and last.name == "main":
            return [] if last.decorator_list else list(_mismatches(last.args, input_names))
        return []

    def setup_steps(self, settings: CodeSettings) -> list[str]:
        """What the config must grant before the code can run, each with the line to add."""
        steps = isolation_steps(settings)
        if step := grant_step(self._required_imports, settings):
            steps.append(step)
        if not settings.network and any(map(_NETWORK_MODULES.match, self._imports)):
            steps.append(f"The code uses the network: {add_line('network', True)}.")
        return steps

    def preloads(self, settings: CodeSettings) -> list[str]:
        """The imports that are worth making before the call."""
        standard, third_party = self._preloadable
        return standard + [module for module in third_party if is_granted(module, settings)]

    @cached_property
    def _preloadable(self) -> tuple[list[str], list[str]]:
        tops = {m if m in _PRELOADED_PARTS else m.partition(".")[0] for m in self._imports}
        return sorted(filter(_PRELOADED.fullmatch, self._imports)), sorted(filter(distribution_of, tops))

    @cached_property
    def _tree(self) -> ast.Module | str:
        """The parsed Python, or the error message."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.source if self.language == "python3" else "")
        except SyntaxError as error:
            return self.at_line(error.lineno, f"{type(error).__name__}: {error.msg}")
        except ValueError as error:
            return f"The code cannot be read: {error}."
        except (RecursionError, MemoryError):
            return "The code is nested too deeply to be read."

    @cached_property
    def _imports(self) -> set[str]:
        return set() if isinstance(self._tree, str) else _imported(ast.walk(self._tree))

    @cached_property
    def _required_imports(self) -> set[str]:
        """The imports that are not inside a `try` that catches `ImportError`."""
        if isinstance(self._tree, str):
            return set()
        nodes: list[ast.AST] = [self._tree]
        for node in nodes:
            if not (isinstance(node, ast.Try) and any(map(_catches_import_error, node.handlers))):
                nodes += ast.iter_child_nodes(node)
        return _imported(nodes)

    def _script_problems(self) -> list[str]:
        import quickjs  # type: ignore[import-untyped]

        context = quickjs.Context()
        context.set_memory_limit(128 << 20)
        context.set_max_stack_size(256 << 10)
        try:
            # The script is parsed and its declarations are hoisted, but `throw` stops it before it runs.
            context.eval("throw 0;" + re.sub("^#!|[\0\ud800-\udfff]", "//", self.source))
        except quickjs.JSException as error:
            message, _, stack = str(error).partition("\n")
            if message != "0":
                line = re.search(r"<input>:(\d+)", stack)
                return [self.at_line(int(line[1]) if line else None, message)]
        if not re.search(r"\bmain\s*[=(]", self.source):
            return [_NO_MAIN]
        for number, text in enumerate(self.source.split("\n"), 1):
            if not text.lstrip().startswith(("//", "*")) and (match := _ABSENT_FROM_SCRIPTS.search(text)):
                return [self.at_line(number, f"JavaScript here has no `{match[0]}`.")]
        return []


def _binds_main(node: ast.AST) -> bool:
    match node:
        case ast.FunctionDef(name="main") | ast.AsyncFunctionDef(name="main") | ast.ClassDef(name="main"):
            return True
        case ast.Name(id="main", ctx=ast.Store()) | ast.alias(asname="main") | ast.alias(name="main"):
            return True
    return False


def _mismatches(parameters: ast.arguments, input_names: Collection[str]) -> Iterator[str]:
    positional = [parameter.arg for parameter in [*parameters.posonlyargs, *parameters.args]]
    if positional == ["inputs"] and "inputs" not in input_names:
        return
    keywords = dict(zip((p.arg for p in parameters.kwonlyargs), parameters.kw_defaults, strict=True))
    required = positional[: len(positional) - len(parameters.defaults)]
    required += [name for name, default in keywords.items() if default is None]
    if missing := [name for name in required if name not in input_names]:
        yield f"main needs {_listed(missing)}, which the node does not give it."
    accepted = {*positional[len(parameters.posonlyargs) :], *keywords}
    if not parameters.kwarg and (extra := [name for name in input_names if name not in accepted]):
        yield f"The node gives {_listed(extra)}, which main does not take."


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _imported(nodes: Iterable[ast.AST]) -> set[str]:
    modules = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return modules


def _catches_import_error(handler: ast.ExceptHandler) -> bool:
    caught = ast.walk(handler.type) if handler.type else ()
    return any(isinstance(n, ast.Name) and n.id in ("ImportError", "ModuleNotFoundError") for n in caught)
