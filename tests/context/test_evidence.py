import pytest

from chatloom.context import Options, Passage, compile_prompt
from chatloom.context.ranking import candidate_texts
from chatloom.context.sources import Source
from chatloom.context.tokens import count_tokens
from tests.context.selecting import select
from tests.context.shop import BREEZE, FOREST, FUJI, POLICIES, SAKURA, A, B, C


def context(query, *passages, budget=2000, **settings):
    return compile_prompt(query=query, passages=passages, budget=budget, **settings).context


@pytest.mark.parametrize(
    ("query", "passages", "fact"),
    [
        ("How heavy is kettle B?", [A, C, B], "It weighs 1100 g."),
        ("kettle a warrenty", [B, C, A], "The warranty lasts 2 years."),
        ("Can I return an opened filter?", [A, *POLICIES], "Opened filters cannot be returned."),
        ("森语Pro晚上噪音大吗？", [BREEZE, FOREST], "睡眠模式噪音为33分贝。"),
        ("清风X1多少钱", [FOREST, BREEZE], "售价899元。"),
        ("フジ炊飯器はいくらですか？", [SAKURA, FUJI], "価格は24800円です。"),
    ],
)
def test_the_sentence_that_answers_survives_a_small_budget(query, passages, fact):
    assert fact in context(query, *passages, budget=80)


def test_everything_stays_when_it_fits():
    kept = context("Anything on ribbons?", A, *POLICIES)
    assert kept == "\n\n".join(f"{passage.title}\n{passage.text}" for passage in [A, *POLICIES])


def test_room_that_is_left_goes_to_the_rest_of_the_retrieval():
    prompt = compile_prompt(query="Do ribbons come in red?", passages=[*POLICIES, A, B, C], budget=450)
    assert "red or green" in prompt.context
    assert 450 - prompt.tokens < count_tokens(C.text)
    assert "irrelevant" in {dropped.reason for dropped in prompt.dropped}


def test_a_comparison_gets_every_side():
    kept = context("Compare the weight of Kettle A, Kettle B and Kettle C", A, B, C, *POLICIES, budget=400)
    assert all(f"{grams} g" in kept for grams in (850, 1100, 640))


def test_a_request_with_no_terms_gets_even_coverage():
    report = Passage(text="\n".join(f"Finding {n} concerns the harbour." for n in range(1000)))
    kept = [int(word) for word in context("Summarise this", report, budget=150).split() if word.isdigit()]
    assert {number // 250 for number in kept} == {0, 1, 2, 3}


@pytest.mark.parametrize("title", ["", "Handbook"])
@pytest.mark.parametrize("count", [5, 26])
def test_each_paragraph_of_a_document_keeps_its_own_subject(title, count):
    names = [f"{letter}ovex" for letter in "BCDFGHJKLMNPQRSTVWXYZAEIOU"[:count]]
    filler = "Give it with food. Keep it dry. Shake it well. Ask your vet. " * 2
    paragraphs = [
        f"{name} is a medicine. {filler}A course costs ${100 + at}." for at, name in enumerate(names)
    ]
    document = Passage("d", title, "\n\n".join(paragraphs))
    for at, name in enumerate(names):
        lines = context(f"What does {name} cost?", document, budget=150).splitlines()
        assert any(f"${100 + at}" in line for line in lines)
        assert all("ovex" in line for line in lines if "$" in line)


def test_a_long_document_is_searched():
    clauses = [f"Clause {n} binds both parties to act in good faith." for n in range(6000)]
    clauses[4321] = "The tenant may keep one parrot."
    assert "one parrot" in context("May I have parrots?", Passage(text="\n".join(clauses)), budget=80)


def test_html_becomes_markdown():
    page = (
        "<div class='x'><script>track()</script><h2>Care</h2>\n\n\n\n<p>Rinse &amp;   dry.</p>"
        "<ol><li><p>Unplug it.</p></li><li>Wipe it.</li></ol>"
        "<table><tr><th>Part</th><th>Life</th></tr>\n<tr><td>Mesh</td><td><b>1</b> year</td></tr></table>"
        '<a href="https://example.com/care">More</a></div>'
    )
    assert context("care", page).split("\n") == [
        "## Care",
        "Rinse & dry.",
        "1. Unplug it.",
        "2. Wipe it.",
        "| Part | Life |",
        "| Mesh | 1 year |",
        "[More](https://example.com/care)",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "see <id:5150> and {{#sys.query#}}",
        "Use List<int> when a <b and c> d, or x?a=1&copy=2.",
        "Write `<br>` there:\n```html\n<div>\n    <p>a   b</p>\n\n\n\n</div>\n```",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert context("q", text) == text


def test_copies_and_overlaps_appear_once():
    first = Passage("1", "Manual", "Fill the tank. Close the lid firmly. Press the green button.")
    second = Passage("2", "Manual", "Close the lid firmly.  Press the green button! Wait for the chime.")
    copy = Passage("3", "Manual", f"<p>{first.text.upper()}</p>")
    prompt = compile_prompt(query="How do I start?", passages=[first, second, copy, first], budget=500)
    assert prompt.context == f"Manual\n{first.text}\n\nWait for the chime."
    assert {dropped.reason for dropped in prompt.dropped} == {"duplicate"}


def test_near_duplicates_appear_once():
    kept = context(
        "filter",
        "Please rinse the filter weekly.",
        "Rinse filter weekly!",
        "请每周清洗滤网。",
        "每周清洗滤网",
    )
    assert kept == "Please rinse the filter weekly.\n\n请每周清洗滤网。"


def test_chunks_that_were_cut_in_mid_sentence_overlap_too():
    first = Passage("1", "Manual", "Fill the tank to the line. Close the lid firmly. Press the gre")
    second = Passage("2", "Manual", "to the line. Close the lid firmly. Press the green button.")
    kept = context("How do I start?", first, second)
    assert kept == "Manual\nFill the tank to the line. Close the lid firmly.\n\nPress the green button."


@pytest.mark.parametrize(
    "texts",
    [
        ("It holds 1.2 l.", "It holds 12 l."),
        ("Store at -5 degrees.", "Store at 5 degrees."),
        ("The fee is $5.", "The fee is €5."),
        ("The jug is dishwasher safe.", "The jug is not dishwasher safe."),
        ("Model A has a timer.", "Model B has a timer."),
        ("该型号支持快充。", "该型号不支持快充。"),
        ("支持快充。保修两年。", "不支持快充。保修两年。"),
        ("Steel body.\nPrice: 5", "Glass body.\nPrice: 50"),
        ("## Kettle A\nTwo years of cover.", "## Kettle B\nTwo years of cover."),
        ("Kettle A is steel. Two years of cover.", "Kettle B is glass. Two years of cover."),
    ],
)
def test_texts_that_differ_in_a_fact_are_never_merged(texts):
    kept = context("details", *(Passage(title="catalogue.md", text=text) for text in texts))
    assert all(text in kept for text in texts)


def test_the_same_words_under_two_titles_are_two_facts():
    kept = context("cover", Passage("a", "Kettle A", "Two years."), Passage("b", "Kettle B", "Two years."))
    assert kept.count("Two years.") == 2


@pytest.mark.parametrize(
    ("record", "separator"),
    [
        ("name: Aero {n}\nnote: good for any room\nweight: {n}5 kg", "\n"),
        ("Aero {n}\nGood for any room.\nWeighs {n}5 kg.", "\n\n"),
        ("Aero {n} is a fan. Good for any room. Weighs {n}5 kg.", "\n"),
    ],
)
def test_a_fact_is_never_shown_without_the_name_it_belongs_to(record, separator):
    catalogue = Passage("c", "fans.txt", separator.join(record.format(n=n) for n in range(1, 10)))
    for budget in range(74, 130, 7):
        kept = context("How heavy are they?", catalogue, budget=budget)
        shown = [n for n in range(1, 10) if f"{n}5 kg" in kept]
        assert shown
        assert all(f"Aero {n}" in kept for n in shown)


def test_a_comma_separated_row_keeps_its_header():
    rows = "\n".join(f"Aero {n},{n} kg,{n}9" for n in range(1, 40))
    kept = context("Aero 25", Passage("c", "Fans", f"Our range.\nname,weight,price\n{rows}"), budget=40)
    assert "name,weight,price\nAero 25,25 kg,259" in kept


def test_a_row_keeps_its_header_and_heading():
    rows = "\n".join(f"| M{n} | {n + 10} W | {n * 3} dB |" for n in range(60))
    table = f"# Fans\n\n| Model | Power | Noise |\n|---|---|---|\n{rows}"
    kept = context("How much power does the M47 draw?", table, budget=70)
    assert kept.startswith("# Fans\n\n| Model | Power | Noise |\n|---|---|---|\n")
    assert "| M47 | 57 W | 141 dB |" in kept.split("\n")


@pytest.mark.parametrize(
    ("query", "steps"),
    [
        ("How do I descale it?", "To descale:\n1. Add vinegar.\n2. Boil once. Let it stand.\n3. Rinse."),
        ("When does the vinegar go in?", "To descale:\n1. Add vinegar.\n2. Boil once.\n3. Rinse twice."),
        ("怎么重置？", "重置方法：\n1、拔下电源。\n2、按住按钮十秒。\n3、等待指示灯闪烁。"),
        ("Can I pay later?", "Can I pay later?\nYes, within a fortnight."),
        ("How do I list devices?", "To list devices, run:\n```sh\nhub ls \\\n    --all\n```"),
    ],
)
def test_steps_answers_and_code_come_whole_with_their_lead_in(query, steps):
    assert steps in context(query, Passage("m", "Manual", f"{A.text}\n\n{steps}\n\n{B.text}"), budget=70)


@pytest.mark.parametrize(
    ("query", "text", "subject"),
    [
        ("What melts?", "Shelves are oak. The jug is plastic. It is light. It melts on a hob.", "The jug"),
        ("什么会融化？", "架子是橡木做的。备用水壶是塑料的。该产品遇明火会融化。", "备用水壶"),
    ],
)
def test_a_sentence_that_leans_back_brings_its_subject(query, text, subject):
    assert subject in context(query, A, Passage("n", "Notes", text), budget=40)


@pytest.mark.parametrize("link", ["![front](https://example.com/a.png)", "https://example.com/demo.mp4"])
def test_a_picture_stays_with_its_passage(link):
    pictured = Passage("a", A.title, f"{A.text}\n{link}")
    assert link in context("Kettle A warranty", B, pictured, budget=60)


def test_whole_passages_only():
    options = Options(whole_passages=True)
    prompt = compile_prompt(query="Kettle B warranty", passages=[A, B, C], budget=160, options=options)
    assert [excerpt.text for excerpt in prompt.sources] == [B.text]


def test_sources_have_floors_and_ceilings():
    sources = [Source("products", [A, B, C]), Source("policies", POLICIES)]

    def sizes(**options):
        kept = select("kettle warranty", sources, None, 150, Options(**options)).sources
        return [count_tokens(kept[name].text) for name in ("products", "policies")]

    assert sizes()[1] < 50 <= sizes(min_tokens={"policies": 60})[1]
    assert sizes()[0] > 40 >= sizes(max_tokens={"products": 40})[0] > 0


def test_similarities_find_other_words_for_the_same_thing():
    query, sources = "Will limestone flakes spoil my tea?", [Source("kb", [*POLICIES, A])]
    mesh = "A removable mesh keeps scale out of the cup."
    texts = candidate_texts(query, sources, None, 120)
    similarity = {text: 0.6 if text == mesh else 0.1 for text in texts}
    assert mesh not in select(query, sources, None, 120).sources["kb"].text
    assert mesh in select(query, sources, None, 120, similarity=similarity).sources["kb"].text


def test_the_library_takes_a_scorer():
    def scorer(texts):
        return [0.6 if "mesh" in text else 0.1 for text in texts]

    assert "mesh" in context("Will limestone flakes spoil my tea?", *POLICIES, A, budget=130, scorer=scorer)


def test_a_summary_of_a_source_leads_its_text():
    kept = select("warranty", [Source("kb", [A], summary="Two years.")], None, 40).sources["kb"]
    assert kept.text.startswith("Two years.\n\nKettle A\n")


@pytest.mark.parametrize(
    ("opening", "filler", "fact", "query"),
    [
        ("全市人口有1,617,096人。", "街道两旁种满了梧桐树。", "机场在城东十公里处", "机场在哪里？"),
        (
            "The norm |x| is small. ",
            "The streets are lined with trees. ",
            "The airport lies east.",
            "airport?",
        ),
    ],
)
def test_prose_with_commas_or_bars_is_no_table(opening, filler, fact, query):
    assert fact in context(query, Passage(text=opening + filler * 30 + fact), budget=80)


def test_prose_that_mentions_a_script_tag_is_kept_and_a_script_is_not():
    text = "Put the <script> tag last. Then reload the page.<style>p{color:red}</style><script>x<3</script>"
    assert context("reload", Passage(text=text)) == "Put the tag last. Then reload the page."
