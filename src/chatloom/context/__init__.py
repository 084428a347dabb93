"""Fit evidence, history and tool data into a prompt. Synchronous, deterministic, and free of I/O.

The stages are `text`, `memory`, `query`, `rank`, `pack` and `render`, and `ranking` runs them. The runtime
has its own templates, so it skips `compile_prompt` and calls `ranking.rank` directly.
"""

from chatloom.context.auto.cache import PromptCache
from chatloom.context.memory import Memory
from chatloom.context.options import Options
from chatloom.context.prompt import BudgetError, Prompt, compile_prompt
from chatloom.context.sources import Passage

__all__ = ["BudgetError", "Memory", "Options", "Passage", "Prompt", "PromptCache", "compile_prompt"]
