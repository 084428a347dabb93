"""The host's side of one call. Everything that comes back is untrusted, so it is bounded and checked."""

import asyncio
import marshal
import signal
from typing import Literal

from pydantic import BaseModel, ConfigDict

from chatloom.errors import ChatloomError, NodeError, SetupError
from chatloom.sandbox.network import NetworkGate, OnRefusal
from chatloom.sandbox.packages import grant_step
from chatloom.sandbox.processes import Fork, Unisolated
from chatloom.sandbox.settings import CodeSettings, over_limit
from chatloom.sandbox.source import SourceCode
from chatloom.sandbox.template import Template, too_long
from chatloom.sandbox.worker import wire

_MB = 1 << 20
_LONGEST_FRAME = {wire.COMPILED: 64 * _MB, wire.FAILURE: _MB, wire.CONNECT: 4096, wire.EXITED: 16}
_GRACE_SECONDS = 0.1


class _Failure(BaseModel):
    model_config = ConfigDict(defer_build=True)

    cause: Literal["", "time", "memory", "permission", "import"]
    line: int | None = None
    message: str = ""
    module: str = ""


class SandboxCall:
    def __init__(
        self, source: SourceCode, settings: CodeSettings, on_refusal: OnRefusal | None = None
    ) -> None:
        self._source = source
        self._settings = settings
        self._gate = NetworkGate(settings, on_refusal)
        self._is_template = isinstance(source, Template)
        self._noun = "template" if self._is_template else "code"
        self._limit = settings.template_characters if self._is_template else int(settings.output_mb * _MB)

    async def run(self, process: Fork | Unisolated, inputs: str) -> str:
        settings, compiled = self._settings, self._source.compiled
        source = "" if compiled else self._source.source
        request = (source, compiled, inputs, settings.timeout, settings.memory_mb, self._limit)
        try:
            async with asyncio.timeout(settings.timeout + _GRACE_SECONDS):
                await process.write(wire.frame(wire.REQUEST, marshal.dumps(request)))
                return await self._result(process, expect_compiled=not compiled)
        except TimeoutError:
            raise self._error(_Failure(cause="time")) from None
        except (EOFError, OSError, ValueError):
            raise self._died("") from None

    async def _result(self, process: Fork | Unisolated, expect_compiled: bool) -> str:
        while True:
            kind, size = wire.HEADER.unpack(await process.read(wire.HEADER.size))
            if kind == wire.RESULT:
                self._check_size(size)
                return (await process.read(size)).decode(errors="surrogatepass")
            if size > _LONGEST_FRAME.get(kind, 0):
                raise ValueError(kind)
            body = await process.read(size)
            # Only the first frame is sent before the user's code runs. A later one could be forged, to plant
            # code for later calls.
            if kind == wire.COMPILED and expect_compiled:
                self._source.compiled = body
            elif kind == wire.CONNECT and isinstance(process, Fork):
                await self._gate.answer(body, process.channel)
                await asyncio.sleep(0)  # A stream of refused requests must not hold the event loop.
            elif kind == wire.FAILURE:
                raise self._error(_Failure.model_validate_json(body))
            elif kind == wire.EXITED:
                status = int(body)
                raise self._died(f" ({signal.Signals(-status).name if status < 0 else f'status {status}'})")
            else:
                raise ValueError(kind)
            expect_compiled = False

    def _check_size(self, size: int) -> None:
        if self._is_template and size > 4 * self._limit:
            raise too_long(self._limit)
        if not self._is_template and size > self._limit:
            raise NodeError(over_limit(f"main returned over {self._settings.output_mb:g} MB", "output_mb"))

    def _died(self, how: str) -> NodeError:
        return NodeError(f"The {self._noun}'s process ended without a result{how}.")

    def _error(self, failure: _Failure) -> ChatloomError:
        settings, message = self._settings, failure.message
        kind: type[ChatloomError] = NodeError
        if failure.cause == "time":
            message = over_limit(f"The {self._noun} ran for more than {settings.timeout:g} s", "timeout")
        elif failure.cause == "memory":
            message = over_limit(f"The {self._noun} needed more than {settings.memory_mb} MB", "memory_mb")
        elif failure.cause == "import" and (step := grant_step([failure.module], settings)):
            kind, message = SetupError, step
        elif self._gate.refusal:
            kind = NodeError if settings.network else SetupError
            message = (
                self._gate.refusal if self._gate.refusal in message else f"{message}. {self._gate.refusal}"
            )
        elif failure.cause == "permission":
            message += ". Code cannot start programs, and may use files only in its working folder."
        return kind(self._source.at_line(failure.line, message))
