from chatloom.context.internal import rank


def select(query, sources, memory, allowance, *more, **named):
    """Rank, and pack once, as the runtime does."""
    return rank(query, sources, memory, allowance, *more, **named).pack(allowance)
