"""What a numeric budget leaves for evidence and history, and when that is too little."""

from chatloom.config import NodeSettings
from chatloom.prompts.fitting.fitted import FittedPrompt
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.turn import Turn

_FEW_TOKENS = 500
_ENOUGH_TOKENS = 1200
"""At this allowance, the benchmarks' prompts keep about as many answers as uncut ones."""


def allowance_for(budget: int, fixed: int, settings: NodeSettings) -> int:
    """Evidence and history get a floor, so that long instructions or a pasted question cannot fail a chat."""
    if settings.context.budget_covers == "elastic":
        return budget
    return max(budget - fixed, settings.budget_floor or budget // 4)


def is_floored(budget: int, fixed: int, settings: NodeSettings) -> bool:
    covers_all = settings.context.budget_covers == "prompt"
    return covers_all and fixed + allowance_for(budget, fixed, settings) > budget


def is_starved(fixed: int, allowance: int) -> bool:
    """Whether the fixed parts took most of the budget, which the user who set it may not have expected."""
    return allowance < min(fixed, _FEW_TOKENS)


def remedy(prompt: NodePrompt, fixed: int) -> str:
    if prompt.settings.context.budget_covers == "elastic":
        return f"Use --budget auto, or a budget of {_ENOUGH_TOKENS}."
    return (
        f"Use --budget auto, or a budget of {round(fixed + _ENOUGH_TOKENS, -2)}, or set "
        'budget_covers = "elastic" under [context] so that the fixed parts do not count.'
    )


def warn_if_starved(turn: Turn, prompt: NodePrompt, budget: int, fixed: int, fitted: FittedPrompt) -> None:
    """Warns once for each node, however many rounds it has."""
    subject, allowance = f"The fixed parts of node {prompt.node} take", fitted.allowance or 0
    if fitted.selection is None or any(warning.startswith(subject) for warning in turn.warnings):
        return
    lost = {piece.origin for piece in fitted.selection.dropped if piece.reason == "budget"}
    has_no_passage = "evidence" in lost and not any(k.excerpts for k in fitted.selection.sources.values())
    if is_floored(budget, fixed, prompt.settings):
        effect = f"{fixed} of its {budget} tokens, so evidence and history get the floor of {allowance}"
    elif has_no_passage or (is_starved(fixed, allowance) and lost - {"history"}):
        outcome = "no passage fitted" if has_no_passage else "evidence that may matter was left out"
        effect = f"{fixed} tokens, evidence and history get only {allowance}, and {outcome}"
    else:
        return
    turn.warn(f"{subject} {effect}. {remedy(prompt, fixed)}")
