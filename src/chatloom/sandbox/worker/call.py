"""One call, from its request to its reply, in a process that then ends."""

import importlib
import json
import marshal
import mmap
import os
import signal
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any, NoReturn, Protocol

from . import wire

_MB = 1 << 20
_RESERVE = 4 * _MB
_LONGEST_MESSAGE = 2000


class Language(Protocol):
    """What each of the modules `python`, `javascript` and `jinja` provides."""

    def prepare(self, source: str) -> bytes:
        """Compile without running, to a form that the host keeps for later calls."""

    def run(self, prepared: bytes, inputs: str, limit: int) -> str:
        """The result as JSON text, or a template's text. May stop early once past `limit` characters."""


class ScriptError(Exception):
    """A failure whose message is ready to show to the user."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def load(language: str) -> Language:
    return importlib.import_module(f".{language}", __package__)


def serve(channel: wire.Channel, language: Language, memory_in_use: int) -> NoReturn:
    def reply(kind: bytes, body: bytes) -> NoReturn:
        _set_alarm(0)
        channel.send(kind, body)
        os._exit(0)

    def out_of_time(_signal: int, frame: FrameType | None) -> None:
        lines = _user_lines(traceback.walk_stack(frame))
        reply(wire.FAILURE, json.dumps({"cause": "time", "line": lines[0] if lines else None}).encode())

    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, out_of_time)
    # Released on failure, so that there is memory left to report running out of it.
    reserve = mmap.mmap(-1, _RESERVE)
    channel.send(wire.READY)
    source, prepared, inputs, seconds, memory_mb, limit = marshal.loads(channel.receive())
    try:
        _set_limits(memory_mb * _MB, memory_in_use + _RESERVE)
        _set_alarm(seconds)
        if not prepared:
            prepared = language.prepare(source)
            channel.send(wire.COMPILED, prepared)
        result = language.run(prepared, inputs, limit).encode(errors="surrogatepass")
        reply(wire.RESULT, result)
    except BaseException as error:
        reserve.close()
        reply(wire.FAILURE, json.dumps(_describe(error), ensure_ascii=False).encode(errors="replace"))


def _set_alarm(seconds: float) -> None:
    """The alarm only reports the running line. The host is what ends a call that overruns."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _set_limits(memory: int, memory_in_use: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    limits = {resource.RLIMIT_FSIZE: memory, resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 256}
    if sys.platform == "linux":
        limits[resource.RLIMIT_AS] = memory_in_use + memory
    for kind, value in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        allowed = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(kind, (allowed, allowed))


def _user_lines(frames: Iterable[tuple[FrameType, int]]) -> list[int]:
    return [line for frame, line in frames if frame.f_code.co_filename == wire.FILENAME]


def _describe(error: BaseException) -> dict[str, Any]:
    lines = _user_lines(traceback.walk_tb(error.__traceback__))
    line = lines[-1] if lines else None
    cause, message = "", f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, ScriptError):
        line, message = error.line, str(error)
    elif isinstance(error, SyntaxError) and error.filename == wire.FILENAME:
        line, message = error.lineno, f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, MemoryError):
        cause = "memory"
    elif isinstance(error, PermissionError):
        cause = "permission"
    elif isinstance(error, ModuleNotFoundError) and error.name:
        return {"cause": "import", "line": line, "message": message, "module": error.name}
    return {"cause": cause, "line": line, "message": message[:_LONGEST_MESSAGE]}
