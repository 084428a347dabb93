"""What is known of a model: the shipped catalogue, then the config's overrides."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any, get_args

from chatloom.models.base import ModelInfo
from chatloom.models.families import family_defaults, family_features
from chatloom.models.providers import Provider
from chatloom.models.settings import ModelSettings
from chatloom.values import FileKind

_VERSION_SUFFIX = re.compile(r"[-@](latest|preview|exp|\d{4}-\d\d-\d\d|\d\d-\d\d|\d{3,8})$")
_REGION_PREFIX = re.compile(r"^(us|us-gov|eu|apac|au|jp|ca|global)\.")
_SEES_IMAGES = re.compile(r"vision|omni|qvq|vl\b|\dv\b")
# Every Claude has a prompt cache, so a model newer than the catalogue gets the least favourable known terms.
_CLAUDE_CACHE = {"discount": 0.9, "surcharge": 0.25, "minimum": 4096, "lifetime": 300, "marks": True}
# Margins over o200k_base, by family. Older and English-only vocabularies spend far more on Chinese.
_TOKEN_RATIOS = (
    (r"^(ft:)?(gpt-3\.5|gpt-35|gpt-4($|-))|smollm|llama-?2|mistral|mixtral", 1.6),
    (r"^(ft:)?(chat)?(gpt-|o\d)", 1.0),
    (r"claude", 1.4),
    (r"", 1.15),
)


@dataclass(frozen=True, slots=True)
class Profile:
    """The facts about a model that a protocol needs in order to call it."""

    info: ModelInfo
    provider: Provider
    features: frozenset[str] = frozenset()
    """The features in `info`, and the others that the catalogue and `families` name."""
    max_output: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Parameters for a node that does not set them."""
    cache_marks: bool = False
    """Whether the model's cache must be told where a reusable prefix ends."""
    unmarked_discount: float | None = None
    """The discount on a request with no mark, if such a request uses a second, dearer cache."""


def profile_of(provider_name: str, provider: Provider, name: str, settings: ModelSettings) -> Profile:
    entry = catalog_entry(provider_name, name)
    features = set(entry.get("features", provider.features).split()) - set(provider.lacks.split())
    if not entry and _SEES_IMAGES.search(name.lower()):
        features.add("image")
    if not entry:
        features.add("unlisted")
    features |= family_features(provider_name, name)
    if "forced_tool" in provider.lacks:
        features.add("no_forced_tool")
    prompt_price, completion_price = map(Decimal, entry.get("prices", (0, 0)))
    cache_terms = _cache_terms(provider_name, name, entry)
    info = ModelInfo(
        provider_name,
        name,
        window=entry.get("window") or _window_from_name(name),
        token_ratio=token_ratio(name),
        accepts=frozenset(kind for kind in get_args(FileKind) if kind in features),
        tools="tools" in features,
        tools_assumed="tools_assumed" in features and settings.tools is None,
        json_schema="json_schema" in features,
        prompt_price=prompt_price,
        completion_price=completion_price,
        cache_discount=cache_terms.get("discount", 0.0),
        cache_surcharge=cache_terms.get("surcharge", 0.0),
        cache_minimum=cache_terms.get("minimum", 0),
        cache_lifetime=cache_terms.get("lifetime"),
        cache_unmarked_discount=cache_terms.get("unmarked_discount", 0.0)
        if cache_terms.get("marks")
        else None,
    )
    return Profile(
        overridden(info, settings),
        provider,
        frozenset(features),
        entry.get("output"),
        settings.extra_body,
        family_defaults(provider_name, name),
        cache_marks=cache_terms.get("marks", False),
        unmarked_discount=cache_terms.get("unmarked_discount") if settings.cache_discount is None else None,
    )


def _cache_terms(provider: str, name: str, entry: Mapping[str, Any]) -> Mapping[str, Any]:
    if not entry:
        return (
            _CLAUDE_CACHE if "claude" in name and provider in ("anthropic", "vertex_ai", "openrouter") else {}
        )
    if provider == "tongyi" and entry["name"] != name.lower():
        return {}  # Tongyi's dated and `-latest` names do not share their model's cache.
    return dict(entry.get("cache", {}))


def overridden(info: ModelInfo, settings: ModelSettings) -> ModelInfo:
    values = {member.name: getattr(settings, member.name, None) for member in fields(info)}
    changes: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    if settings.cache_discount is not None:
        info = replace(info, cache_surcharge=0.0, cache_minimum=0, cache_lifetime=None)
    return replace(info, **changes)


def token_ratio(name: str) -> float:
    name = name.lower().rpartition("/")[2]
    return next(ratio for family, ratio in _TOKEN_RATIOS if re.search(family, name))


def _window_from_name(name: str) -> int | None:
    """Doubao, Moonshot and others put the context window in the name: `doubao-pro-32k`."""
    match = re.search(r"-(\d+)k\b", name.lower())
    return int(match[1]) * 1000 if match else None


def catalog_entry(provider: str, name: str) -> Mapping[str, Any]:
    """The model's own row, or else that of its name without region or date."""
    models = _catalog().get(provider, {})
    name = name.lower()
    while True:
        if entry := models.get(name) or models.get(_REGION_PREFIX.sub("", name)):
            return entry
        name, shortened = _VERSION_SUFFIX.subn("", name)
        if not shortened:
            return {}


@cache
def _catalog() -> dict[str, dict[str, Mapping[str, Any]]]:
    catalog: dict[str, dict[str, Mapping[str, Any]]] = {}
    for line in files(__package__).joinpath("catalog.jsonl").read_text("utf-8").splitlines():
        entry = json.loads(line)
        catalog.setdefault(entry["provider"], {})[entry["name"]] = entry
    return catalog
