"""What one conversation has said and seen. Pickles of 0.1.0 name `Memory` by this module."""

from chatloom.context.memory.conversation import Memory, recall

__all__ = ["Memory", "recall"]
