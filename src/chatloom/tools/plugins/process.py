"""A running plugin. Calls share it as sessions, each message a line of JSON."""

import asyncio
import contextvars
import json
import os
import signal
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from chatloom.errors import NodeError
from chatloom.tools.plugins.installed import Plugin

MAX_RESULT_BYTES = 100_000_000
_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


def inherited_environment() -> dict[str, str]:
    """The host's environment variables that a plugin may see, which exclude its keys."""
    return {name: value for name, value in os.environ.items() if name.upper() in (*_INHERITED, *_PROXIES)}


class Session:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.id = uuid.uuid4().hex
        self.is_over = False
        self._write = write
        self._inbox: asyncio.Queue[dict[str, Any] | NodeError] = asyncio.Queue()
        self._received = 0

    def send(self, event: str, data: dict[str, Any], **ids: str | None) -> None:
        self._write(json.dumps({"session_id": self.id, "event": event, "data": data, **ids}).encode() + b"\n")

    def deliver(self, message: dict[str, Any] | NodeError, size: int = 0) -> None:
        if self._received <= MAX_RESULT_BYTES:
            self._received += size
            too_large = NodeError(f"its result is over {MAX_RESULT_BYTES // 1_000_000} MB.")
            self._inbox.put_nowait(too_large if self._received > MAX_RESULT_BYTES else message)

    async def receive(self) -> dict[str, Any]:
        message = await self._inbox.get()
        if isinstance(message, NodeError):
            raise message
        self.is_over = message.get("type") in ("end", "error")
        return message


class PluginProcess:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._sessions: dict[str, Session] = {}
        self._stdin: asyncio.StreamWriter | None = None
        self._started = asyncio.Event()
        self._startup_errors: deque[str] = deque(maxlen=3)
        self.is_usable = True
        self.task = asyncio.create_task(self._run(), context=contextvars.Context())

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """A call cannot be cancelled, so once a call is abandoned the process ends with its last session."""
        session = Session(self._write)
        self._sessions[session.id] = session
        try:
            await self._started.wait()
            yield session
        finally:
            del self._sessions[session.id]
            self.is_usable &= session.is_over
            if not self.is_usable and not self._sessions:
                self.stop()

    def stop(self) -> None:
        self.is_usable = False
        if not self.task.cancelling():
            self.task.cancel()

    def _write(self, line: bytes) -> None:
        if self._stdin and not self._stdin.is_closing():
            self._stdin.write(line)

    async def _run(self) -> None:
        lifeline, write_end = os.pipe()
        try:
            process = await self._spawn(lifeline)
            assert process.stdout and process.stderr
            self._stdin = process.stdin
            stderr = asyncio.create_task(self._collect_stderr(process.stderr))
            try:
                await self._dispatch(process.stdout)
            finally:
                self.is_usable = False
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await asyncio.wait([stderr], timeout=1)
                stderr.cancel()
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.communicate(), 1)
        except (OSError, ValueError) as error:
            self._startup_errors.append(f"{error}. Add the plugin again if its files have moved.")
        finally:
            os.close(lifeline)
            os.close(write_end)
            self.is_usable = False
            self._started.set()
            for session in self._sessions.values():
                session.deliver(
                    NodeError(f"the plugin {self._plugin.id} stopped. {' '.join(self._startup_errors)}")
                )

    async def _spawn(self, lifeline: int) -> asyncio.subprocess.Process:
        plugin, environment = self._plugin, inherited_environment()
        direct = ",".join(
            filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
        )
        environment |= {
            "INSTALL_METHOD": "local",
            "PYTHONUTF8": "1",
            "HOME": str(plugin.folder),
            "PATH": os.pathsep.join([str(plugin.environment / "bin"), *os.get_exec_path()]),
            "NO_PROXY": direct,
            "no_proxy": direct,
        }
        return await asyncio.create_subprocess_exec(
            plugin.environment / "bin" / "python",
            *("-I", Path(__file__).with_name("supervisor.py"), str(lifeline), plugin.manifest.entrypoint),
            cwd=plugin.code,
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=[lifeline],
            start_new_session=True,
            limit=MAX_RESULT_BYTES,
        )

    async def _dispatch(self, stdout: asyncio.StreamReader) -> None:
        async for line in stdout:
            # Text that a plugin prints may precede an event on the same line.
            _, mark, rest = line.partition(b'{"event":')
            try:
                event = json.loads(mark + rest)
            except (ValueError, RecursionError):
                continue
            if event["event"] == "heartbeat":
                self._started.set()  # a request sent before the SDK is listening would be lost
            elif event["event"] == "session" and (session := self._sessions.get(event.get("session_id"))):
                session.deliver(event["data"], len(line))

    async def _collect_stderr(self, stderr: asyncio.StreamReader) -> None:
        """Keep stderr only until the plugin is ready: later output could hold a caller's credentials."""
        while chunk := await stderr.read(65_536):
            if self._started.is_set():
                self._startup_errors.clear()
            else:
                self._startup_errors.extend(
                    line.strip()[:300] for line in chunk.decode(errors="replace").splitlines()
                )
