"""Turn labelled conversations into examples: the candidates' features, and which of them are needed."""

import asyncio
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

import apps
from apps import lines_of
from context_data import Case, squash, turns_of

from chatloom.context import Passage
from chatloom.context.memory import index_of
from chatloom.context.rank.candidates import Candidates
from chatloom.context.rank.cuttable import CuttableText
from chatloom.context.rank.fields import JsonFields
from chatloom.context.ranking import rank
from chatloom.context.sources import default_source

Conversations = list[list[dict]]
_ALLOWANCE = 300


@dataclass(frozen=True)
class Example:
    candidates: list[dict[str, float]]
    needs: list[list[int]]
    """For each need, the candidates that hold it. Any one of them will do."""


def app_conversations(folder: Path) -> Conversations:
    """An app's conversations, each turn with what the runtime retrieved and looked up for it."""
    talks = [talk["turns"] for talk in lines_of(folder / "talks.jsonl")]
    waiting = iter([turn for talk in talks for turn in talk])

    def recording(query, sources, *more, **named):
        turn = next(waiting)
        assert query.startswith(turn["query"])
        turn["passages"] = [asdict(passage) for source in sources for passage in source.passages]
        turn["tool"] = next((source.data for source in sources if source.data), None)
        return rank(query, sources, *more, **named)

    with tempfile.TemporaryDirectory() as scratch, patch("chatloom.prompts.fitting.selector.rank", recording):
        config = {"budget": 1500}
        asyncio.run(apps.play(folder, Path(scratch), config, apps.TERMS["none"]))
    return talks


def cases_of(talks: Conversations) -> Iterator[Case]:
    return (case for talk in talks for case in turns_of("", "", talk))


def examples_of(talks: Conversations, models: Sequence[str]) -> dict[str, list[Example]]:
    """By model. A guard's limit counts as a need."""
    examples = defaultdict(list)
    for case in cases_of(talks):
        turn = case.turn
        needs = [*turn["needs"], *turn.get("fresh", ()), *(limit for _, limit in turn.get("guards", ()))]
        needs = [*dict.fromkeys(map(squash, needs))]
        if not needs:
            continue
        if models == ["subject"] and not index_of(case.memory).subjects:
            continue
        for model, example in _examples(_candidates(case, case.passages), needs):
            examples[model] += [example] * bool(example.candidates)
        # Some turns are also shown with nothing retrieved, so that the best of a poor lot is not trusted.
        if "passage" in models and case.passages and len(turn["query"]) % 4 == 0:
            _, example = next(_examples(_candidates(case, []), needs))
            examples["passage"] += [example] * bool(example.candidates)
    return examples


def _candidates(case: Case, passages: Sequence[Passage]) -> Candidates:
    source = default_source(passages, case.turn.get("tool"))
    return rank(case.turn["query"], [source], case.memory, _ALLOWANCE).candidates


def _holders(needs: Iterable[str], texts: Iterable[str]) -> dict[str, list[int]]:
    squashed = [squash(text) for text in texts]
    found = {need: [at for at, text in enumerate(squashed) if need in text] for need in needs}
    return {need: holders for need, holders in found.items() if holders}


def _examples(found: Candidates, needs: list[str]) -> Iterator[tuple[str, Example]]:
    """A need is looked for in passages, then in results, and only then in history."""
    passages, subjects = found.passages, list(found.reading.features)
    in_passages = _holders(needs, (passage.analysis.text for passage in passages))
    yield "passage", Example([passage.features for passage in passages], list(in_passages.values()))
    of_subjects = [
        sorted({subjects.index(passages[at].subject) for at in holders if passages[at].subject in subjects})
        for holders in in_passages.values()
    ]
    yield "subject", Example(list(found.reading.features.values()), [*filter(None, of_subjects)])
    for at in sorted({at for holders in in_passages.values() for at in holders}):
        if (cuttable := passages[at].cuttable).features and (units := _units(cuttable, needs)):
            yield "unit", Example(cuttable.features, units)

    needs = [need for need in needs if need not in in_passages]
    records = [candidate for candidate in found.results if candidate.fields]
    in_results = _holders(needs, (candidate.result.text for candidate in records))
    yield "result", Example([candidate.features for candidate in records], list(in_results.values()))
    for candidate in records:
        if fields := _fields(candidate.fields, list(in_results)):
            yield "field", Example(candidate.fields.features, fields)

    messages = [message for exchange in found.turns for message in (exchange.question, exchange.answer)]
    in_messages = _holders((need for need in needs if need not in in_results), (m.text for m in messages))
    yield "message", Example([message.features for message in messages], list(in_messages.values()))


def _units(cuttable: CuttableText, needs: Sequence[str]) -> list[list[int]]:
    """Every unit that a need runs through is needed."""
    texts = [squash(cuttable.piece(index).text) for index in cuttable.scored]
    whole, ends = "".join(texts), list(accumulate(map(len, texts)))
    spans = [(start, start + len(need)) for need in needs if (start := whole.find(need)) >= 0]
    return [
        [at]
        for at, (text, end) in enumerate(zip(texts, ends, strict=True))
        if any(start < end and stop > end - len(text) for start, stop in spans)
    ]


def _fields(fields: JsonFields, needs: Sequence[str]) -> list[list[int]]:
    """A need is a field's value, with or without its key. A key alone narrows the other needs."""
    leaves = [(squash(leaf.path[-1] if leaf.path else ""), squash(str(leaf.value))) for leaf in fields.leaves]
    keys = {key for key, _ in leaves} & set(needs)
    found = []
    for need in (need for need in needs if need not in keys):
        holders = [at for at, (key, value) in enumerate(leaves) if need in value or need == key + value]
        found.append([at for at in holders if leaves[at][0] in keys] or holders)
    return [*filter(None, found)]
