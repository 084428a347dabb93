import random

import pytest

from chatloom.knowledge.indexing import terms
from chatloom.knowledge.records import RetrievalOptions
from chatloom.knowledge.search.filters import MetadataFilter
from chatloom.knowledge.settings import Chunking

DOCUMENTS = {
    "Kettle A.md": "It holds 1.2 litres.\n\n# Descaling\n\nUse vinegar once a month.",
    "Kettle B.md": "It is a big one, and holds a good 12 litres.",
    "plain": "The KT-200 costs 30 euros, as the price list says.",
    "extra": "KT-200X: 45 euros. KT-200X.",
    "退货政策": "七天内可以申请退款，运费由我们承担。",
    "饮品": "我们也卖绿茶和咖啡。",
    "保証": "ケトルの保証期間は二年間です。",
    "配送": "お届けには三日かかります。",
}
EXPECTED = {
    "How much does kettle A hold?": "Kettle A.md",
    "how much does kettle b hold": "Kettle B.md",
    "1.2": "Kettle A.md",
    "descale": "Kettle A.md",
    "KT-200": "plain",
    "kt200": "plain",
    "KT 200": "plain",
    "ＫＴ－２００的价格": "plain",
    "kt-200x": "extra",
    "怎么退货？": "退货政策",
    "如何申请？": "退货政策",
    "有茶吗": "饮品",
    "ｹﾄﾙの保証はどのくらいですか": "保証",
    "vinegar\" OR NEAR(* \0 \ud800 ' :* & !": "Kettle A.md",
}


async def fill(library, documents, base="shop", **options):
    await library.bases.create(base, exist_ok=True)
    return [await library.documents.create(base, name, text, **options) for name, text in documents.items()]


async def test_the_right_document_comes_first(library):
    await fill(library, DOCUMENTS)
    await fill(library, {"other": "KT-200 vinegar 退货"}, base="another")
    assert {query: (await library.search("shop", query))[0].title for query in EXPECTED} == EXPECTED
    for query in ("zebra", "", "?!", "斑马"):
        assert await library.search("shop", query) == []


async def test_a_good_match_scores_well_even_in_a_base_of_one(memory_library):
    await fill(memory_library, {"only": "The kettle holds 1.7 litres."})
    [full], [part] = [
        await memory_library.search("shop", query) for query in ("kettle litres", "kettle lid hinge")
    ]
    assert 0 < part.score < 0.5 < 0.7 < full.score < 1


async def test_both_databases_rank_alike(postgres_url, open_library):
    randomness = random.Random(1)
    words = [f"w{chr(97 + i % 26)}{chr(97 + i // 26)}k" for i in range(200)]

    def say(count):
        return " ".join(randomness.choices(words, [1 / (rank + 5) for rank in range(200)], k=count))

    text = "\n".join(say(randomness.randint(10, 60)) for _ in range(600))
    libraries = [open_library(None), open_library(postgres_url)]
    for library in libraries:
        await fill(library, {"many": text}, chunking=Chunking(separator="\n"))
    alike = 0
    for query in (say(randomness.randint(1, 5)) for _ in range(40)):
        first, second = [await library.search("shop", query) for library in libraries]
        assert (first[0].content, first[0].score) == (second[0].content, second[0].score)
        alike += [(hit.content, hit.score) for hit in first] == [(hit.content, hit.score) for hit in second]
    assert alike >= 38  # among hundreds of near ties, the databases may offer different runners-up


async def test_a_pair_of_characters_that_is_no_word_falls_back_to_each(library):
    await fill(library, DOCUMENTS)
    assert [hit.title for hit in await library.search("shop", "红茶")] == ["饮品"]


async def test_a_child_finds_its_parent_and_cannot_crowd_out_others(library):
    documents = {
        "long": "Boil the kettle. " * 200,
        "short": "Never put the kettle in a sink. It is electric.",
    }
    await fill(library, documents, chunking=Chunking(whole_document=True, child_size=32))
    long, short = await library.search("shop", "boil kettle", RetrievalOptions(top_k=2))
    assert (long.title, short.content) == ("long", documents["short"])
    assert [child.content for child in short.child_chunks] == ["Never put the kettle in a sink."]
    assert len(long.child_chunks) <= 10


async def test_a_filter_applies_before_the_best_are_chosen(library):
    await fill(
        library, {"new": "\n".join(f"kettle {i}" for i in range(99))}, chunking=Chunking(separator="\n")
    )
    await fill(library, {"old": "A long text that barely mentions a kettle."}, metadata={"year": 2019})
    for condition in (("year", "<", "2020"), ("document_name", "is", "old")):
        fields = dict(zip(("name", "comparison_operator", "value"), condition, strict=True))
        options = RetrievalOptions(filter=MetadataFilter(conditions=[fields]))
        assert [hit.title for hit in await library.search("shop", "kettle", options)] == ["old"]


@pytest.mark.parametrize(
    ("found", "operator", "value", "holds"),
    [
        ("kettle", "contains", "ett", True),
        ("kettle", "not contains", "ett", False),
        ("kettle", "start with", "k", True),
        ("kettle", "end with", "k", False),
        ("b", "in", "a, b", True),
        ("b", "not in", ["a", "b"], False),
        (None, "empty", None, True),
        (None, "is not", "a", False),
        (None, "is", None, True),
        (10, ">", "9", True),
        (10, "<=", 9, False),
        (2.0, "is", "2", True),
        ("many", "≥", 1, False),
        (1_700_000_000, "before", "2024-01-01", True),
    ],
)
def test_conditions(found, operator, value, holds):
    condition = {"name": "field", "comparison_operator": operator, "value": value}
    assert MetadataFilter(conditions=[condition]).accepts({"field": found}) is holds


async def test_a_base_with_older_terms_is_indexed_again(memory_library, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(terms, "VERSION", "0")
        older.setattr(terms, "index_terms", lambda text: ["obsolete"])
        await fill(memory_library, {"a": "Steel kettle"})
    assert len(await memory_library.search("shop", "steel")) == 1


async def test_new_terms_keep_the_vectors_and_the_counts(library, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(terms, "VERSION", "1")
        older.setattr(terms, "index_terms", str.split)
        await fill(library, {"a": "請開發票", "b": "C# course"})
        await library.add("shop", [], embedder="scripted:a")
    before = (await library.lookup(["shop"]))["shop"]
    assert (await library.search("shop", "发票"))[0].title == "a"
    await fill(library, {"a": "請開發票", "b": "C# course"}, base="fresh")
    after, fresh = [(await library.lookup([name]))[name] for name in ("shop", "fresh")]
    assert after.embedded_through == after.last_chunk == before.last_chunk
    assert (after.term_count, after.terms_version) == (fresh.term_count, terms.VERSION)


WORDINGS = {
    "如何开发票？": ["怎麼開發票", "發票"],
    "軟體開發的門票很貴": ["软件", "门票"],
    "इस केतली की कीमत सौ रुपये है": ["कीमत", "क़ीमतें"],
    "कम मत कीजिए": ["कीजिए"],
    "The warranty lasts two years": ["warrenty", "waranty", "warrnaty", "warrentys"],
    "A course in C#": ["C#", "c# course"],
    "A course in C++17": ["C++", "course in c++?"],
    "A course in C": ["C course"],
    "Galaxy S24+": ["s24+"],
    "Galaxy S24": ["galaxy s24"],
    "مدة الضمان ٢٤ شهرا": ["ضَمان", "بالضمان 24"],
    "Гарантия действует два года": ["гарантии", "горантия"],
    "Η εγγύηση ισχύει": ["ΕΓΓΥΗΣΕΙΣ"],
    "תקופת האחריות": ["אחריות", "באחריות"],
    "পণ্যের দামের তালিকা": ["দাম"],
    "ระยะเวลาการรับประกันสินค้า": ["รับประกัน"],
    "ການຮັບປະກັນສິນຄ້າ": ["ຮັບປະກັນ"],
    "배송비는 무료이고 값이 싸요": ["배송비", "값"],
    "Ihre Rechnungen aus Łódź": ["Rechnung", "lodz"],
    "Rück\u00adsendung": ["rucksendung"],
}


async def test_a_passage_is_found_in_the_words_that_customers_type(library):
    await fill(library, {f"d{at}d": text for at, text in enumerate(WORDINGS)})
    wanted = {query: [text] for text, queries in WORDINGS.items() for query in queries}
    assert {
        query: [hit.content for hit in await library.search("shop", query)][:1] for query in wanted
    } == wanted


async def test_only_a_long_word_that_no_document_has_is_respelled(memory_library):
    await fill(
        memory_library, {"a": "Dessert and cake", "b": "Desert tours", "c": "Model KT200, by the bridge"}
    )
    assert [hit.title for hit in await memory_library.search("shop", "desert")] == ["b"]
    for query in ("cage", "fridge", "XT300"):
        assert await memory_library.search("shop", query) == []
    [note] = (await memory_library.search("shop", "brigde")).notes
    assert '"brigde"' in note


async def test_words_side_by_side_outrank_the_same_words_apart(memory_library):
    await fill(
        memory_library,
        {"a": "Filter coffee needs hot clean water", "b": "Clean coffee needs hot water filter"},
    )
    assert (await memory_library.search("shop", "water filter"))[0].title == "b"
