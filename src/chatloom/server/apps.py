"""The apps of a served file or folder. A broken app is reported, and does not stop the rest."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from chatloom.app import App, find_exports, require_runnable
from chatloom.cases.suite import is_suite
from chatloom.config import FILE_NAME, Config, nearest_config
from chatloom.errors import ChatloomError, ExportError, SetupError
from chatloom.runtime.check import problems_of
from chatloom.runtime.host import Host
from chatloom.runtime.typos import typos
from chatloom.server.features.quotas import Limits, limits_of
from chatloom.server.features.settings import Features
from chatloom.settings import expand

log = logging.getLogger(__name__)

_Stamps = Mapping[Path, tuple[int, int]]


@dataclass(frozen=True, slots=True)
class ServedApp:
    app: App
    features: Features
    limits: Limits


class Apps:
    def __init__(self, path: Path, config_file: Path | None, host: Host) -> None:
        self.path = path
        self.ready: dict[str, ServedApp] = {}
        self.broken: dict[str, str] = {}
        """By name, the reason why each app that is not ready cannot run."""
        self._folder = path if path.is_dir() else path.parent
        self._config_file, self._host = config_file, host
        self._stamps: _Stamps = {}
        self._setup_steps: dict[str, list[str]] = {}
        """The set-up that each ready app lacked when it was loaded."""
        self._loading = asyncio.Lock()
        self.defaults = self.config().for_app("")
        """The config's top-level settings, for requests that belong to no app."""

    def __contains__(self, name: str) -> bool:
        return name in self.ready or name in self.broken

    def get(self, name: str) -> ServedApp:
        if name in self.ready:
            return self.ready[name]
        raise ExportError(self.broken.get(name) or f"This server has no app named {name}.")

    def config(self) -> Config:
        """The config that supplies the `[server]` table."""
        return Config.load(self._config_file, beside=self._folder)

    async def load(self) -> bool:
        """Load everything, unless no export or config has changed since the last time."""
        if await asyncio.to_thread(self._file_stamps) == self._stamps:
            return False
        await self.reload(keep_working=False)
        return True

    async def reload(self, *, keep_working: bool = True) -> dict[str, str]:
        """Returns the error of each app that failed to load, by name.

        With `keep_working`, such an app keeps its loaded version, as does an app that now lacks set-up.
        """
        async with self._loading:
            stamps = await asyncio.to_thread(self._file_stamps)
            ready, errors = await asyncio.to_thread(self._load_exports)
            if keep_working and not (ready or errors):
                raise SetupError(f"{self.path} holds no export.")
            for name, served in list(ready.items()):
                try:
                    await self._prepare(served.app, is_replacing=keep_working and name in self.ready)
                except ChatloomError as error:
                    errors[name] = str(error)
                    await self._host.unload(ready.pop(name).app)
            kept = {name: self.ready[name] for name in errors if keep_working and name in self.ready}
            for name, reason in errors.items():
                log.error(
                    "The app %s %s: %s", name, "stays as it was" if name in kept else "cannot run", reason
                )
            replaced = [served for name, served in self.ready.items() if name not in kept]
            self.ready, self._stamps = ready | kept, stamps
            self.broken = {name: reason for name, reason in errors.items() if name not in kept}
            for served in replaced:
                self._host.in_background(self._host.unload(served.app))
            return errors

    async def _prepare(self, app: App, *, is_replacing: bool) -> None:
        await self._index_folders(app)
        steps = await self._missing_setup(app)
        if is_replacing and (new := [step for step in steps if step not in self._setup_steps[app.name]]):
            raise SetupError(" ".join(new))
        self._setup_steps[app.name] = steps
        for step in steps:
            log.warning("The app %s needs set-up: %s", app.name, step)
        for typo in typos(app):
            log.warning("The app %s: %s", app.name, typo)

    def _file_stamps(self) -> _Stamps:
        exports = find_exports(self.path)
        configs = {
            self._config_file or folder / FILE_NAME for folder in (self._folder, *(p.parent for p in exports))
        }
        stamps = {}
        for path in (*exports, *configs):
            try:
                found = path.stat()
                stamps[path] = (found.st_mtime_ns, found.st_size)
            except OSError:
                stamps[path] = (0, 0)
        return stamps

    def _load_exports(self) -> tuple[dict[str, ServedApp], dict[str, str]]:
        by_name: dict[str, list[Path]] = {}
        for path in find_exports(self.path):
            by_name.setdefault(path.stem, []).append(path)
        ready, broken = {}, {}
        for name, paths in by_name.items():
            try:
                ready[name] = self._load_only_export(paths)
            except ChatloomError as error:
                if not all(map(is_suite, paths)):
                    broken[name] = str(error)
        return ready, broken

    def _load_only_export(self, paths: list[Path]) -> ServedApp:
        """Of files with one stem, only one may be an export: another may be a tool's API schema."""
        loaded, errors = [], []
        for path in paths:
            try:
                loaded.append(self._load_export(path))
            except ExportError as error:
                errors.append(error)
        if len(loaded) > 1:
            raise SetupError(f"{' and '.join(str(s.app.path) for s in loaded)} share a name. Rename one.")
        if not loaded:
            raise errors[0]
        return loaded[0]

    def _load_export(self, path: Path) -> ServedApp:
        app = App.load(path, config=self._config_file or nearest_config(path, self._folder))
        require_runnable(app)
        try:
            return ServedApp(app, Features.of(app.export), limits_of(app.settings))
        except ExportError as error:
            raise ExportError(f"{path}: {error}") from error

    async def _index_folders(self, app: App) -> None:
        services = self._host.services(app)
        if self._host.shared.overrides.knowledge or app.settings.knowledge or app.settings.datasets:
            await services.retriever.prepare()

    async def _missing_setup(self, app: App) -> list[str]:
        """Missing set-up, which would otherwise show only when a user's turn fails."""
        services = self._host.services(app)
        steps = [problem.message for problem in problems_of(app, services) if problem.kind == "setup"]
        for node_plan in app.plan.nodes.values():
            try:
                if prompt := node_plan.prompt:
                    services.model(prompt.settings, prompt.model.provider, prompt.model.name)
                if node_plan.spec.type == "knowledge-retrieval":
                    await services.retriever.describe([])
            except ChatloomError as error:
                steps.append(str(error))
        chat, handoff = app.settings.chat, app.settings.handoff
        try:
            expand(f"{handoff.secret} {handoff.webhook}")
            if chat.secret:
                chat.key()
        except SetupError as error:
            steps.append(str(error))
        return list(dict.fromkeys(steps))
