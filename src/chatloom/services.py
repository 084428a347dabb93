"""The services that nodes use: those of a whole runtime, and each app's view of them.

Each is made on first use, so that an app pays only for what it needs.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from chatloom.config import AppSettings, NodeSettings
from chatloom.dsl.export import Export
from chatloom.errors import NodeError, SetupError
from chatloom.knowledge.settings import name_or_folder
from chatloom.models.base import CACHE_TERMS, Model, ModelInfo
from chatloom.models.client import HttpClient
from chatloom.models.registry import Models
from chatloom.outbound import Outbound
from chatloom.sandbox import Sandbox, Template
from chatloom.settings import Budget, expand
from chatloom.values import File, clean_text, to_json

if TYPE_CHECKING:
    from chatloom.knowledge.library import Library
    from chatloom.knowledge.retriever import Retriever
    from chatloom.store.database.connection import Database
    from chatloom.store.features.files import Files
    from chatloom.tools import PluginHost, Tools

_SHORTEST_SECRET = 4


@dataclass(frozen=True, slots=True)
class Overrides:
    """What the command line or the caller sets for every app. `model` beats even a node's own setting."""

    model: Model | str | None = None
    budget: Budget | None = None
    knowledge: str | Path | None = None
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.budget not in (None, "auto") and (isinstance(self.budget, str) or (self.budget or 0) < 1):
            raise SetupError(
                f'The budget must be a positive number of tokens or "auto", not {self.budget!r}.'
            )


class SharedServices:
    """The services that all apps of a runtime share."""

    def __init__(self, location: str | Path | None, overrides: Overrides) -> None:
        self._location = location
        self.overrides = overrides
        self.http = HttpClient()
        self.sandbox = Sandbox()
        self.providers = Models({}, {}, self.http)
        """For embedders. A knowledge base serves every app, so these cannot be any one app's providers."""

    def use_providers(self, defaults: AppSettings) -> None:
        """Take the embedders' providers from a config's top level, if it names any."""
        if defaults.providers or defaults.models:
            self.providers = Models(defaults.providers, defaults.models, self.http)

    @cached_property
    def database(self) -> "Database":
        from chatloom.store.database.connection import Database

        return Database(self._location)

    @cached_property
    def files(self) -> "Files":
        from chatloom.store.features.files import Files

        return Files(self.database)

    @cached_property
    def library(self) -> "Library":
        from chatloom.knowledge.library import Library

        return Library(self.database, lambda spec: self.providers.embedder(spec))

    @cached_property
    def plugins(self) -> "PluginHost":
        from chatloom.tools import PluginHost

        return PluginHost()

    async def close(self) -> None:
        await _close_if_created(self, "plugins", "library", "sandbox", "http", "database")


class Services:
    """One app's services."""

    def __init__(
        self,
        app_name: str,
        export: Export,
        settings: AppSettings,
        shared: SharedServices,
        trial_settings: Collection[str] = (),
    ) -> None:
        """Settings named in `trial_settings` beat the overrides, or a trial's arms would not differ."""
        self._trial_settings = trial_settings
        self.app_name, self.settings, self.shared = app_name, settings, shared
        self._export = export
        self.models = Models(settings.providers, settings.models, shared.http)
        self.outbound = Outbound(settings.network)
        self.missed_summaries: Counter[str] = Counter()
        """By model: how many summaries in a row it left empty, or was skipped for because of that."""

    @property
    def _overrides(self) -> Overrides:
        given = self.shared.overrides
        cleared: dict[str, Any] = {
            name: None for name in ("budget", "knowledge", "model") if name in self._trial_settings
        }
        return replace(given, **cleared) if cleared else given

    @cached_property
    def retriever(self) -> "Retriever":
        from chatloom.knowledge.retriever import Retriever

        settings = self.settings
        if folder_or_name := self._overrides.knowledge:
            settings = settings.model_copy(update={"knowledge": name_or_folder(folder_or_name)})
        return Retriever(self.shared.library, settings, self.outbound, self.models)

    @cached_property
    def tools(self) -> "Tools":
        from chatloom.tools import Tools

        shared, settings = self.shared, self.settings
        functions = shared.overrides.functions
        return Tools(settings.tools, self.outbound, shared.sandbox, functions, shared.plugins, settings.code)

    @cached_property
    def environment(self) -> dict[str, Any]:
        """The export's environment variables, with the config's values. Raises `SetupError`."""
        given = self.settings.env
        declared = {variable.name: variable.value for variable in self._export.environment}
        return declared | {
            n: expand(v) if isinstance(v, str) else v for n, v in given.items() if n in declared
        }

    @cached_property
    def secrets(self) -> list[str]:
        """The values to mask in traces and errors. Masking a very short one would only garble text."""
        names = {variable.name for variable in self._export.environment if variable.value_type == "secret"}
        names.update(name for name, value in self.settings.env.items() if "${" in str(value))
        values = [str(value) for name, value in self.environment.items() if name in names]
        long = [value for value in values if len(value) >= _SHORTEST_SECRET]
        return list(
            {form for value in long for form in (value, quote(value, safe=""), json.dumps(value)[1:-1])}
        )

    def model(self, node: NodeSettings, provider: str, name: str) -> Model:
        chosen = self._overrides.model or node.model or self.settings.model
        if chosen is None:
            return self.models.get(provider, name)
        return self.models.from_spec(chosen) if isinstance(chosen, str) else chosen

    def with_cache_terms(self, model: ModelInfo, node: NodeSettings, provider: str, name: str) -> ModelInfo:
        """A scripted model takes the real model's cache terms, so that tests see the real layout."""
        if model.provider != "scripted" or model.cache_discount:
            return model
        try:
            spec = node.model or self.settings.model
            real = (self.models.from_spec(spec) if spec else self.models.get(provider, name)).info
        except SetupError:
            return model
        return replace(model, **{term: getattr(real, term) for term in CACHE_TERMS})

    def budget(self, node: NodeSettings) -> Budget | None:
        return node.budget or self._overrides.budget or self.settings.budget

    async def render(self, template: Template, values: Mapping[str, Any]) -> str:
        return clean_text(await self.shared.sandbox.render(template, to_json(values), self.settings.code))

    async def read_file(self, file: File) -> bytes:
        if file.id:
            return await self.shared.files.read(file.id)
        response = await self.outbound.request("GET", file.url)
        if response.status != 200:
            raise NodeError(f"the file {file.name} could not be fetched: status {response.status}.")
        return response.body

    async def close(self) -> None:
        await _close_if_created(self, "tools", "outbound")


async def _close_if_created(owner: object, *names: str) -> None:
    for name in names:
        if name in vars(owner):
            await vars(owner)[name].close()
