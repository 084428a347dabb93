"""Gives a node's `completion_params` one set of names, whichever provider the node was written for."""

import json
import math
from contextlib import suppress
from typing import Any

from chatloom.models.base import Request
from chatloom.models.catalog import Profile
from chatloom.models.endpoint import AttemptError

_SYNONYMS = {
    "max_new_tokens": "max_tokens",
    "max_tokens_to_sample": "max_tokens",
    "max_output_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_gen_len": "max_tokens",
    "maxTokenCount": "max_tokens",
    "maxTokens": "max_tokens",
    "num_predict": "max_tokens",
    "topP": "top_p",
    "repeat_penalty": "repetition_penalty",
    "enable_thinking": "thinking",
    "reasoning_type": "thinking",
    "thinking_mode": "thinking",
    "think": "thinking",
    "reasoning_budget": "thinking_budget",
    "effort": "reasoning_effort",
    "think_level": "reasoning_effort",
    "format": "response_format",
}
_INTEGERS = ("max_tokens", "top_k", "seed", "thinking_budget", "num_ctx", "prompt_caching_message_flow")
_FLOATS = ("temperature", "top_p", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty")
_SAMPLING = (*_FLOATS, "top_k")
_SWITCH = {"true": True, "enabled": True, "false": False, "disabled": False, "dynamic": True}
_THINKING_TOKENS = 4096


def parameters_of(request: Request, profile: Profile) -> dict[str, Any]:
    """The normalised parameters, from which each protocol picks those that it can send.

    `thinking` is a boolean. `json_schema` is a bare schema; without a schema, `json` asks for any JSON.
    """
    values = dict(profile.defaults) | {
        _SYNONYMS.get(name, name): value
        for name, value in request.parameters.items()
        if value not in (None, "")
    }
    for name in values.keys() & {*_INTEGERS, *_FLOATS}:
        values[name] = _number(name, values[name])
    for name, (least, most) in profile.provider.ranges.items():
        if name in values:
            values[name] = round(min(max(values[name], least), most), 2)  # Zhipu takes two decimals at most
    if "fixed_sampling" in profile.features:
        values = {name: value for name, value in values.items() if name not in _SAMPLING}
    if request.brief:
        _protect_answer_tokens(values, profile)
    if (limit := values.get("max_tokens")) is not None:
        values["max_tokens"] = min(limit, profile.max_output or limit) if limit > 0 else None
    values["thinking"] = _SWITCH.get(str(values.get("thinking")).lower())

    mode = values.pop("response_format", "")
    mode = str(mode.get("type") if isinstance(mode, dict) else mode).lower()
    written = _schema(values.pop("json_schema", None)) if mode in ("", "json_schema") else None
    values["json_schema"] = request.json_schema or (written if profile.info.json_schema else None)
    values["json"] = mode.startswith("json") or written is not None
    return {name: value for name, value in values.items() if value is not None}


def asks_for_thinking(request: Request) -> bool:
    named = {_SYNONYMS.get(name, name): value for name, value in request.parameters.items()}
    return _SWITCH.get(str(named.get("thinking")).lower(), bool(named.get("reasoning_effort")))


def _protect_answer_tokens(values: dict[str, Any], profile: Profile) -> None:
    """Thinking can use up a small `max_tokens`. Turn it off if the model has a switch, or else add room."""
    features = profile.features
    is_claude = "adaptive_thinking" in features and "always_thinks" not in features
    if is_claude or "thinking_switch" in features:
        values["thinking"] = False
    elif features & {"reasoning", "unlisted"} and "max_tokens" in values:
        values["max_tokens"] += min(_THINKING_TOKENS, (profile.info.window or 8 * _THINKING_TOKENS) // 8)


def _number(name: str, value: Any) -> float:
    """A value that was filled from a variable is text."""
    with suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(number := float(value)):
            return int(value if isinstance(value, int) else number) if name in _INTEGERS else number
    raise AttemptError(f"cannot take {value!r} as its {name}, which must be a number")


def _schema(written: Any) -> Any:
    """Dify keeps a schema as text, either bare or in OpenAI's `{name, schema}` wrapper."""
    with suppress(ValueError):
        written = json.loads(written) if isinstance(written, str) else written
    return written.get("schema", written) if isinstance(written, dict) and written else None
