"""The Python interface for running apps."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal, Self

from chatloom.app import App
from chatloom.engine.events import Event, RunResult
from chatloom.errors import InputError
from chatloom.models.base import Model
from chatloom.runtime.host import DEFAULT_USER, Host
from chatloom.runtime.run import Run
from chatloom.services import Overrides
from chatloom.settings import default_database, expand_home
from chatloom.values import File


class _Default(Enum):
    DATABASE = "default"


class Runtime:
    """Runs apps and keeps their conversations. Use it in `async with`.

    Args:
        database: An SQLite file or a `postgresql://` URL. `None` keeps conversations in memory and writes
            nothing. By default, `CHATLOOM_DATABASE_URL`, or else a file in `CHATLOOM_HOME`.
        model: One model for every node: `"local"`, `"PROVIDER:NAME"` or a `ScriptedModel`.
        budget: The tokens that each model request is fitted to, or `"auto"`.
        knowledge: The base, or the folder, for retrieval nodes that have no other binding.
        tools: Python functions, by the name of the tool that each stands for.
    """

    def __init__(
        self,
        *,
        database: str | Path | _Default | None = _Default.DATABASE,
        model: Model | str | None = None,
        budget: int | Literal["auto"] | None = None,
        knowledge: str | Path | None = None,
        tools: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        location = default_database() if isinstance(database, _Default) else database
        self._host = Host(location, Overrides(model, budget, knowledge, tools or {}))
        self._is_closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self,
        app: App,
        query: str = "",
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Sequence[str | Path] = (),
        conversation_id: str | None = None,
        user: str = DEFAULT_USER,
    ) -> RunResult:
        """Run one turn, or one workflow. A file input takes a `Path`.

        Bad input raises `InputError` and starts nothing. A run that fails returns, with its `error`.
        Cancelling the call stops the run.
        """
        run = await self._start(app, query, inputs, files, conversation_id, user)
        try:
            return await run.finished()
        finally:
            run.stop()

    async def stream(
        self,
        app: App,
        query: str = "",
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Sequence[str | Path] = (),
        conversation_id: str | None = None,
        user: str = DEFAULT_USER,
    ) -> AsyncIterator[Event]:
        """As `run`, event by event. The run goes on if the listener leaves; `stop` ends it."""
        run = await self._start(app, query, inputs, files, conversation_id, user)
        async for batch in run.batches():
            for event in batch:
                yield event

    async def submit(
        self,
        app: App,
        token: str,
        action: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str = DEFAULT_USER,
    ) -> RunResult:
        """Answer one of a paused run's `forms`, and run on to the end or the next pause."""
        self._check(app, token=token, action=action, user=user)
        run = await self._host.submit(
            app, token, action, await upload(self._host, app, user, inputs or {}), user
        )
        return await run.finished()

    async def stop(self, run_id: str) -> None:
        """Stop a run of this runtime, and wait until the text it has sent is stored."""
        if run := self._host.runs.get(run_id):
            run.stop()
            await run.finished()

    async def close(self) -> None:
        """Stop the runs under way, and store what they said."""
        self._is_closed = True
        await self._host.close()

    def _check(self, app: App, **texts: str) -> None:
        """A mistake in the caller's code would otherwise show far from its cause."""
        if self._is_closed:
            raise RuntimeError("This Runtime is closed. Call it inside its `async with`.")
        if not isinstance(app, App):
            raise TypeError(f"`app` must come from App.load(path), not be a {type(app).__name__}.")
        for name, value in texts.items():
            if not isinstance(value, str):
                raise TypeError(f"`{name}` must be a str, not {type(value).__name__}.")

    async def _start(
        self,
        app: App,
        query: str,
        inputs: Mapping[str, Any] | None,
        files: Sequence[str | Path],
        conversation_id: str | None,
        user: str,
    ) -> Run:
        self._check(app, query=query, conversation_id=conversation_id or "", user=user)
        paths = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
        values, attached = await upload(self._host, app, user, [inputs or {}, paths])
        return await self._host.start(
            app, query=query, inputs=values, files=attached, conversation_id=conversation_id, user=user
        )


async def upload(host: Host, app: App, user: str, value: Any) -> Any:
    """The value with each path in it replaced by that file, stored."""
    if isinstance(value, Mapping):
        return {key: await upload(host, app, user, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [await upload(host, app, user, item) for item in value]
    return await _upload_file(host, app, user, Path(value)) if isinstance(value, os.PathLike) else value


async def _upload_file(host: Host, app: App, user: str, path: Path) -> File:
    try:
        data = await asyncio.to_thread(expand_home(path).read_bytes)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    if not path.suffix:
        raise InputError(
            f"{path} has no extension, so its type is unknown. Rename it, such as to {path.name}.txt."
        )
    return await host.shared.files.save(app.name, user, path.name, data)
