"""Conversations full of follow-ups, made by script from the wordings in context_follow_ups.yml.

People's own questions hold few comparisons, corrections and requests about earlier answers, and the ranking
has to be fitted on some. To teach it a new wording, add that to the file and fit again.
"""

import random
from pathlib import Path

import yaml
from context_data import words_of

_CONVERSATIONS_PER_FIELD = 12


class _ScriptedConversation:
    def __init__(self, wordings: dict, field: dict, rng: random.Random) -> None:
        self.wordings, self.field, self.rng = wordings, field, rng
        self.turns: list[dict] = []
        self.is_table, is_file = rng.random() < 0.4, rng.random() < 0.5
        self.pages = [self._page(at, is_file) for at in range(len(field["names"]))]
        self.pages += (
            {"id": title, "title": title, "text": text} for title, text, *_ in wordings["policies"]
        )

    def _page(self, thing: int, is_file: bool) -> dict:
        name = self.field["names"][thing]
        facts = [self._fact(thing, fact) for fact in self.field["facts"]]
        body = "\n".join(["\n\n| | |", "|---|---|", *facts]) if self.is_table else " ".join(["", *facts])
        text = f"# {name}\n\n" * is_file + self.field["about"].format(A=name) + body
        return {"id": name, "title": f"page-{thing}.md" if is_file else name, "text": text}

    def _fact(self, thing: int, fact: list) -> str:
        label, sentence, values, *_ = fact
        return f"| {label} | {values[thing]} |" if self.is_table else sentence.format(values[thing])

    def _word(self, kind: str, **slots: str) -> str:
        return self.rng.choice(self.wordings[kind]).format(**slots)

    def say(self, query: str, answer: str, needs: list[str], pages: list[dict] | None = None) -> None:
        """Retrieval is by shared words, filled up with strays as a search by meaning would be."""
        asked = set(words_of(query))
        shared = [len(asked & set(words_of(page["title"] + " " + page["text"]))) for page in self.pages]
        order = sorted(range(len(shared)), key=lambda at: self.rng.random() * 0.9 - shared[at])
        count = self.rng.choice([1, 2, 3, 3] if any(shared) else [0, 2, 3])
        passages = pages or [self.pages[at] for at in order[:count]]
        self.turns.append(
            {"query": query, "answer": answer, "needs": needs, "passages": passages, "tool": None}
        )

    def ask(self, query: str, things: list[int], fact: list) -> None:
        slots = [{"A": self.field["names"][at], "value": fact[2][at]} for at in things]
        answer = " ".join(self._word("answer", fact=fact[1].format(own["value"]), **own) for own in slots)
        self.say(query, answer, [self._fact(thing, fact) for thing in things])

    def script(self) -> list[dict]:
        rng, wordings, names = self.rng, self.wordings, self.field["names"]
        things = rng.sample(range(3), 3)
        fact = rng.choice(self.field["facts"])
        if rng.random() < 0.25:
            asking, listing = map(rng.choice, wordings["list"])
            self.say(asking, listing.format(*(names[at] for at in things)), [], self.pages[:3])
            self._by_order(things)
            return self.turns
        self._introduce(things[0])
        self.ask(rng.choice(fact[3]), things[:1], fact)
        if rng.random() < 0.6:
            *_, queries, need = rng.choice(wordings["policies"])
            self.say(rng.choice(queries), f"{need}.", [need])
        move = rng.choice(["same_question", "same_question", "against_it", "named", "introduce"])
        if move == "introduce":
            self._introduce(things[1])
        else:
            query = self._word(move, A=names[things[1]], label=fact[0], ask=rng.choice(fact[3]))
            self.ask(query, things[:2] if move == "against_it" else things[1:2], fact)
        for _ in range(2):
            fact = rng.choice(self.field["facts"])
            both = rng.choice([*fact[4], *fact[4], self._word("both", label=fact[0])])
            self.ask(both, things[:2], fact)
            if rng.random() < 0.6:
                break
        self._end(things, rng.choice(self.field["facts"]))
        return self.turns

    def _introduce(self, thing: int) -> None:
        name = self.field["names"][thing]
        about = self.field["about"].format(A=name)
        self.say(self._word("introduce", A=name), self._word("describe", A=name, about=about), [about])

    def _by_order(self, things: list[int]) -> None:
        fact, at = self.rng.choice(self.field["facts"]), self.rng.randrange(len(things))
        ask, nth = self.rng.choice(fact[3]), self.wordings["ordinals"][at]
        self.ask(self._word("by_order", ask=ask, nth=nth), [things[at]], fact)

    def _end(self, things: list[int], fact: list) -> None:
        rng, names = self.rng, self.field["names"]
        match rng.choice(["order", "other", "third"]):
            case "order":
                self._introduce(things[2])
                self._by_order(things)
            case "other":
                self.ask(self._word("named", A=names[things[0]], ask=rng.choice(fact[3])), things[:1], fact)
                self.ask(self._word("the_other"), things[1:2], fact)
            case "third":
                self._introduce(things[2])
                self.ask(rng.choice(fact[3]), things[2:], fact)
        # An answer is told from the documents' sentences by its turn's number.
        for number, turn in enumerate(self.turns):
            turn["answer"] += f" #{number}0"
        match rng.choice(["rework", "rework", "recap", "unrelated"]):
            case "rework":
                self.say(self._word("rework"), "…", [self.turns[-1]["answer"]])
            case "recap":
                self.say(self._word("recap"), "…", [turn["answer"] for turn in self.turns])
            case "unrelated":
                self.say(self._word("unrelated"), "…", [self.turns[-1]["query"]])  # and no passage


def talks() -> list[list[dict]]:
    rng = random.Random(0)
    languages = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text("utf-8"))
    return [
        _ScriptedConversation(wordings, field, rng).script()
        for wordings in languages.values()
        for field in wordings["fields"]
        for _ in range(_CONVERSATIONS_PER_FIELD)
    ]
