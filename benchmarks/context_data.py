"""The context benchmark's data, its scoring, and the peer that the compiler is measured against.

A suite is a file of conversations, one a line: `{"id", "lang", "turns": [{"query", "passages", "tool",
"answer", "needs", "fresh"}]}`. A turn with `needs` is scored. See docs/compiler-figures.md for their sources.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chatloom.context import Memory, Passage, Prompt, compile_prompt
from chatloom.context.tokens import count_tokens

SYSTEM = (
    "You are a helpful support assistant. Answer the question using only the material below, "
    "in the language of the user, and say so if still unsure."
)


@dataclass(frozen=True)
class Case:
    """A turn, last in `turns`. `memory` holds those before it, until the next case is drawn."""

    conversation: str
    lang: str
    turns: list[dict]
    memory: Memory

    @property
    def turn(self) -> dict:
        return self.turns[-1]

    @property
    def passages(self) -> list[Passage]:
        return [Passage(**passage) for passage in self.turn["passages"]]

    def compile(self, budget: int, **settings) -> Prompt:
        given = {"query": self.turn["query"], "passages": self.passages, "data": self.turn.get("tool")}
        return compile_prompt(system=SYSTEM, memory=self.memory, budget=budget, **given, **settings)

    def remember(self) -> None:
        said = {name: self.turn[name] for name in ("query", "answer")}
        self.memory.add_turn(passages=self.passages, data=self.turn.get("tool"), **said)

    def passes(self, text: str, budget: float, needs: str = "needs") -> bool:
        """Whether a prompt fits, and holds every need outside the query, whitespace aside."""
        rest = "".join(text.split()).replace("".join(self.turn["query"].split()), "\0")
        return count_tokens(text) <= budget and all("".join(n.split()) in rest for n in self.turn[needs])


def every_turn(folder: Path, suite: str) -> Iterator[Case]:
    with (folder / f"{suite}.jsonl").open(encoding="utf-8") as lines:
        conversations = [json.loads(line) for line in lines if line.strip()]
    for conversation in conversations:
        yield from turns_of(conversation["id"], conversation["lang"], conversation["turns"])


def turns_of(conversation: str, lang: str, turns: list[dict]) -> Iterator[Case]:
    memory = Memory()
    for count in range(1, len(turns) + 1):
        case = Case(conversation, lang, turns[:count], memory)
        yield case
        case.remember()


def cases(folder: Path, suite: str, needs: str = "needs") -> Iterator[Case]:
    return (case for case in every_turn(folder, suite) if case.turn.get(needs))


def text_of(prompt: Prompt) -> str:
    return "\n".join(message["content"] for message in prompt.messages)


def squash(text: str) -> str:
    """Letters and digits only, so that cleaning and layout do not matter."""
    return "".join(filter(str.isalnum, text.lower()))


def missing(case: Case, prompt: str) -> list[str]:
    """The needs that a prompt lacks, outside the query."""
    rest = squash(prompt.removesuffix(case.turn["query"]))
    return [need for need in case.turn["needs"] if squash(need) not in rest]


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower()) + re.findall(r"(?=([\u4e00-\u9fff]{2}))", text)


def whole_passages(case: Case, budget: int) -> str:
    """The peer: whole passages, exchanges and results seen so far, best by BM25 first, while they fit."""
    query = case.turn["query"]
    titles = {passage["text"]: passage["title"] for turn in case.turns for passage in turn["passages"]}
    exchanges = [f"{turn['query']}\n{turn['answer']}" for turn in reversed(case.turns[:-1])]
    texts = [*titles, *exchanges, *(turn["tool"] for turn in case.turns if turn.get("tool"))]
    bags = {text: Counter(words_of(f"{titles.get(text, '')} {text}")) for text in texts}
    mean = sum(bag.total() for bag in bags.values()) / len(bags)
    scores = dict.fromkeys(bags, 0.0)
    for term in dict.fromkeys(words_of(query)):
        hits = {text: bag for text, bag in bags.items() if term in bag}
        rarity = math.log(1 + (len(bags) - len(hits) + 0.5) / (len(hits) + 0.5))
        for text, bag in hits.items():
            scores[text] += rarity * bag[term] / (bag[term] + 0.3 + 0.9 * bag.total() / mean)
    kept: list[str] = []
    for text in sorted(scores, key=lambda text: -scores[text]):
        if count_tokens("\n".join([SYSTEM, *kept, text, query])) <= budget:
            kept.append(text)
    return "\n".join([SYSTEM, *kept, query])
