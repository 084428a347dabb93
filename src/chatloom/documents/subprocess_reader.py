"""Runs a reader in a subprocess.

A damaged file can make a library hang, exhaust memory or abort, and pdfium must never run on two threads at
once.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module

from chatloom.documents import omissions
from chatloom.documents.limits import MAX_MEMORY, MAX_MINUTES, MAX_SECONDS, UnreadableError, on_progress

_PROCESSES = threading.Semaphore(min(os.cpu_count() or 1, 4))


def read_in_subprocess(module: str, data: bytes) -> str:
    command, pipe = [sys.executable, "-P", "-m", __name__, module], subprocess.PIPE
    with _PROCESSES, subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        output, errors = _wait(process, data)
    if process.returncode:
        crash = RuntimeError(errors.decode(errors="replace"))
        raise UnreadableError(
            f"it is damaged, or needs more than {MAX_MEMORY // 10**9} GB of memory"
        ) from crash
    result = json.loads(output)
    if "refusal" in result:
        raise UnreadableError(result["refusal"])
    for warning in result["warnings"]:
        omissions.warn(warning)
    return str(result["text"])


def _wait(process: "subprocess.Popen[bytes]", data: bytes | None) -> tuple[bytes, bytes]:
    """The reader writes a space for each step that it finishes, which restarts the timeout."""
    steps, deadline = 0, time.monotonic() + 60 * MAX_MINUTES
    while True:
        try:
            return process.communicate(data, timeout=MAX_SECONDS)
        except subprocess.TimeoutExpired as timeout:
            is_stuck = len(timeout.output or b"") == steps
            if is_stuck or time.monotonic() > deadline:
                process.kill()
                limit = f"{MAX_SECONDS} seconds for one step" if is_stuck else f"{MAX_MINUTES} minutes"
                raise UnreadableError(f"reading it took longer than the limit of {limit}") from None
            steps, data = len(timeout.output), None


def _main(module: str) -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS has no such limit, and one may already be lower
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    with os.fdopen(os.dup(1), "wb", buffering=0) as progress, os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # whatever a library prints stays out of the result
        on_progress.append(lambda: progress.write(b" "))
        result: dict[str, object]
        try:
            with omissions.collected() as warnings:
                result = {"text": import_module(module).read(sys.stdin.buffer.read()), "warnings": warnings}
        except UnreadableError as error:
            result = {"refusal": str(error)}
        except RecursionError:
            result = {"refusal": "it is nested too deeply"}
        output.write(json.dumps(result, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    _main(sys.argv[1])
