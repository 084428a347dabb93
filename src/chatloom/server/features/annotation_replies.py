"""Answers a query from an annotation whose question is similar enough, so that no model is called."""

import asyncio
import logging
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from chatloom.errors import ChatloomError
from chatloom.knowledge.indexing.terms import index_terms
from chatloom.models.embeddings import Embedder
from chatloom.store.database.connection import Database
from chatloom.store.features.annotations import (
    Annotation,
    ReplySetting,
    count_hit,
    list_annotations,
    read_reply_settings,
)

MAX_QUESTION = 2000

log = logging.getLogger(__name__)


class _QuestionIndex:
    """Scores questions by cosine similarity to a query, over sets of words or over embeddings."""

    def __init__(self, annotations: Sequence[Annotation], vectors: dict[str, list[float]]) -> None:
        self.annotations = annotations
        self.vectors = {a.question: vectors[a.question] for a in annotations if a.question in vectors}
        terms = [set(index_terms(annotation.question)) for annotation in annotations]
        self._sizes = list(map(len, terms))
        self._postings: defaultdict[str, list[int]] = defaultdict(list)
        for at, question_terms in enumerate(terms):
            for term in question_terms:
                self._postings[term].append(at)

    def by_words(self, query: str) -> Iterable[tuple[float, int]]:
        terms = set(index_terms(query))
        shared = Counter(at for term in terms for at in self._postings.get(term, ()))
        return [(count / math.sqrt(len(terms) * self._sizes[at]), at) for at, count in shared.items()]

    async def by_meaning(self, query: str, embedder: Embedder) -> Iterable[tuple[float, int]]:
        new = list({a.question for a in self.annotations} - self.vectors.keys())
        *vectors, query_vector = await embedder.embed([*new, query], query=True)
        self.vectors.update(zip(new, vectors, strict=True))
        known = [self.vectors[annotation.question] for annotation in self.annotations]
        return await asyncio.to_thread(
            lambda: [(sum(map(operator.mul, query_vector, v)), at) for at, v in enumerate(known)]
        )


class AnnotationReplies:
    """A cache, so that a turn needs no database read. `refresh` picks up other processes' changes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.settings: dict[str, ReplySetting] = {}
        self._questions: dict[str, _QuestionIndex] = {}
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        async with self._refreshing:
            for app, setting in (await self._database.read(read_reply_settings)).items():
                if setting.enabled and setting != self.settings.get(app):
                    annotations, _ = await self._database.read(partial(list_annotations, app=app))
                    vectors = self._questions[app].vectors if app in self._questions else {}
                    self._questions[app] = await asyncio.to_thread(_QuestionIndex, annotations, vectors)
                elif not setting.enabled:
                    self._questions.pop(app, None)
                self.settings[app] = setting

    def is_on(self, app: str) -> bool:
        return app in self._questions

    async def answer(self, app: str, query: str, embedder: Embedder | None) -> str | None:
        questions, threshold = self._questions[app], self.settings[app].threshold
        if not questions.annotations or not 0 < len(query) <= MAX_QUESTION:
            return None
        try:
            scores = await questions.by_meaning(query, embedder) if embedder else questions.by_words(query)
        except ChatloomError as error:
            log.warning("Annotations were matched by their words alone: %s", error)
            scores = questions.by_words(query)
        score, at = max(scores, key=lambda scored: scored[0], default=(0.0, 0))
        if not score or round(score, 6) < threshold:
            return None
        annotation = questions.annotations[at]
        await self._database.write(lambda connection: count_hit(connection, annotation.id))
        return annotation.answer
