"""Model names that a provider does not accept: retired models, and labels that only Dify knows."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from chatloom.models.catalog import catalog_entry

# Models that the catalogue's sources no longer list or give no date for, by the start of `provider:name`. The
# dates are from Anthropic's list of deprecations and from earlier releases of LiteLLM. A family that was
# retired in steps has its last date.
_RETIRED_FAMILIES = (
    (r"anthropic:claude-(instant|1)", "2024-11-06", "claude-haiku-5-5"),
    (r"anthropic:claude-(2|3-sonnet)", "2025-07-21", "claude-sonnet-5-5"),
    (r"anthropic:claude-3-5-sonnet", "2025-10-28", "claude-sonnet-5-5"),
    (r"anthropic:claude-3-opus", "2026-01-05", "claude-opus-5-5"),
    (r"anthropic:claude-3-7-sonnet", "2026-02-19", "claude-sonnet-5-5"),
    (r"anthropic:claude-3-5-haiku", "2026-02-19", "claude-haiku-5-5"),
    (r"anthropic:claude-3-haiku", "2026-04-20", "claude-haiku-5-5"),
    (r"anthropic:claude-sonnet-4(-0|-2025|$)", "2026-06-15", "claude-sonnet-5-5"),
    (r"anthropic:claude-opus-4(-0|-2025|$)", "2026-06-15", "claude-opus-5-5"),
    (r"anthropic:claude-opus-4-1", "2026-08-05", "claude-opus-5-5"),
    (r"vertex_ai:claude-3-7-sonnet", "2026-05-11", "claude-sonnet-5-5"),
    (r"vertex_ai:claude-(sonnet|opus)-4(@|$)", "2026-05-14", "claude-sonnet-5-5"),
    (r"vertex_ai:claude-opus-4-1", "2026-08-05", "claude-opus-5-5"),
    (r"vertex_ai:claude-3", "", "claude-sonnet-5-5"),
    (r"bedrock:.*claude-3-sonnet", "2026-07-30", "global.anthropic.claude-sonnet-5-5"),
    (r"bedrock:.*claude-3-haiku", "2026-09-10", "global.anthropic.claude-haiku-5-5"),
    (r"bedrock:cohere\.command-r", "2026-08-19", ""),
    (r"(google|vertex_ai):gemini-(1\.|pro(-vision)?$)", "2025-09-29", "gemini-3.8-flash"),
    (r"(google|vertex_ai):gemini-2\.0", "2026-06-01", "gemini-3.8-flash"),
    (r"(google|vertex_ai):gemini-2\.5-(pro|flash|flash-lite)-(preview|exp)-\d", "", "gemini-3.8-flash"),
    (r"(google|vertex_ai):gemini-3-pro-preview", "2026-03-26", "gemini-3.8-flash"),
    (r"(google|vertex_ai):gemini-3(-pro|\.1-flash)-image-preview", "2026-06-25", "gemini-3.1-flash-image"),
    (r"openai:gpt-4-(1106-)?vision", "2024-12-06", "gpt-6-luna"),
    (r"openai:gpt-4\.5", "2025-07-14", "gpt-6.2-sol"),
    (r"openai:o1-(mini|preview)", "2025-10-27", "gpt-6-luna"),
    (r"openai:chatgpt-4o", "2026-02-17", "gpt-6-luna"),
    (r"openai:gpt-4-(0125|0314|turbo-preview)", "2026-03-26", "gpt-6.2-sol"),
    (r"openai:gpt-4-32k", "", "gpt-6.2-sol"),
    (
        r"groq:(gemma|mixtral|llama-?[23]|meta-llama/llama-4|qwen/qwen3-32b|moonshotai/kimi-k2)",
        "",
        "openai/gpt-oss-120b",
    ),
    (r"moonshot:kimi-(latest|thinking)", "2026-01-28", "kimi-k3.1-pro"),
    (r"moonshot:kimi-k2-", "2026-05-25", "kimi-k3.1-pro"),
    (r"xai:grok-(3|4($|-)|2|beta|vision-beta)", "2026-05-15", "grok-4.7"),
)
_WARNING_PERIOD = timedelta(days=90)
_VOLCENGINE_ID = re.compile(r"(ep|bot)-.+|[a-z0-9-]+-(\d{6}|latest|evolving)")


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    """Sentences that name the model and the line to add to the config."""
    is_due: bool = True
    """False for a retirement that is still to come."""


def today() -> str:
    return date.today().isoformat()


def notice_for(provider: str, name: str) -> Notice | None:
    model = f"{provider}:{name}"
    if provider == "volcengine_maas" and not _VOLCENGINE_ID.fullmatch(name):
        remedy = use_line(provider, name, "MODEL_OR_ENDPOINT_ID")
        return Notice(f"{model} is a label of Dify's, not an id that Volcengine knows. {remedy}")
    if provider == "bedrock" and " " in name:
        return Notice(f"{model} is a family and not a model. {use_line(provider, name, 'MODEL_ID')}")
    if not (retirement := _retirement(provider, name)):
        return None
    day, successor = retirement
    remedy = use_line(provider, name, _current_successor(provider, successor))
    if day > today():
        is_soon = date.fromisoformat(day) - date.fromisoformat(today()) <= _WARNING_PERIOD
        return Notice(f"{model} will be retired on {day}. {remedy}", is_due=False) if is_soon else None
    return Notice(f"{model} is listed as retired{f' since {day}' if day else ''}. {remedy}")


def use_line(provider: str, name: str, successor: str = "") -> str:
    return (
        f'To call another in its place, add to chatloom.toml: [models."{name}"] '
        f'use = "{provider}:{successor or "NAME"}"'
    )


def _retirement(provider: str, name: str) -> tuple[str, str] | None:
    """The day and the successor, either of which may be unknown."""
    entry = catalog_entry(provider, name)
    dated = (entry["retired"], entry.get("successor", "")) if "retired" in entry else None
    if dated and entry["name"] == name.lower():
        return dated
    model = f"{provider}:{name.lower()}"
    return next(
        ((day, successor) for pattern, day, successor in _RETIRED_FAMILIES if re.match(pattern, model)), dated
    )


def _current_successor(provider: str, successor: str) -> str:
    """Follow successors until one is not retired. Empty if there is none."""
    visited = set()
    while (
        successor not in visited
        and (retirement := _retirement(provider, successor))
        and retirement[0] <= today()
    ):
        visited.add(successor)
        successor = retirement[1]
    return "" if successor in visited else successor
