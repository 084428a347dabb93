"""Features and defaults of whole model families, which the catalogue's data lacks.

Each pattern is matched against the start of `provider:name`, in lower case.
"""

import re
from typing import Any

# Models whose thinking Dify's Tongyi plugin turns off unless a node asks for it, and their later versions.
_TONGYI_HYBRID = (
    r"tongyi:(qwen3\.\d+-(plus|flash|max)(-\d.*)?|qwen-(plus|turbo)-(latest|2025-04-28)|qwen-flash(-\d.*)?"
    r"|qwen3-max-(preview|2026.*)|glm-(4\.[5-7](-air)?|5(\.[12])?)|deepseek-v3\.[12](-exp)?)$"
)

_FEATURES = (
    (r"moonshot:kimi-k(2-thinking|2\.[5-9]|[3-9])", "fixed_sampling reasoned_calls"),
    (r"deepseek:", "reasoned_calls"),
    (r"zhipuai:glm-5\.[3-9]", "always_thinks"),
    (r"tongyi:qwen-mt", "translator"),
    (r"xai:grok-(3-mini|[4-9]|code|build)", "no_stop"),
    (r"(google|vertex_ai):.*(image|nano-banana)|openrouter:google/.*image", "draws"),
    (r"(openai|azure_openai):(o\d-pro|gpt-([5-9]|\d\d\.)(?!.*chat))", "responses"),
    (_TONGYI_HYBRID, "thinking_switch"),
    (
        r"deepseek:(?!.*(reasoner|r1))|zhipuai:glm-(4\.[5-7]|5(\.[12])?$)|moonshot:kimi-k2\.[56]|hunyuan:hy"
        r"|volcengine_maas:doubao-seed(?!.*thinking)|(google|vertex_ai):gemini-2\.5-flash",
        "thinking_switch",
    ),
)

# The defaults that Dify's plugins send for unset parameters, where the provider's own default differs.
_DEFAULTS: tuple[tuple[str, dict[str, Any]], ...] = (
    (_TONGYI_HYBRID, {"thinking": False}),
    (r"tongyi:qwen-mt", {"source_lang": "auto", "target_lang": "English"}),
    (r"anthropic:claude-(opus-5$|sonnet-5-5)", {"reasoning_effort": "high", "thinking_display": "omitted"}),
)


def family_features(provider: str, name: str) -> set[str]:
    model = f"{provider}:{name.lower()}"
    return {word for pattern, words in _FEATURES if re.match(pattern, model) for word in words.split()}


def family_defaults(provider: str, name: str) -> dict[str, Any]:
    model = f"{provider}:{name.lower()}"
    return {
        key: value
        for pattern, values in _DEFAULTS
        if re.match(pattern, model)
        for key, value in values.items()
    }
