"""Queues calls, and gives each a process."""

import asyncio
import json
import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from chatloom.errors import NodeError, SetupError
from chatloom.offload import offload
from chatloom.sandbox import packages, processes
from chatloom.sandbox.call import SandboxCall
from chatloom.sandbox.network import OnRefusal
from chatloom.sandbox.processes import Fork, Unisolated, Worker
from chatloom.sandbox.program import Program
from chatloom.sandbox.settings import CodeSettings
from chatloom.sandbox.shares import Shares
from chatloom.sandbox.source import SourceCode
from chatloom.sandbox.template import Template, too_long
from chatloom.values import is_deeper_than

_START_SECONDS = 120
_MAX_RESULT_DEPTH = 64
_DECODING_SPEEDUP = 5
_ENGINES = {"javascript": ["_quickjs"], "jinja": ["jinja2", "markupsafe"]}
# NaN and the infinities are not JSON. They become null, as they do in JavaScript.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)

_Profile = tuple[str, tuple[str, ...]]
"""A language and its granted packages. Apps that agree on these share a worker."""


def _decoded(result: str) -> Any:
    try:
        if not is_deeper_than(value := _DECODER.decode(result), _MAX_RESULT_DEPTH):
            return value
    except ValueError:
        raise NodeError("main returned a value that is not JSON.") from None
    except RecursionError:
        pass
    raise NodeError(f"main returned a value that is nested deeper than {_MAX_RESULT_DEPTH} levels.")


class Sandbox:
    """`workers` is the most calls that one run makes at once: by default one per core, and at least four."""

    def __init__(self, workers: int | None = None) -> None:
        self._shares = Shares(workers or max(4, os.cpu_count() or 1))
        self._paths: dict[_Profile, asyncio.Task[list[Path]]] = {}
        self._workers: dict[_Profile, Worker] = {}
        self._is_closed = False

    async def run(
        self,
        program: Program,
        inputs: Mapping[str, Any],
        settings: CodeSettings,
        on_refusal: OnRefusal | None = None,
    ) -> Any:
        """What `main` returns for these inputs, as JSON data."""
        profile = ("python", settings.packages) if program.language == "python3" else ("javascript", ())
        result = await self._call(profile, program.preloads(settings), program, inputs, settings, on_refusal)
        return await offload(partial(_decoded, result), len(result) // _DECODING_SPEEDUP)

    async def render(self, template: Template, values: Mapping[str, Any], settings: CodeSettings) -> str:
        text = template.render_inline(values, settings.template_characters)
        if text is None:
            text = await self._call(("jinja", ()), (), template, values, settings)
        if len(text) > settings.template_characters:
            raise too_long(settings.template_characters)
        return text

    async def close(self) -> None:
        """End the workers and their running calls, and refuse the calls that are queued."""
        self._is_closed = True
        workers, self._workers = self._workers, {}
        await asyncio.gather(*(worker.close() for worker in workers.values()))

    async def _call(
        self,
        profile: _Profile,
        preloads: Collection[str],
        source: SourceCode,
        inputs: Mapping[str, Any],
        settings: CodeSettings,
        on_refusal: OnRefusal | None = None,
    ) -> str:
        if steps := processes.isolation_steps(settings):
            raise SetupError(steps[0])
        paths = await self._find_packages(profile)
        async with self._shares.slot():
            process = await self._ready_process(profile, paths, preloads)
            try:
                return await SandboxCall(source, settings, on_refusal).run(process, json.dumps(inputs))
            finally:
                await process.close()

    async def _find_packages(self, profile: _Profile) -> list[Path]:
        language, granted = profile
        if profile not in self._paths:
            self._paths[profile] = asyncio.create_task(
                asyncio.to_thread(packages.provide, granted)
                if granted
                else asyncio.to_thread(packages.paths_of_modules, _ENGINES.get(language, []))
            )
        try:
            # Other calls may be waiting for the same install.
            return await asyncio.shield(self._paths[profile])
        except SetupError:
            self._paths.pop(profile, None)
            raise

    async def _ready_process(
        self, profile: _Profile, paths: list[Path], preloads: Collection[str]
    ) -> Fork | Unisolated:
        """No part of the call has run yet, so a dead process is simply skipped."""
        reason = ""
        for _ in range(processes.SPARES + 2):
            try:
                process = await self._next_process(profile, paths, preloads)
            except OSError as error:
                raise NodeError(f"Could not start a process for code: {error}.") from None
            is_ready = False
            try:
                async with asyncio.timeout(_START_SECONDS):
                    is_ready = await process.is_ready()
            except TimeoutError:
                raise NodeError(f"The process for code did not start within {_START_SECONDS} s.") from None
            finally:
                if not is_ready:
                    await process.close()
            if is_ready:
                return process
            if worker := self._workers.get(profile):
                reason = worker.last_error() or reason
        raise NodeError(f"The process for code ended as it started. {reason}".strip())

    async def _next_process(
        self, profile: _Profile, paths: list[Path], preloads: Collection[str]
    ) -> Fork | Unisolated:
        if profile in self._workers and not self._workers[profile].is_alive():
            await self._workers.pop(profile).close()
        if self._is_closed:
            raise NodeError("The code was not run, because chatloom is shutting down.")
        if processes.isolation_gap():
            return await Unisolated.start(profile[0], paths)
        if profile not in self._workers:
            self._workers[profile] = Worker(profile[0], paths)
        return self._workers[profile].take(preloads)
