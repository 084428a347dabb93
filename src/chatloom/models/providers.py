"""The providers that chatloom knows. Adding one that speaks a known protocol is adding a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from chatloom.models.settings import WireName


@dataclass(frozen=True, slots=True)
class Provider:
    base_url: str = ""
    keys: tuple[str, ...] = ()
    """The environment variables that may hold its key, the usual one first."""
    urls: tuple[str, ...] = ()
    """The environment variables that may hold another base URL."""
    wire: WireName = "openai"
    key_header: str = ""
    """The header for the key, if it is not the protocol's usual one."""
    needs_key: bool = True
    takes: str = ""
    """On OpenAI's protocol, the parameters that it accepts besides temperature, top_p and max_tokens."""
    renames: Mapping[str, str] = field(default_factory=dict)
    features: str = "tools"
    """What to assume of a model that the catalogue lacks."""
    lacks: str = ""
    """What its API cannot do, whatever the model."""
    needs: str = ""
    """On OpenAI's protocol: `alternating` roles, a `user_first`, or media as `bare_base64`."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Parameter ranges that are narrower than a node written for another provider may use."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Names that only Dify knows, and the models that they stand for."""


LOCAL = "local"

_PENALTIES = "frequency_penalty presence_penalty"
_OPENAI = f"{_PENALTIES} seed reasoning_effort verbosity service_tier"
_QWEN = "top_k enable_thinking thinking_budget"
_COMPLETION_TOKENS = {"max_tokens": "max_completion_tokens"}

CUSTOM = Provider(
    needs_key=False,
    takes=f"{_PENALTIES} seed reasoning_effort chat_template_kwargs",
    features="tools tools_assumed image completion",
)

PROVIDERS: Mapping[str, Provider] = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL",),
        takes=_OPENAI,
        features="tools image",
        lacks="video",
    ),
    "azure_openai": Provider(
        "",
        ("AZURE_OPENAI_API_KEY",),
        ("AZURE_OPENAI_ENDPOINT",),
        key_header="api-key",
        takes=_OPENAI,
        renames=_COMPLETION_TOKENS,
        features="tools image",
        lacks="video",
    ),
    "openai_api_compatible": Provider(
        "",
        ("OPENAI_COMPATIBLE_API_KEY",),
        ("OPENAI_COMPATIBLE_BASE_URL",),
        needs_key=False,
        takes=CUSTOM.takes,
        features=f"{CUSTOM.features} hides_thinking",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL",),
        wire="anthropic",
        features="tools image document",
        lacks="audio video",
    ),
    "google": Provider(
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL",),
        wire="gemini",
        features="tools json_schema image document audio video",
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        ("DEEPSEEK_BASE_URL",),
        takes=f"{_PENALTIES} thinking reasoning_effort",
        lacks="json_schema forced_tool document",
    ),
    "tongyi": Provider(
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        ("DASHSCOPE_API_KEY",),
        ("DASHSCOPE_BASE_URL",),
        takes=f"{_QWEN} presence_penalty repetition_penalty seed enable_search",
        lacks="json_schema forced_tool document",
        labels={"qwen-plus-chat": "qwen-plus", "qwen-turbo-chat": "qwen-turbo"},
    ),
    "siliconflow": Provider(
        "https://api.siliconflow.cn/v1",
        ("SILICONFLOW_API_KEY",),
        ("SILICONFLOW_BASE_URL",),
        takes=f"{_QWEN} frequency_penalty min_p",
        lacks="json_schema forced_tool document",
        needs="alternating",
    ),
    "volcengine_maas": Provider(
        "https://ark.cn-beijing.volces.com/api/v3",
        ("ARK_API_KEY",),
        ("ARK_BASE_URL",),
        takes=f"{_PENALTIES} thinking reasoning_effort",
        lacks="forced_tool document",
    ),
    "moonshot": Provider(
        "https://api.moonshot.cn/v1",
        ("MOONSHOT_API_KEY",),
        ("MOONSHOT_BASE_URL",),
        takes=f"{_PENALTIES} thinking",
        lacks="json_schema forced_tool document",
        needs="alternating",
        ranges={"temperature": (0, 1)},
    ),
    "zhipuai": Provider(
        "https://open.bigmodel.cn/api/paas/v4",
        ("ZHIPUAI_API_KEY", "ZAI_API_KEY"),
        ("ZHIPUAI_BASE_URL",),
        takes="do_sample seed thinking reasoning_effort web_search",
        lacks="json_schema forced_tool document",
        needs="alternating user_first bare_base64",
        ranges={"temperature": (0.01, 0.99), "top_p": (0.01, 0.99)},
    ),
    "groq": Provider(
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        ("GROQ_BASE_URL",),
        takes="seed reasoning_effort",
        renames=_COMPLETION_TOKENS,
        lacks="document",
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        ("OPENROUTER_BASE_URL",),
        takes=f"{_PENALTIES} seed top_k min_p repetition_penalty reasoning verbosity",
        features="tools image",
    ),
    "modelscope": Provider(
        "https://api-inference.modelscope.cn/v1",
        ("MODELSCOPE_API_KEY", "MODELSCOPE_ACCESS_TOKEN"),
        ("MODELSCOPE_BASE_URL",),
        takes=f"{_QWEN} {_PENALTIES}",
        lacks="json_schema forced_tool document",
    ),
    "yi": Provider(
        "https://api.lingyiwanwu.com/v1",
        ("YI_API_KEY",),
        ("YI_BASE_URL",),
        features="",
        lacks="json_schema document",
    ),
    "minimax": Provider(
        "https://api.minimaxi.com/v1",
        ("MINIMAX_API_KEY",),
        ("MINIMAX_BASE_URL",),
        lacks="json_schema forced_tool document",
        ranges={"temperature": (0.01, 1), "top_p": (0.01, 1)},
    ),
    "hunyuan": Provider(
        "https://tokenhub.tencentmaas.com/v1",
        ("HUNYUAN_API_KEY", "TOKENHUB_API_KEY"),
        ("HUNYUAN_BASE_URL",),
        takes="seed thinking reasoning_effort",
        lacks="json_schema forced_tool document",
    ),
    "xai": Provider(
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        ("XAI_BASE_URL",),
        takes="seed reasoning_effort",
        lacks="document",
    ),
    "xinference": Provider(
        "http://127.0.0.1:9997",
        ("XINFERENCE_API_KEY",),
        ("XINFERENCE_ENDPOINT", "XINFERENCE_BASE_URL"),
        needs_key=False,
        takes=CUSTOM.takes,
        features=CUSTOM.features,
    ),
    "ollama": Provider(
        "http://127.0.0.1:11434",
        ("OLLAMA_API_KEY",),
        ("OLLAMA_BASE_URL", "OLLAMA_HOST"),
        wire="ollama",
        needs_key=False,
        features="tools tools_assumed json_schema image",
        lacks="document audio video",
    ),
    # The next two derive their address from a region, and may sign in with the cloud's own library.
    "bedrock": Provider(
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",),
        wire="bedrock",
        lacks="json_schema audio",
        ranges={"temperature": (0, 1)},
    ),
    "vertex_ai": Provider(wire="gemini", features="tools json_schema image document audio video"),
    "cohere": Provider("https://api.cohere.com/v2", ("CO_API_KEY", "COHERE_API_KEY")),
    "jina": Provider("https://api.jina.ai/v1", ("JINA_API_KEY",)),
}

_ALIASES = {
    "azure": "azure_openai",
    "dashscope": "tongyi",
    "gemini": "google",
    "vertex": "vertex_ai",
    "volcengine": "volcengine_maas",
    "x": "xai",
    "zhipu": "zhipuai",
}


def bare_name(provider: str) -> str:
    """`langgenius/gemini/google`, `google` and `Gemini` are all `google`."""
    name = provider.rpartition("/")[2].strip().lower()
    return _ALIASES.get(name, name)
