"""What one conversation has said and seen. Pickles of 0.1.0 name `Memory` by this module."""

from chatloom.context.memory.conversation import Memory, index_of

__all__ = ["Memory", "index_of"]
