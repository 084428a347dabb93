"""Finds the model that a node or an option names."""

from collections.abc import Mapping
from dataclasses import replace

from chatloom.errors import SetupError
from chatloom.models.base import Model
from chatloom.models.catalog import profile_of
from chatloom.models.client import HttpClient
from chatloom.models.clouds import CLOUDS
from chatloom.models.embeddings import Embedder, RemoteEmbedder, RemoteReranker, Reranker
from chatloom.models.endpoint import Endpoint
from chatloom.models.local.chat import LocalModel
from chatloom.models.local.encoders import LocalEmbedder, LocalReranker
from chatloom.models.providers import CUSTOM, LOCAL, PROVIDERS, bare_name
from chatloom.models.remote import RemoteModel
from chatloom.models.retirement import Notice, notice_for
from chatloom.models.settings import ModelSettings, ProviderSettings
from chatloom.models.speech import Speech


class Models:
    """One app's models. Nothing is checked, downloaded or connected until a model is called."""

    def __init__(
        self,
        providers: Mapping[str, ProviderSettings],
        models: Mapping[str, ModelSettings],
        client: HttpClient,
    ) -> None:
        self._providers = {bare_name(name): settings for name, settings in providers.items()}
        self._settings = models
        self._client = client
        self._endpoints: dict[str, Endpoint] = {}
        self._models: dict[tuple[str, str], Model] = {}

    def get(self, provider: str, name: str) -> Model:
        """The model of a node, or the one that the config maps it to."""
        if (provider, name) not in self._models:
            self._models[provider, name] = self._chat_model(*self._resolve(provider, name))
        return self._models[provider, name]

    def from_spec(self, spec: str) -> Model:
        """`local`, `local:REPOSITORY_OR_FILE` or `PROVIDER:NAME`."""
        return self.get(*_parse(spec))

    def embedder(self, spec: str) -> Embedder:
        provider, name = _parse(spec)
        if provider == LOCAL:
            return LocalEmbedder(name, self._client)
        return RemoteEmbedder(self._endpoint(provider), name)

    def reranker(self, spec: str) -> Reranker:
        provider, name = _parse(spec)
        if provider == LOCAL:
            return LocalReranker(name, self._client)
        return RemoteReranker(self._compatible(provider, "reranking"), name)

    def speech(self, spec: str) -> Speech:
        provider, name, _ = self._resolve(*_parse(spec))
        return Speech(self._compatible(provider, "speech"), name)

    def notice(self, model: Model) -> Notice | None:
        """A warning if the provider does not accept this model's name, or soon will not."""
        if not isinstance(model, RemoteModel):
            return None
        notice = notice_for(model.info.provider, model.info.name)
        if notice and self._endpoint(model.info.provider).is_elsewhere:
            return replace(notice, is_due=False)  # a gateway may still serve it
        return notice

    def secrets(self) -> set[str]:
        """For masking in traces: the keys of the config's providers, and of the providers used so far."""
        names = self._providers.keys() | self._endpoints.keys()
        return {secret for name in names for secret in self._endpoint(name).secrets()}

    def _chat_model(self, provider: str, name: str, settings: ModelSettings) -> Model:
        if provider == LOCAL:
            return LocalModel(name, settings, self._client)
        endpoint = self._endpoint(provider)
        profile = profile_of(provider, endpoint.provider, name, settings)
        if endpoint.settings.files == "url" and endpoint.wire not in ("ollama", "bedrock"):
            profile = replace(profile, info=replace(profile.info, files_by_url=True))
        return RemoteModel(endpoint, profile)

    def _resolve(self, provider: str, name: str) -> tuple[str, str, ModelSettings]:
        """Follow `use` settings. An entry's other settings carry over, unless a later entry overrides
        them."""
        provider, settings = bare_name(provider), ModelSettings()
        visited: list[tuple[str, str]] = []
        while (provider, name) not in visited:
            visited.append((provider, name))
            entries = self._entries(provider, name)
            for entry in entries:
                settings = settings.model_copy(update=entry.model_dump(exclude_unset=True))
            if any(entry.use for entry in entries):
                provider, name = _parse(settings.use)
            else:
                name = PROVIDERS.get(provider, CUSTOM).labels.get(name, name)
        if (provider, name) != visited[-1]:
            circle = " → ".join(":".join(model) for model in [*visited, (provider, name)])
            raise SetupError(f"The `use` settings under [models] go in a circle: {circle}.")
        if not name and provider != LOCAL:
            raise SetupError("No model is named. Choose one in Dify and export again, or run with --model.")
        return provider, name, settings

    def _entries(self, provider: str, name: str) -> list[ModelSettings]:
        """The config's entries for a model, the more specific last."""
        keys = [name or provider]
        for key in self._settings:
            prefix, colon, rest = key.partition(":")
            if colon and rest == name and bare_name(prefix) == provider:
                keys.append(key)
        return [self._settings[key] for key in keys if key in self._settings]

    def _compatible(self, provider: str, purpose: str) -> Endpoint:
        if provider == LOCAL or self._endpoint(provider).wire not in ("openai", "ollama"):
            raise SetupError(
                f"The provider {provider} cannot be used for {purpose}. Name an OpenAI-compatible one."
            )
        return self._endpoint(provider)

    def _endpoint(self, name: str) -> Endpoint:
        if name not in self._endpoints:
            if name not in PROVIDERS and name not in self._providers:
                raise SetupError(
                    f"The provider {name!r} is not built in. Give its base_url and api_key under "
                    f"[providers.{name}] in chatloom.toml, or run with --model local. "
                    f"Built in: {', '.join(sorted(PROVIDERS))}."
                )
            settings = self._providers.get(name) or ProviderSettings()
            kind = CLOUDS.get(name, Endpoint)
            self._endpoints[name] = kind(name, PROVIDERS.get(name, CUSTOM), settings, self._client)
        return self._endpoints[name]


def _parse(spec: str) -> tuple[str, str]:
    provider, _, name = (part.strip() for part in spec.partition(":"))
    if bare_name(provider) != LOCAL and not (provider and name):
        raise SetupError(
            f"{spec!r} names no model. Write `local`, or PROVIDER:NAME such as openai:gpt-6-luna."
        )
    return bare_name(provider), name
