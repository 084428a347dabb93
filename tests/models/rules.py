"""Requests that real providers refuse. The mock refuses them too, so that no test passes by sending one."""

import json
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


RULES = [_cache_control, _cache_points]
