"""Advice for `chatloom check`: where a prompt will lose evidence, grow without bound or miss the cache."""

from collections.abc import Iterator

from chatloom.context.internal import count_tokens
from chatloom.models.base import ModelInfo
from chatloom.prompts.fitting.allowance import allowance_for, is_floored, is_starved, remedy
from chatloom.prompts.fitting.instructions import LONGEST_MOVED_VALUE, append_obstacle, changing_values
from chatloom.prompts.limits import MESSAGE_TOKENS
from chatloom.prompts.loading.prompt import MAX_WINDOW, NodePrompt
from chatloom.settings import Budget

_USE_BUDGET = 'Run with --budget auto, or set `budget = "auto"` in chatloom.toml.'


def advise(
    prompt: NodePrompt, budget: Budget | None, model: ModelInfo | None, *, is_chat: bool
) -> Iterator[str]:
    """`model` is None if the node's model is not known."""
    if prompt.stays_faithful:
        if budget:
            why = "the config says so" if prompt.settings.faithful else "its reply only goes into a variable"
            yield f"The budget leaves it as it is, since {why}."
    elif budget == "auto":
        yield from _with_auto(prompt, model, is_chat)
    elif budget:
        yield from _with_budget(prompt, budget, is_chat)
    else:
        yield from _without_budget(prompt, is_chat)


def _without_budget(prompt: NodePrompt, is_chat: bool) -> Iterator[str]:
    elastic = _elastic_names(prompt)
    if is_chat and prompt.carries_evidence and elastic:
        yield f"Each turn's {elastic} replaces the last, so earlier evidence is lost. {_USE_BUDGET}"
    if is_chat and prompt.memory and prompt.memory.earlier_turns == MAX_WINDOW - 1:
        yield f"Its memory has no window, so the prompt grows with every turn. {_USE_BUDGET}"


def _with_auto(prompt: NodePrompt, model: ModelInfo | None, is_chat: bool) -> Iterator[str]:
    if not (_elastic_names(prompt) or prompt.has_tools or (is_chat and prompt.memory)):
        return
    if reason := append_obstacle(prompt):
        yield f"It gets a compact prompt, and not one that the provider's cache can reuse, since {reason}."
    elif model and not model.cache_discount:
        yield (
            f"It gets a compact prompt, since {model.name} has no prompt cache that is known of. If it has "
            f'one, add to chatloom.toml: [models."{model.name}"] cache_discount = 0.9'
        )
    else:
        yield "Each request adds to the last, so that the provider's cache pays for most of it."
        if changing := ", ".join(changing_values(prompt)):
            yield (
                f"Its instructions hold {changing}, which may change on any turn. A value of up to "
                f"{LONGEST_MOVED_VALUE} tokens is sent beside the question; "
                "a longer one means a compact prompt."
            )
        if prompt.memory and prompt.memory.earlier_turns < MAX_WINDOW - 1:
            yield (
                f"After turn {prompt.memory.earlier_turns + 1} its memory window drops a turn each time, "
                "and only the instructions stay cached. Turn the window off in Dify to save more."
            )
    yield from _evidence_advice(prompt, is_chat)


def _with_budget(prompt: NodePrompt, budget: int, is_chat: bool) -> Iterator[str]:
    fixed = sum(count_tokens(text) + MESSAGE_TOKENS for text in prompt.literal_texts)
    results, history = "tools' results" * prompt.has_tools, "history" if is_chat and prompt.memory else ""
    shared_by = ", ".join(filter(None, [_elastic_names(prompt), results, history]))
    if not shared_by:
        yield (
            f"The budget has no effect: all of its prompt is fixed (its own text is {fixed} tokens). "
            "To let a value be cut, name it under `origins` in chatloom.toml."
        )
        return
    allowance = allowance_for(budget, fixed, prompt.settings)
    floor = (
        " That is the floor, so requests will be over the budget."
        if is_floored(budget, fixed, prompt.settings)
        else ""
    )
    yield f"Its own text is {fixed} tokens; the allowance for {shared_by} is up to {allowance}.{floor}"
    if is_starved(fixed, allowance) and (_elastic_names(prompt) or prompt.has_tools):
        yield f"That is too little: answers will lose what they need. {remedy(prompt, fixed)}"
    yield from _evidence_advice(prompt, is_chat)


def _evidence_advice(prompt: NodePrompt, is_chat: bool) -> Iterator[str]:
    if is_chat and not prompt.memory:
        yield "It has no memory, so no evidence is carried into it. Turn on the node's memory in Dify."
    for leaf in prompt.leaves:
        if leaf.kind == "computed" and prompt.is_elastic(leaf):
            yield (
                f"{leaf.selector} is taken for evidence. If it holds instructions, or is true for one turn "
                f'only, add to chatloom.toml: origins = {{ "{leaf.selector}" = "fixed" }}'
            )


def _elastic_names(prompt: NodePrompt) -> str:
    return ", ".join(dict.fromkeys(str(leaf.selector) for leaf in prompt.leaves if prompt.is_elastic(leaf)))
