"""Requests that real providers refuse. The mock refuses them too, so that no test passes by sending one."""

import json
import re
from itertools import pairwise
from urllib.parse import unquote


def broken_rule(received):
    """What the provider would say of this request, or None."""
    try:
        body = json.loads(received.body)
    except ValueError:
        return None
    if not isinstance(body, dict):
        return None
    complaints = (complaint for rule in RULES for complaint in rule(unquote(received.path), body))
    return next(complaints, None)


def _blocks(body):
    contents = [body.get("system"), *(message.get("content") for message in body.get("messages", ()))]
    return [*body.get("tools", ()), *(block for each in contents if isinstance(each, list) for block in each)]


def _cache_control(path, body):
    marked = [block for block in _blocks(body) if "cache_control" in block]
    if len(marked) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    if any(block.get("text") == "" or "thinking" in block.get("type", "") for block in marked):
        yield "cache_control cannot be set on an empty or a thinking block."
    if (
        marked
        and path.endswith("completions")
        and not any(name in body["model"] for name in ("claude", "qwen"))
    ):
        yield "Unknown parameter: cache_control."


def _cache_points(path, body):
    before = [one for one, then in pairwise([{}, *_blocks(body)]) if "cachePoint" in then]
    if len(before) > 4:
        yield "A maximum of 4 cache points may be provided."
    if before and "claude" not in path and not ("nova" in path and all("text" in block for block in before)):
        yield "extraneous key [cachePoint] is not permitted"


def _claude_thinking(path, body):
    kind, model = body.get("thinking", {}).get("type"), body.get("model", "")
    if not path.endswith("/messages"):
        return
    if kind == "disabled" and re.search(r"fable|mythos|(opus|sonnet)-5-5", model):
        yield "thinking.type.disabled is not supported for this model."
    if kind in ("disabled", "between_tools") and body.get("output_config", {}).get("effort") in (
        "xhigh",
        "max",
    ):
        yield "This effort needs thinking."


def _chat_completions(path, body):
    if not path.endswith("/chat/completions"):
        return
    model, messages = body.get("model", ""), body["messages"]
    if re.fullmatch(r"(gpt-[\d.]+|o\d)-pro", model):
        yield "This model is only supported in v1/responses and not in v1/chat/completions."
    if re.match(r"gpt-(5\.[6-9]|6)", model) and "tools" in body and body.get("reasoning_effort") != "none":
        yield "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead."
    if model == "deepseek-flash" and any(
        "tool_calls" in each and "reasoning_content" not in each for each in messages
    ):
        yield "The reasoning_content in the thinking mode must be passed back to the API."
    if model.startswith("qwen-mt") and (len(messages) > 1 or "translation_options" not in body):
        yield "Qwen-MT takes one user message and translation_options."
    if model.startswith("grok-4") and body.keys() & {"stop", "frequency_penalty", "presence_penalty"}:
        yield "Argument not supported on this model."
    if {"effort", "max_tokens"} <= body.get("reasoning", {}).keys():
        yield 'Only one of "reasoning.effort" and "reasoning.max_tokens" can be specified.'


def _responses(path, body):
    if not path.endswith("/responses"):
        return
    for name in body.keys() & {"messages", "max_tokens", "stop", "stream_options", "response_format", "seed"}:
        yield f"Unknown parameter: '{name}'."
    if body["model"].startswith(("gpt-5", "gpt-6")) and "temperature" in body:
        yield "Unsupported parameter: 'temperature'."
    if body.get("max_output_tokens", 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value."
    for item in body["input"]:
        if item.get("type") == "reasoning" and not (body.get("store", True) or "encrypted_content" in item):
            yield "Item not found. Items are not persisted when `store` is set to false."


RULES = [_cache_control, _cache_points, _claude_thinking, _chat_completions, _responses]
