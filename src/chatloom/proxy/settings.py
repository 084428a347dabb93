"""The proxy's settings: the `[proxy]` table, and the config's `budget`, `[context]` and `[models]`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from chatloom.config import AppSettings
from chatloom.errors import SetupError
from chatloom.models.base import ModelInfo
from chatloom.models.catalog import catalog_entry, overridden, profile_of
from chatloom.models.providers import CUSTOM, PROVIDERS
from chatloom.models.settings import ModelSettings
from chatloom.proxy.tags import tag_names
from chatloom.settings import Settings

APP = "proxy"
"""The app under which proxied calls are stored and configured."""

_MAKERS = ("openai", "deepseek", "moonshot", "zhipuai", "tongyi")
"""Behind a gateway, a model is assumed to be from the first of these providers that lists it."""


def _known_provider(name: str) -> str:
    if name and name not in PROVIDERS:
        raise ValueError(f"it must be one of {', '.join(sorted(PROVIDERS))}")
    return name


class ProxySettings(Settings):
    tags: Annotated[tuple[str, ...], AfterValidator(tag_names)] = ("context",)
    provider: Annotated[str, AfterValidator(_known_provider)] = ""
    """The provider whose prices and cache terms apply. By default it is inferred from the upstream's host."""
    watch: bool = False
    store: bool = True


@dataclass(frozen=True, slots=True)
class UpstreamModel:
    info: ModelInfo
    needs_marks: bool


class Catalogue:
    """The prices, window and cache terms of the models that requests name."""

    def __init__(self, upstream: str, provider: str, settings: AppSettings) -> None:
        host = urlsplit(upstream).hostname
        at_host = (name for name, known in PROVIDERS.items() if urlsplit(known.base_url).hostname == host)
        is_local = host in ("localhost", "127.0.0.1", "::1")
        self._provider = provider or ("" if is_local else next(at_host, ""))
        self._models: Mapping[str, ModelSettings] = settings.models
        self.model = lru_cache(maxsize=256)(self._model)

    def _model(self, name: str) -> UpstreamModel:
        provider = self._provider or next(
            (maker for maker in _MAKERS if catalog_entry(maker, name)), "upstream"
        )
        known = PROVIDERS.get(provider, CUSTOM)
        profile = profile_of(provider, known, name, ModelSettings())
        info = profile.info
        needs_marks = profile.cache_marks and bool(self._provider) and known.wire == "openai"
        if profile.cache_marks and not needs_marks:  # this upstream may not take marks
            info = replace(info, cache_discount=profile.unmarked_discount or 0.0, cache_surcharge=0.0)
        return UpstreamModel(with_config(info, self._models), needs_marks)


def with_config(info: ModelInfo, models: Mapping[str, ModelSettings]) -> ModelInfo:
    for key in (info.name, f"{info.provider}:{info.name}"):
        info = overridden(info, models[key]) if key in models else info
    return info


def upstream_url(given: str) -> str:
    """The URL is left out of the errors, since it may hold a password."""
    url, example = given.strip().rstrip("/"), "such as https://api.openai.com/v1"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme.lower() in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SetupError(f"--upstream must be a provider's base URL, {example}.")
    if parts.username or parts.query or parts.fragment:
        raise SetupError(
            "--upstream can hold no user name, password or query. Each caller sends its own key."
        )
    if url.endswith("/chat/completions"):
        raise SetupError(f"--upstream must be the base URL, without /chat/completions, {example}.")
    return url
