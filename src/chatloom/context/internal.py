"""All that the rest of chatloom uses of the compiler. Not public: programs import `chatloom.context`."""

from chatloom.context import BudgetError, compile_prompt
from chatloom.context.auto.arrangement import Arrangement, arrange
from chatloom.context.auto.cache import PromptCache
from chatloom.context.auto.compact import CompactPlan, plan_compact, unexpired_options
from chatloom.context.auto.fence import (
    FenceWording,
    age_in_words,
    escape_fences,
    fenced,
    reference_note,
    wording_for,
)
from chatloom.context.auto.planner import TurnPlan, is_behind, plan_turn
from chatloom.context.auto.setup import AutoSetup, limit_for
from chatloom.context.auto.validity import ValidEvidence
from chatloom.context.fitting import fit, fit_now, spans_of
from chatloom.context.lazy import lazy
from chatloom.context.memory import Memory, index_of
from chatloom.context.memory.ledger import Entry, content_key
from chatloom.context.memory.past import MemoryIndex
from chatloom.context.options import Options
from chatloom.context.query.rewrite import rewrite_query
from chatloom.context.ranking import Ranking, candidate_texts, rank
from chatloom.context.selection import (
    BREAK,
    Dropped,
    Excerpt,
    Exchange,
    Kept,
    Origin,
    Part,
    Selection,
    spaced,
)
from chatloom.context.sources import Passage, Source, as_passage, default_source
from chatloom.context.text.clean import strip_reasoning
from chatloom.context.text.language import CJK_FUNCTION_WORDS, FUNCTION_WORDS, REFERS_BACK
from chatloom.context.text.records import deny_fields, dump_record, is_id, read_record
from chatloom.context.text.split import sentences, split
from chatloom.context.text.terms import fold, is_unspaced
from chatloom.context.tokens import GAP, count_tokens

__all__ = [
    "BREAK",
    "CJK_FUNCTION_WORDS",
    "FUNCTION_WORDS",
    "GAP",
    "REFERS_BACK",
    "Arrangement",
    "AutoSetup",
    "BudgetError",
    "CompactPlan",
    "Dropped",
    "Entry",
    "Excerpt",
    "Exchange",
    "FenceWording",
    "Kept",
    "Memory",
    "MemoryIndex",
    "Options",
    "Origin",
    "Part",
    "Passage",
    "PromptCache",
    "Ranking",
    "Selection",
    "Source",
    "TurnPlan",
    "ValidEvidence",
    "age_in_words",
    "arrange",
    "as_passage",
    "candidate_texts",
    "compile_prompt",
    "content_key",
    "count_tokens",
    "default_source",
    "deny_fields",
    "dump_record",
    "escape_fences",
    "fenced",
    "fit",
    "fit_now",
    "fold",
    "index_of",
    "is_behind",
    "is_id",
    "is_unspaced",
    "lazy",
    "limit_for",
    "plan_compact",
    "plan_turn",
    "rank",
    "read_record",
    "reference_note",
    "rewrite_query",
    "sentences",
    "spaced",
    "spans_of",
    "split",
    "strip_reasoning",
    "unexpired_options",
    "wording_for",
]
