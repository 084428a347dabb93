"""Token estimates that a node's prompts and the proxy's requests share."""

MESSAGE_TOKENS = 3
"""What providers spend on a message's role and delimiters."""
_PLANNED_SHARE = 0.95


def planning_limit(limit: int) -> int:
    """Leaves a margin, since a plan only estimates the fences and the last message's template."""
    return int(limit * _PLANNED_SHARE)
