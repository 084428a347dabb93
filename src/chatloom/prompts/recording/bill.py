"""What a call's prompt cost, and what Dify's would have cost on the same provider.

The reply is left out, since it is assumed to be the same either way. Where Dify's cost is uncertain, the
lower figure is used. docs/inspector.md gives the method.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from os.path import commonprefix
from typing import Any

from chatloom.call_record import CallBill, CallRecord, as_record
from chatloom.context.internal import count_tokens
from chatloom.models.base import ModelInfo, Usage
from chatloom.prompts.limits import MESSAGE_TOKENS

_MARK_SETTINGS = ("prompt_caching_system_message", "prompt_caching_message_flow")
"""Node parameters that make Dify's Anthropic plugin set cache marks."""


def bill_of(record: CallRecord, usage: Usage, model: ModelInfo) -> CallBill | None:
    """None if the provider reported no usage."""
    if usage.is_estimated or not usage.prompt_tokens:
        return None
    is_faithful = not record["budget"] or record["mode"] == "faithful"
    faithful = usage if is_faithful else _faithful_usage(record, usage, model)

    def priced(amount: Decimal) -> float | None:
        return float(amount) if model.prompt_price else None

    return {
        "cached_tokens": usage.cached_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "uncached_tokens": usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens,
        "faithful_cached_tokens": faithful.cached_tokens,
        "currency": usage.currency,
        "price": priced(usage.prompt_price),
        "faithful_price": priced(faithful.prompt_price),
        "saved_price": priced(faithful.prompt_price - usage.prompt_price),
    }


def estimated_bill(
    call: Mapping[str, Any], model: ModelInfo, previous: Mapping[str, Any] | None = None
) -> CallBill | None:
    """The bill of a record that was never sent, such as a what-if, at `model`'s price and cache terms.

    `previous` is the node's last request under the same budget. Their common prefix counts as cached,
    unless the cache has expired. Tokens are counted by our tokenizer, not the provider's.
    """
    record = as_record(call)
    tokens = record["tokens"] + record.get("tool_tokens", 0)
    marked = [at + 1 for at, message in enumerate(record["messages"]) if message.get("cache_mark")]
    terms = model if marked else _without_marks(record, model)
    shared = 0
    if previous and _is_warm(record, model):
        shared = min(sum(_shared_prefix_tokens(as_record(previous), record)), tokens)
    cached = shared if terms.cache_discount and shared >= terms.cache_minimum else 0
    written = 0
    if terms.cache_surcharge and tokens >= terms.cache_minimum:
        unmarked = record["messages"][marked[-1] :] if marked else ()
        written = max(tokens - cached - sum(count_tokens(m["text"]) + MESSAGE_TOKENS for m in unmarked), 0)
    return bill_of(record, terms.usage(tokens, 0, cached_tokens=cached, cache_write_tokens=written), model)


def _faithful_usage(record: CallRecord, usage: Usage, model: ModelInfo) -> Usage:
    tool_tokens = record.get("tool_tokens", 0)
    ratio = usage.prompt_tokens / (record["tokens"] + tool_tokens)
    # The provider's count includes images, which must not be multiplied with the text.
    added = record["faithful_tokens"] - record["tokens"]
    tokens = round(usage.prompt_tokens + added * (min(ratio, model.token_ratio) if added > 0 else ratio))

    start = record["faithful_start"]
    prefix_tokens = start["repeated"] if _is_warm(record, model) else 0
    if usage.cached_tokens:  # other conversations keep the instructions cached, for Dify as for us
        prefix_tokens = max(prefix_tokens, start["steady"])
    cached = round((prefix_tokens + tool_tokens) * ratio) if prefix_tokens else 0
    if record["mode"] != "appended":  # the layout is Dify's, so Dify's prompt would have hit as often
        cached = max(cached, usage.cached_tokens)
    missed = usage.prompt_tokens - usage.cached_tokens
    if usage.cached_tokens and missed < count_tokens(record["messages"][-1]["text"][:10_000]) * ratio / 2:
        cached = max(cached, tokens - missed)  # even the question was cached, so someone had asked the same
    terms = _without_marks(record, model)
    cached = min(cached, tokens) if terms.cache_discount and cached >= terms.cache_minimum else 0
    written = tokens - cached if usage.cache_write_tokens and tokens >= terms.cache_minimum else 0
    return terms.usage(tokens, 0, cached_tokens=cached, cache_write_tokens=written)


def _without_marks(record: CallRecord, model: ModelInfo) -> ModelInfo:
    """The model's cache terms for a request in which we set no cache marks."""
    if (discount := model.cache_unmarked_discount) is None:
        return model
    is_marked_by_node = any(record.get("parameters", {}).get(name) for name in _MARK_SETTINGS)
    discount = model.cache_discount if is_marked_by_node else min(discount, model.cache_discount)
    return replace(model, cache_discount=discount, cache_surcharge=0.0)


def _is_warm(record: CallRecord, model: ModelInfo) -> bool:
    idle = start["idle_seconds"] if (start := record.get("faithful_start")) else 0
    return idle is not None and (model.cache_lifetime is None or idle <= model.cache_lifetime)


def _shared_prefix_tokens(previous: CallRecord, record: CallRecord) -> Iterator[int]:
    yield record.get("tool_tokens", 0)
    for old, new in zip(previous["messages"], record["messages"], strict=False):
        if old["role"] != new["role"]:
            return
        same = commonprefix([old["text"], new["text"]])  # noqa: RUF071 (text, not paths)
        yield count_tokens(same) + MESSAGE_TOKENS
        if old["text"] != new["text"]:
            return
