"""How often the top three results hold the answer, beside bm25s, with each passage as one Markdown file.

    python benchmarks/knowledge_ranking.py QUESTIONS.jsonl...

A line of a set is `{"id", "lang", "turns": [{"query", "passages": [{"id", "title", "text"}], "needs"}]}`. If
a `docs.jsonl` of passages lies beside it, those are searched. Each query is searched as it was typed, without
its conversation. It is answered if the three results hold all its needs, comparing letters and digits.

bm25s has its default settings, English stop words and Snowball stems, and pairs of characters for Chinese.
It ranks whole files, and also chatloom's segments. Longer results hold more, so their size is shown.
"""

import argparse
import asyncio
import json
import re
import zlib
from pathlib import Path
from statistics import mean

import bm25s
import Stemmer

from chatloom.knowledge.indexing.chunking import split
from chatloom.knowledge.library import Library
from chatloom.knowledge.records import RetrievalOptions
from chatloom.knowledge.settings import Chunking
from chatloom.store.database.connection import Database

TOP = 3


def lines_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def load(path, half):
    """The files, and the questions by language."""
    talks, beside = lines_of(path), path.with_name("docs.jsonl")
    turns = [(talk, turn) for talk in talks for turn in talk["turns"]]
    passages = lines_of(beside) if beside.exists() else [p for _, turn in turns for p in turn["passages"]]
    passages = {passage.get("id", at): passage for at, passage in enumerate(passages)}.values()
    files = dict.fromkeys((f"# {p['title']}\n\n" if p["title"] else "") + p["text"] for p in passages)
    questions = {}
    for talk, turn in turns:
        if turn.get("needs") and half in (None, zlib.crc32(talk["id"].encode()) % 2):
            questions.setdefault(talk["lang"], []).append((turn["query"], turn["needs"]))
    return list(files), questions


def tokens(texts):
    def pairs(match):
        return " " + " ".join(map(str.__add__, match[0], match[0][1:])) + " "

    spaced = [re.sub("[\u3400-\u9fff]+", pairs, text) for text in texts]
    return bm25s.tokenize(spaced, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)


def by_bm25s(texts, queries):
    index = bm25s.BM25()
    index.index(tokens(texts), show_progress=False)
    found, _ = index.retrieve(tokens(queries), k=TOP, show_progress=False)
    return [[texts[at] for at in row] for row in found]


def is_answered(results, needs):
    held = re.sub(r"[\W_]", "", "".join(results))
    return all(re.sub(r"[\W_]", "", need) in held for need in needs)


def figures(found, questions):
    share = mean(is_answered(results, needs) for results, (_, needs) in zip(found, questions, strict=True))
    return f"{share:6.1%} in {mean(sum(map(len, results)) for results in found):5,.0f}"


async def main(arguments):
    print("The share answered, and the mean characters of the results")
    print(f"{'':22}{'questions':>10}{'chatloom':>18}{'bm25s, files':>18}{'bm25s, segments':>18}")
    for path in arguments.sets:
        files, groups = load(path, arguments.half)
        segments = [draft.content for text in files for draft in split(text, Chunking())]
        database = Database(None)
        library = Library(database)
        await library.bases.create("benchmark")
        for text in files:  # under a name that says nothing, since bm25s is given none
            await library.documents.create("benchmark", f"x{zlib.crc32(text.encode())}x.md", text)
        for language, questions in groups.items():
            queries = [query for query, _ in questions]
            hits = [await library.search("benchmark", query, RetrievalOptions(TOP)) for query in queries]
            ours = [[hit.content for hit in found] for found in hits]
            systems = (ours, by_bm25s(files, queries), by_bm25s(segments, queries))
            row = "".join(f"{figures(found, questions):>18}" for found in systems)
            print(f"{path.stem + ', ' + language:22}{len(questions):>10}{row}")
        await library.close()
        await database.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument(
        "--half", type=int, choices=(0, 1), help="half the conversations; 0 was used for tuning"
    )
    asyncio.run(main(parser.parse_args()))
