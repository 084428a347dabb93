"""Keyword moderation of what a user sends and of what an app answers."""

from collections.abc import Mapping
from typing import Any

from chatloom.server.features.settings import Moderation
from chatloom.store.journal.records import Outcome
from chatloom.values import as_text


def refusal(moderation: Moderation, query: str, inputs: Mapping[str, Any]) -> str | None:
    """The answer to give in place of a run, if the query or an input holds a keyword."""
    preset = moderation.config.inputs_config
    if (
        preset.enabled
        and moderation.keywords
        and any(map(moderation.flags, (query, *map(as_text, inputs.values()))))
    ):
        return preset.preset_response
    return None


def censored(moderation: Moderation, outcome: Outcome) -> Outcome:
    """A flagged answer is not stored, so neither the user nor a later prompt sees it."""
    if moderation.screens_answers and moderation.flags(outcome.run.answer):
        outcome.run.answer = moderation.config.outputs_config.preset_response
        outcome.run.outputs = {"answer": outcome.run.answer, "files": []}
    return outcome


class AnswerScreen:
    """Watches an answer as it streams. Blocks the chunk that completes a keyword, and all later ones."""

    def __init__(self, moderation: Moderation) -> None:
        self._moderation = moderation
        self._longest_keyword = max(map(len, moderation.keywords))
        self._recent = ""
        self.has_flagged = False

    def passes(self, text: str) -> bool:
        self._recent = self._recent[-self._longest_keyword :] + text
        self.has_flagged = self.has_flagged or self._moderation.flags(self._recent)
        return not self.has_flagged
