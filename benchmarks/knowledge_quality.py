"""How often the top results hold the answer, with every passage of a question set in one base.

    python benchmarks/knowledge_quality.py slim.jsonl [--translations FILE] [--embedder SPEC]

A line of the set is `{"id", "lang", "turns": [{"query", "passages": [{"id", "title", "text"}], "needs"}]}`.
The translations are a JSON object from a line's id to its question in the other language.
"""

import argparse
import asyncio
import json
from pathlib import Path

from chatloom.knowledge.library import Library
from chatloom.knowledge.records import RetrievalOptions, Weights
from chatloom.knowledge.retriever import Retriever
from chatloom.knowledge.settings import KnowledgeSettings, RetrievalSettings
from chatloom.models.client import HttpClient
from chatloom.models.registry import Models
from chatloom.outbound import NetworkSettings, Outbound
from chatloom.store.database.connection import Database


def squash(text):
    return "".join(text.split())


async def share_found(retriever, questions, options):
    """The share answered by the first hit, and by the first three."""
    ranks = []
    for query, needs in questions:
        hits = await retriever.retrieve([], query, options)
        assert all(note.startswith("No document has") for note in hits.notes), hits.notes
        holds = [all(squash(need) in squash(hit.content) for need in needs) for hit in hits]
        ranks.append(holds.index(True) + 1 if True in holds else None)
    return f"{ranks.count(1) / len(ranks):4.0%} / {1 - ranks.count(None) / len(ranks):6.1%}"


async def main(arguments):
    lines = [json.loads(line) for line in arguments.questions.read_text("utf-8").splitlines()]
    translated = json.loads(arguments.translations.read_text("utf-8")) if arguments.translations else {}
    passages = {p["id"]: p for line in lines for turn in line["turns"] for p in turn["passages"]}
    groups = {}
    for line in lines:
        [turn] = line["turns"]
        groups.setdefault(line["lang"], []).append((turn["query"], turn["needs"]))
        if line["id"] in translated:
            groups.setdefault(f"{line['lang']}, translated", []).append(
                (translated[line["id"]], turn["needs"])
            )

    client, database = HttpClient(), Database(arguments.database)
    models = Models({}, {}, client)
    library = Library(database, models.embedder)
    if not (await library.bases.create("benchmark", exist_ok=True)).document_count:
        for passage in passages.values():
            await library.documents.create("benchmark", passage["title"], passage["text"])
    methods = {"keyword": RetrievalOptions(3, weights=Weights(0, 1))}
    if arguments.embedder:
        await library.add("benchmark", [], embedder=arguments.embedder)
        methods |= {"vector": RetrievalOptions(3, weights=Weights(1, 0)), "hybrid": RetrievalOptions(3)}
    if arguments.reranker:
        methods["reranked"] = RetrievalOptions(3, rerank=True)
    settings = KnowledgeSettings(
        knowledge="benchmark", retrieval=RetrievalSettings(reranker=arguments.reranker)
    )
    retriever = Retriever(library, settings, Outbound(NetworkSettings()), models)

    print(f"{len(passages)} passages; the answer is in the first hit / in the first three")
    print(f"{'':10}", *(f"{name:>16}" for name in groups))
    for name, options in methods.items():
        print(
            f"{name:10}",
            *[f"{await share_found(retriever, group, options):>16}" for group in groups.values()],
        )
    await library.close()
    await database.close()
    await client.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--translations", type=Path)
    parser.add_argument("--embedder")
    parser.add_argument("--reranker")
    parser.add_argument("--database", help="a file or URL that keeps the base, and its vectors, between runs")
    asyncio.run(main(parser.parse_args()))
