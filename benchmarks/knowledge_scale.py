"""Indexing and keyword search at 10,000 and 100,000 chunks, beside a bare query of the same index.

    python benchmarks/knowledge_scale.py [--database postgresql://...]

The text is generated: half words and half Chinese characters, with the skewed frequencies of real language.
Each size runs in a process of its own, so that its peak memory is its own. A query's time is its best of
four. The bare query is timed on the database's thread, inside its transaction; the search, from the caller.
The awaited ratio times both from the caller.
"""

import argparse
import asyncio
import random
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from pathlib import Path

from sqlalchemy import text

from chatloom.knowledge.indexing.index import find_base, prefix_of
from chatloom.knowledge.indexing.terms import Query
from chatloom.knowledge.library import Library
from chatloom.store.database.connection import Database

CHUNKS_PER_FILE = 100
VOCABULARY = 50_000
QUERIES = 60
TRIES = 4
BARE = {
    "sqlite": text("""
        SELECT content FROM (
            SELECT rowid FROM knowledge_search WHERE knowledge_search MATCH :match ORDER BY rank LIMIT 4
        ) best JOIN knowledge_chunks ON key = best.rowid JOIN knowledge_segments ON id = segment_id
    """),
    "postgresql": text("""
        SELECT content FROM (
            SELECT segment_id FROM knowledge_chunks WHERE lexemes @@ CAST(:match AS tsquery)
            ORDER BY ts_rank(lexemes, CAST(:match AS tsquery)) DESC LIMIT 4
        ) best JOIN knowledge_segments ON id = segment_id
    """),
}


class Language:
    def __init__(self, letters, lengths, space):
        self.random = random.Random(0)
        weights = list(accumulate(1 / (rank + 30) for rank in range(len(letters))))
        self.words = [
            "".join(self.random.choices(letters, cum_weights=weights, k=self.random.choice(lengths)))
            for _ in range(VOCABULARY)
        ]
        self.weights = list(accumulate(1 / (rank + 10) for rank in range(VOCABULARY)))
        self.space = space

    def say(self, count):
        return self.space.join(self.random.choices(self.words, cum_weights=self.weights, k=count))

    def rare(self):
        return self.random.choice(self.words[2000:10_000])


KINDS = {
    "five words": lambda language: language.say(5),
    "one rare word": Language.rare,
    "two rare words": lambda language: f"{language.rare()} {language.rare()}",
}


def bare_query(connection, prefix, query):
    parsed = Query.parse(query)
    terms = [prefix + term for term in parsed.words | parsed.guesses]
    is_sqlite = connection.dialect.name == "sqlite"
    match = " OR ".join(f'"{t}"' for t in terms) if is_sqlite else " | ".join(f"'{t}'" for t in terms)
    started = time.perf_counter()
    connection.execute(BARE[connection.dialect.name], {"match": match}).all()
    return time.perf_counter() - started


async def fastest(call):
    times = []
    for _ in range(TRIES):
        started = time.perf_counter()
        await call()
        times.append(time.perf_counter() - started)
    return min(times)


async def measure(chunks, location, folder):
    languages = [
        Language("etaoinshrdlucmfwypvbgk", (4, 5, 6, 7, 8), " "),
        Language([chr(0x4E00 + 5 * i) for i in range(3500)], (2, 2, 2, 3), ""),
    ]
    for file in range(chunks // CHUNKS_PER_FILE):
        say = languages[file % 2].say
        sections = (f"## {say(3)}\n\n{say(60)}\n" for _ in range(CHUNKS_PER_FILE))
        (folder / f"{file}.md").write_text("\n".join(sections), "utf-8")
    database = Database(location or folder / ".index.db")
    library, name = Library(database), f"scale-{chunks}"
    await library.list()

    started, busy = time.perf_counter(), time.process_time()
    await library.add(name, [folder])
    figures = {"indexing, s": time.perf_counter() - started, "indexing, CPU s": time.process_time() - busy}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures["peak memory, MB"] = peak / (2**20 if sys.platform == "darwin" else 2**10)
    assert (await library.bases.get(name)).segment_count == chunks
    started = time.perf_counter()
    await library.add(name, [folder])
    figures["adding again, s"] = time.perf_counter() - started

    prefix = prefix_of((await database.read(lambda connection: find_base(connection, name))).key)
    for kind, ask in KINDS.items():
        ours, bare, awaited = [], [], []
        for query in (ask(languages[i % 2]) for i in range(QUERIES)):
            ours.append(await fastest(partial(library.search, name, query)))
            timed = partial(bare_query, prefix=prefix, query=query)
            awaited.append(await fastest(partial(database.read, timed)))
            bare.append(min([await database.read(timed) for _ in range(TRIES)]))
        figures[f"{kind}: search, ms"] = statistics.median(ours) * 1000
        figures[f"{kind}: bare query, ms"] = statistics.median(bare) * 1000
        figures[f"{kind}: ratio"] = statistics.median(ours) / statistics.median(bare)
        figures[f"{kind}: ratio, awaited"] = statistics.median(ours) / statistics.median(awaited)
    if location:
        await library.remove(name)
    await database.close()
    return figures


def run(chunks, location):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(chunks, location, Path(folder)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--database")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = list(pool.map(partial(run, location=arguments.database), arguments.sizes))
    print(f"{'chunks':32}", *(f"{size:10,}" for size in arguments.sizes))
    for figure in results[0]:
        print(f"{figure:32}", *(f"{result[figure]:10.2f}" for result in results))
