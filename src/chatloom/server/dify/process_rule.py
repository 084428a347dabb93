"""Dify's `process_rule`, as a document's chunking settings."""

from typing import Literal

from pydantic import Field

from chatloom.knowledge.settings import MAX_SEGMENT, Chunking
from chatloom.server.http.routing import Params


class Segmentation(Params):
    separator: str = Field("\n", max_length=200)
    max_tokens: int = Field(1000, ge=20, le=MAX_SEGMENT)
    """Characters, despite its name."""
    chunk_overlap: int = Field(0, ge=0)


class CleaningRule(Params):
    id: str
    enabled: bool = False


class ChunkingRules(Params):
    pre_processing_rules: list[CleaningRule] = []
    segmentation: Segmentation = Segmentation()
    parent_mode: Literal["paragraph", "full-doc"] = "paragraph"
    subchunk_segmentation: Segmentation = Segmentation(max_tokens=200)


class ProcessRule(Params):
    mode: Literal["automatic", "custom", "hierarchical"] = "automatic"
    rules: ChunkingRules = ChunkingRules()

    def chunking(self, *, with_children: bool) -> Chunking:
        rules, parent, child = self.rules, self.rules.segmentation, self.rules.subchunk_segmentation
        children = {}
        if with_children or self.mode == "hierarchical":
            whole = rules.parent_mode == "full-doc"
            children = {
                "child_size": child.max_tokens,
                "child_separator": child.separator,
                "whole_document": whole,
            }
        if self.mode == "automatic":
            return Chunking.model_validate(children)
        cleanings = {rule.id for rule in rules.pre_processing_rules if rule.enabled}
        return Chunking.model_validate(
            children
            | {
                "size": parent.max_tokens,
                "overlap": min(parent.chunk_overlap, parent.max_tokens // 2),
                "separator": parent.separator,
                "collapse_spaces": "remove_extra_spaces" in cleanings,
                "remove_urls": "remove_urls_emails" in cleanings,
            }
        )
