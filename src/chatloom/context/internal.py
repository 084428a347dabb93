"""All that the rest of chatloom uses of the compiler. Not public: programs import `chatloom.context`."""

from chatloom.context import BudgetError, compile_prompt
from chatloom.context.auto.arrangement import Arrangement, arrange
from chatloom.context.auto.cache import PromptCache
from chatloom.context.auto.compact import Compact, compact_terms, unexpired_options
from chatloom.context.auto.fence import (
    FenceWording,
    age_in_words,
    defused,
    fenced,
    reference_note,
    wording_for,
)
from chatloom.context.auto.planner import TurnPlan, is_behind, plan_turn
from chatloom.context.auto.setup import Setup, limit_for
from chatloom.context.auto.validity import Standing
from chatloom.context.fitting import fit, fit_now, spans_of
from chatloom.context.memory import Memory, recall
from chatloom.context.memory.ledger import Entry, content_key
from chatloom.context.memory.past import Recall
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
from chatloom.context.text.language import CJK_FUNCTION_WORDS, FUNCTION_WORDS, LEANS_BACK
from chatloom.context.text.records import deny_fields, dump_record, is_id, read_record
from chatloom.context.text.split import sentences, split
from chatloom.context.text.terms import fold, is_unspaced
from chatloom.context.tokens import GAP, count_tokens

__all__ = [
    "BREAK",
    "CJK_FUNCTION_WORDS",
    "FUNCTION_WORDS",
    "GAP",
    "LEANS_BACK",
    "Arrangement",
    "BudgetError",
    "Compact",
    "Dropped",
    "Entry",
    "Excerpt",
    "Exchange",
    "FenceWording",
    "Kept",
    "Memory",
    "Options",
    "Origin",
    "Part",
    "Passage",
    "PromptCache",
    "Ranking",
    "Recall",
    "Selection",
    "Setup",
    "Source",
    "Standing",
    "TurnPlan",
    "age_in_words",
    "arrange",
    "as_passage",
    "candidate_texts",
    "compact_terms",
    "compile_prompt",
    "content_key",
    "count_tokens",
    "default_source",
    "defused",
    "deny_fields",
    "dump_record",
    "fenced",
    "fit",
    "fit_now",
    "fold",
    "is_behind",
    "is_id",
    "is_unspaced",
    "limit_for",
    "plan_turn",
    "rank",
    "read_record",
    "recall",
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
