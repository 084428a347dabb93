"""JavaScript code nodes, on QuickJS."""

import hashlib
import hmac
import json
import os
import re
import time
from datetime import datetime
from pathlib import Path
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

import _quickjs  # type: ignore[import-not-found]

from .call import ScriptError

# QuickJS gives every script the same name, so shims start at a high line number to differ from user code.
_SHIM_FIRST_LINE = 1_000_000
_CALL_LINE = re.compile(r"^ +at .*\(<input>:(\d+)", re.MULTILINE)
# Where a parse error is: in the script if there is no stack, else in the text given to `JSON.parse`.
_PARSED_LINE = re.compile(r"^ +at <input>:(\d+)", re.MULTILINE)
_READS_LAST_MATCH = re.compile(rb"RegExp(\.\$|\[)")


def _zone_offset(zone: str, milliseconds: float) -> float | None:
    try:
        offset = datetime.fromtimestamp(milliseconds / 1000, ZoneInfo(zone)).utcoffset()
    except (KeyError, ValueError, OSError):
        return None
    return offset.total_seconds() * 1000 if offset else 0.0


def _digest(algorithm: str, data: str, key: str | None) -> str:
    if key is None:
        return hashlib.new(algorithm, bytes.fromhex(data)).hexdigest()
    return hmac.digest(bytes.fromhex(key), bytes.fromhex(data), algorithm).hex()


def _pinyin_rank(point: int) -> int:
    """GB 2312 lists the 3,755 common characters by their pinyin. The others come after them."""
    code = chr(point).encode("gb2312", "ignore")
    return int.from_bytes(code) if code else 0x10000 + point


def _encode(quoted: str) -> str:
    """Text crosses as JSON and bytes as hex, since the binding stops at a NUL or a lone surrogate."""
    return str(json.loads(quoted)).encode(errors="replace").hex()


def _with_shims() -> _quickjs.Context:
    context = _quickjs.Context()
    context.add_callable("__zoneOffset", _zone_offset)
    context.add_callable("__randomHex", lambda size: os.urandom(size).hex())
    context.add_callable("__joinUrl", urljoin)
    context.add_callable("__digest", _digest)
    context.add_callable("__pinyinRank", _pinyin_rank)
    context.add_callable("__sleep", time.sleep)
    context.add_callable("__encode", _encode)
    context.add_callable("__decode", lambda data: json.dumps(bytes.fromhex(data).decode(errors="replace")))
    for name in ("bytes", "url", "locale", "sorting", "modules", "runtime"):
        shim = Path(__file__).parent / "shims" / f"{name}.js"
        context.eval("\n" * _SHIM_FIRST_LINE + shim.read_text(encoding="utf-8"))
    return context


_CONTEXT = _with_shims()
_START, _NEXT_TIMER, _OUTCOME = (_CONTEXT.eval(f"__runtime.{n}") for n in ("start", "nextTimer", "outcome"))


def prepare(source: str) -> bytes:
    return source.encode(errors="replace")


def run(prepared: bytes, inputs: str, limit: int) -> str:
    try:
        if _READS_LAST_MATCH.search(prepared):
            _CONTEXT.eval("__runtime.keepMatches()")
        _CONTEXT.eval(prepared.decode() + "\n;undefined")
        if not _START(inputs):
            raise ScriptError("The code defines no function named main.")
        while True:
            while _CONTEXT.execute_pending_job():
                pass
            if (result := _OUTCOME()) is not None:
                return str(result)
            if not _NEXT_TIMER():
                raise ScriptError("main returned a promise that never settles.")
    except _quickjs.JSException as error:
        raise _translate(str(error)) from None


def _translate(report: str) -> Exception:
    message = report.partition("\n    at ")[0].strip().removesuffix("\nundefined")
    # With no memory left for an error object, QuickJS throws null.
    if message in ("InternalError: out of memory", "null") or message.startswith("(Failed obtaining"):
        return MemoryError()
    lines = map(int, _CALL_LINE.findall(report) or _PARSED_LINE.findall(report))
    return ScriptError(message, next((line for line in lines if line < _SHIM_FIRST_LINE), None))
