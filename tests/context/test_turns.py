import pytest

from chatloom.context import Memory, Options, Passage, compile_prompt
from chatloom.context.query.rewrite import rewrite_query
from chatloom.context.sources import Source
from tests.context.selecting import select
from tests.context.shop import BREEZE, CLOUD, FOREST, FUJI, POLICIES, SAKURA, A, B, C, Chat, text_of


def after(*passages, budget=160, **settings):
    chat = Chat(budget, **settings)
    for passage in passages:
        opening = "Tell me about " if passage.title.isascii() else "介绍一下"
        chat.ask(opening + passage.title, [passage])
    return chat


def test_a_retrieval_does_not_wipe_out_the_last():
    chat = Chat(600)
    chat.ask("How big is kettle A?", [Passage(text="Kettle A holds 1.2 l")])
    chat.ask("And kettle B?", [Passage(text="Kettle B holds 1.7 l")])
    text = text_of(chat.peek("Which is larger?"))
    assert (text.count("Kettle A holds 1.2 l"), text.count("Kettle B holds 1.7 l")) == (1, 1)


@pytest.mark.parametrize(
    ("earlier", "query", "retrieved", "facts"),
    [
        ([A], "And the price?", [B, C], ["$39"]),
        ([B, A], "How long is its warranty?", [C, B], ["2 years"]),
        ([A, B, C], "Back to kettle A: how much does it hold?", POLICIES, ["1.2 l"]),
        ([C, A, B], "Which is lighter?", POLICIES, ["850 g", "1100 g"]),
        ([A], "Is it cheaper than Kettle B?", [B, C], ["$39", "$59"]),
        ([A, B, C], "What does the first one cost?", [C], ["$39"]),
        ([A, B, C], "Is the first or the third heavier?", [], ["850 g", "640 g"]),
        ([A, B, C], "How much was the thing in question 2?", [C], ["$59"]),
        ([A, B, C], "Is the first one heavier than Kettle C?", [C], ["850 g", "640 g"]),
        ([BREEZE, FOREST, CLOUD], "问题二里的那个噪音多大？", [CLOUD], ["33分贝"]),
        ([BREEZE], "那价格呢？", [FOREST, CLOUD], ["899元"]),
        ([BREEZE, FOREST, CLOUD], "第二款噪音多大？", [CLOUD], ["33分贝"]),
        ([BREEZE, FOREST], "这两款哪个更轻？", [CLOUD], ["4.2公斤", "7.5公斤"]),
        ([SAKURA, FUJI], "どちらが安いですか？", [], ["12800円", "24800円"]),
        ([SAKURA, FUJI], "一つ目の重さは？", [FUJI], ["2.9kg"]),
    ],
)
def test_a_follow_up_finds_its_subject(earlier, query, retrieved, facts):
    kept = after(*earlier, budget=290).peek(query, retrieved).context
    assert [fact for fact in facts if fact not in kept] == []


@pytest.mark.parametrize("joint", ["？", "，以及", " "])
def test_a_wordy_question_does_not_hide_a_short_one(joint):
    cat = Passage("cat", "橘猫", "橘猫性格温顺。橘猫爱吃鱼干。")
    query = f"森语Pro家用空气净化器顶部触控面板可以切换哪三种模式{joint}橘猫爱吃啥"
    kept = after(cat, BREEZE, FOREST, CLOUD, budget=170).peek(query).context
    assert "鱼干" in kept and "触控面板" in kept


BASIC = Passage(
    "1", "Basic plan", "It is for individuals. It includes 50 GB of storage. It has no audit log."
)
TEAM = Passage(
    "2", "plans.pdf", "Crew suits groups up to 25. It includes 2 TB of storage. Sign-on is by SAML."
)
OFFICE = Passage("3", "Office", "We open on weekdays. Parking space is limited. The price of parking is $2.")


def plans(late=False):
    chat = Chat(110)
    chat.ask("What is the basic plan?", [BASIC, POLICIES[0]], answer="It is for individuals.")
    chat.memory.add_turn(
        query="and for teams?", answer="Crew, for groups." * (not late), passages=[TEAM, BASIC]
    )
    if late:
        chat.peek("Hello?")
        chat.memory.set_answer("Crew, for groups.")
    return chat


@pytest.mark.parametrize("late", [False, True], ids=["answered at once", "answered after a compile"])
@pytest.mark.parametrize(
    ("query", "facts"),
    [
        ("Does it do SSO?", ["SAML"]),
        ("Which gives me more space?", ["50 GB", "2 TB"]),
        ("what about the other one", ["50 GB"]),
        ("storage on the second one?", ["2 TB"]),
    ],
)
def test_an_elliptical_turn_can_bring_a_new_subject(query, facts, late):
    kept = plans(late).peek(query, [OFFICE, *POLICIES]).context
    assert [fact for fact in facts if fact not in kept] == []


@pytest.mark.parametrize("answer", ["OK.", "The price is $39."])
def test_a_stray_retrieval_does_not_change_the_subject(answer):
    chat = after(A)
    chat.ask("and the price?", [OFFICE], answer=answer)
    assert rewrite_query("Is it heavy?", chat.memory) == "Kettle A Is it heavy?"


@pytest.mark.parametrize("aside", ["and parking?", "can I collect it at your office?"])
def test_a_subject_outlasts_an_aside_on_policy(aside):
    chat = after(A, budget=200)
    chat.ask(aside, [OFFICE], answer="Space is limited, and we open on weekdays.")
    assert "850 g" in chat.peek("How heavy is it?", POLICIES).context


def test_a_subject_lasts_through_several_follow_ups():
    chat = after(B, A)
    chat.ask("And the price?", [C, B])
    chat.ask("Does it have a lamp?", [C])
    assert "2 years" in chat.peek("What about the warranty?", [C, B], budget=120).context


@pytest.mark.parametrize(
    "answer",
    [
        "We have:\n1. **Kettle C**: small\n2. **Kettle B**: large\n3. Kettle A",
        "| Model | Size |\n|---|---|\n| Kettle C | small |\n| Kettle B | large |",
        "Try Kettle C, Kettle B or Kettle A.",
    ],
)
def test_order_follows_the_list_in_the_answer(answer):
    chat, query = Chat(110), "How much is the second one?"
    chat.ask("What kettles do you sell?", [A, C, B], answer=answer)
    assert "$59" in chat.peek(query).context
    assert rewrite_query(query, chat.memory) == f"Kettle B {query}"


def test_a_list_of_features_is_not_taken_for_the_things_asked_about():
    chat = after(A)
    chat.ask("Tell me about Kettle B", [B], answer="It has:\n- a lamp\n- a mesh")
    assert rewrite_query("Is the first one heavy?", chat.memory).startswith("Kettle A")


def test_the_retrievers_best_passage_stays_though_it_shares_no_word():
    kept = Chat(300).peek("Is gift paper lost post insured?", [POLICIES[0], POLICIES[2], A, B, C]).context
    assert POLICIES[0].text in kept


def test_old_evidence_does_not_crowd_out_new_or_pad_the_prompt():
    prompt = after(A, B, C, budget=2000).peek("Who must sign for large boxes sent to the islands?", POLICIES)
    assert [excerpt.passage for excerpt in prompt.sources] == POLICIES


def test_nothing_is_found_for_a_new_subject_with_no_retrieval():
    assert not after(A, B).peek("Who composed the opera Turandot?").evidence_found


def test_evidence_is_found_hundreds_of_turns_later():
    chat = after(A)
    for n in range(200):
        passage = Passage(f"t{n}", f"Toaster T{n}", f"It has {n} slots. The warranty lasts a month.")
        chat.memory.add_turn(query=f"Tell me about toaster T{n}", answer="A fine one.", passages=[passage])
    assert "2 years" in chat.peek("What is the warranty of Kettle A?").context


@pytest.mark.parametrize(("carry", "kept"), [(False, []), (1, [B]), (True, [A, B])])
def test_carrying_can_be_limited(carry, kept):
    prompt = after(A, B, budget=600, options=Options(carry=carry)).peek("Compare Kettle A and Kettle B")
    assert [excerpt.passage for excerpt in prompt.sources] == kept
    assert "Tell me about Kettle A" in text_of(prompt)


def test_a_new_version_replaces_the_old_and_keeps_its_number():
    chat = after(B, A)
    cheaper = Passage(A.id, A.title, A.text.replace("$39", "$35"))
    for prompt in (chat.ask("Kettle A price?", [cheaper]), chat.peek("Kettle A price?")):
        assert "$35" in prompt.context
        assert "$39" not in prompt.context
        assert {excerpt.number for excerpt in prompt.sources if excerpt.passage.id == A.id} == {2}


@pytest.mark.parametrize(("name", "titled"), [("1", True), ("1", False), ("", True), (None, False)])
def test_ids_by_position_are_not_versions(name, titled):
    chat = Chat(600)
    for passage in (A, B):
        chat.ask(f"About {passage.title}", [Passage(name, passage.title * titled, passage.text)])
    kept = chat.peek("Which is cheaper?").context
    assert "$39" in kept
    assert "$59" in kept


def test_forgotten_passages_are_not_carried():
    chat = after(A, B, budget=600)
    chat.memory.forget([A.id])
    for memory in (chat.memory, Memory.from_json(chat.memory.to_json())):
        chat.memory = memory
        assert [(e.passage.title, e.number) for e in chat.peek("Compare them").sources] == [("Kettle B", 2)]


def test_numbers_and_order_are_stable():
    chat = Chat(600, options=Options(citations=True))
    first = chat.ask("Kettle prices", [A, B])
    second = chat.ask("Kettle prices again", [C, B, A])
    assert second.messages[0]["content"].startswith(first.messages[0]["content"])
    titles = [line for line in second.context.split("\n") if line[:1] == "["]
    assert titles == ["[1] Kettle A", "[2] Kettle B", "[3] Kettle C"]


def test_only_wired_sources_are_carried_and_numbers_agree_between_nodes():
    memory = Memory()
    sources = [Source("one", [A]), Source("two", [Passage(B.id, B.title, B.text, {"page": 4})])]
    (before,) = select("kettle", sources[1:], memory, 500, turn_sources=sources).sources["two"].excerpts
    memory.add_turn(query="kettle", answer="Yes.", sources=sources)
    (carried,) = select("kettle price", [Source("two")], memory, 500).sources["two"].excerpts
    assert (before.number, carried.number, carried.carried, carried.turn) == (2, 2, True, 1)
    assert carried.passage.metadata == {"page": 4}


def test_an_uploaded_document_is_carried():
    chat = Chat(200)
    chat.ask("Read this", [Passage(title="lease.txt", text=f"{A.text}\nThe deposit is 900 euros.\n{B.text}")])
    assert "900 euros" in chat.peek("What is the deposit?").context


def test_echoed_tags_move_from_history_to_evidence():
    chat = Chat(200, options=Options(echoed_tags=["CONTEXT"]))
    chat.ask("About kettle A", answer=f"A fine kettle.\n<CONTEXT>{A.text}</CONTEXT>")
    prompt = chat.peek("And the price?")
    assert prompt.messages[2]["content"] == "A fine kettle."
    assert "$39" in prompt.context


@pytest.mark.parametrize(
    ("earlier", "query", "rewritten"),
    [
        ([A], "And the price?", "Kettle A And the price?"),
        ([A, B], "Is it lighter than Kettle A?", "Kettle B Is it lighter than Kettle A?"),
        ([BREEZE, FOREST], "第一个呢？", "清风X1 第一个呢？"),
        ([BREEZE], "它的滤网怎么换", "清风X1 它的滤网怎么换"),
        ([BREEZE, FOREST], "第一款噪音多大？", "清风X1 第一款噪音多大？"),
        ([BREEZE], "噪音大吗？", "清风X1 噪音大吗？"),
        ([B, A], "Is the mesh removable?", "Kettle A Is the mesh removable?"),
        ([A], "How heavy is Kettle B?", "How heavy is Kettle B?"),
        ([A], "Do you offer gift wrapping?", "Do you offer gift wrapping?"),
        ([BREEZE], "怎么申请发票？", "怎么申请发票？"),
        ([], "And the price?", "And the price?"),
    ],
)
def test_rewriting(earlier, query, rewritten):
    assert rewrite_query(query, after(*earlier).memory) == rewritten


@pytest.mark.parametrize(
    ("subject", "answer", "query"),
    [
        (BREEZE, "可以搭配除湿机使用。", "除湿机多少钱"),
        (A, "It goes well with our Nimbus toaster.", "What does that Nimbus cost?"),
    ],
)
def test_a_name_taken_from_the_last_answer_is_not_given_the_old_subject(subject, answer, query):
    chat = Chat()
    chat.ask(subject.title, [subject], answer=answer)
    assert rewrite_query(query, chat.memory) == query


def test_a_new_subject_inherits_the_question():
    chat = Chat(100)
    chat.ask("What is the warranty of Kettle A?", [A])
    assert rewrite_query("And Kettle B?", chat.memory) == "And Kettle B? warranty"
    assert "3 years" in chat.peek("And Kettle B?", [B, C]).context


@pytest.mark.parametrize(
    ("earlier", "query", "new", "facts"),
    [
        (
            "The Aurora kettle is steel. It weighs 900 g.",
            "Is the Borealis toaster heavier than it?",
            "The Borealis toaster has two slots. It weighs 1.4 kg.",
            ("900 g", "1.4 kg"),
        ),
        (
            "极光水壶是不锈钢的。它重 900 克。",
            "北风烤箱比它重吗？",
            "北风烤箱有两层。它重 6 公斤。",
            ("900 克", "6 公斤"),
        ),
    ],
)
def test_a_new_subject_is_compared_with_a_pronoun(earlier, query, new, facts):
    def padded(text, place):
        return text + "".join(f" Note {n} concerns {place} {n * 7} of the warehouse." for n in range(25))

    memory = Memory()
    memory.add_turn(
        query=earlier[:6], answer="Noted.", passages=[Passage("a", "a.md", padded(earlier, "shelf"))]
    )
    passages = [Passage("b", "b.md", padded(new, "bay"))]
    context = compile_prompt(query=query, passages=passages, memory=memory, budget=200).context
    assert all(fact in context for fact in facts)
