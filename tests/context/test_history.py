import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatloom.context import Memory, compile_prompt
from chatloom.context.text.clean import strip_reasoning
from chatloom.context.tokens import count_tokens
from tests.context.selecting import select
from tests.context.shop import POLICIES, A, B, C, Chat, order, text_of


def chatter(memory, count):
    for n in range(count):
        memory.add_turn(query=f"Riddle {n}, please", answer=f"Riddle {n} goes round and round the garden.")


def turns(prompt):
    return sorted({span.turn for span in prompt.spans if span.origin == "history"})


def test_recent_turns_stay_and_older_ones_come_by_relevance():
    chat = Chat(200)
    chatter(chat.memory, 5)
    chat.ask("Book the Harbour Inn", answer="Done.")
    chat.ask("How do I reach them?", answer="Ring 020-555-0199.")
    chatter(chat.memory, 100)
    assert {6, 7, 105, 106, 107} <= set(turns(chat.peek("What was the Harbour Inn's phone number?")))


def test_the_last_three_turns_stay_beside_plenty_of_evidence():
    chat = Chat(300)
    chatter(chat.memory, 8)
    assert turns(chat.peek("Kettle B warranty?", [A, B, C, *POLICIES])) == [6, 7, 8]


@pytest.mark.parametrize(
    "answer", ["It goes on and on. " * 3000, "x" * 50_000], ids=["sentences", "unbroken"]
)
def test_a_huge_answer_is_shortened(answer):
    chat = Chat(200)
    chat.ask("Write a lot. " * 20, answer=answer)
    messages = chat.peek("thanks").messages
    assert [message["content"].lstrip("… ")[:5] for message in messages[1:]] == ["Write", answer[:5], "thank"]
    assert "…" in messages[2]["content"]


@pytest.mark.parametrize("budget", range(24, 80, 7))
def test_a_shortened_turn_holds_only_whole_words_and_numbers(budget):
    memory, words = Memory(), [f"order{number}" for number in range(48210, 48260)]
    memory.add_turn(query=" ".join(words), answer=" ".join(words))
    earlier = compile_prompt(query="Thanks", memory=memory, budget=budget).messages[:-1]
    kept = {word for message in earlier for word in message["content"].replace("…", " ").split()}
    assert kept and kept <= set(words)


def test_a_long_old_answer_gives_up_the_part_that_is_asked_about():
    chat = Chat(200)
    chat.ask("What are your policies?", answer=" ".join(passage.text for passage in [*POLICIES, A]))
    chatter(chat.memory, 10)
    assert "Points lapse after eighteen months." in text_of(chat.peek("When did you say points lapse?"))


@pytest.mark.parametrize(
    "answer",
    [
        "<think>long musing</think>Oslo",
        "long musing</think>\n\nOslo",
        "Oslo<think>cut off in mid",
        '<details style="color:gray" open> <summary> Thinking... </summary>long musing</details>\nOslo',
    ],
)
def test_reasoning_is_not_replayed(answer):
    chat = Chat()
    chat.ask("Capital of Norway?", answer=answer)
    assert chat.peek("Sure?").messages[2]["content"] == "Oslo"


def test_other_details_elements_are_not_reasoning():
    answer = " <details><summary>Sizes</summary>S, M</details>"
    assert strip_reasoning(answer) == answer


def test_an_empty_answer_sends_no_empty_message_and_can_be_completed():
    chat = Chat()
    chat.ask("Hello?", answer="")
    assert [message["role"] for message in chat.peek("Anyone?").messages] == ["system", "user"]
    chat.memory.set_answer("Hello!")
    assert chat.peek("Anyone?").messages[2]["content"] == "Hello!"


def test_history_can_be_narrowed():
    memory = Memory()
    for n in range(1, 7):
        memory.add_turn(query=f"q{n}", answer=f"a{n}", nodes=["odd" if n % 2 else "even"])

    def kept(**scope):
        return [exchange.turn for exchange in select("q1", [], memory, 500, **scope).history]

    assert kept() == [1, 2, 3, 4, 5, 6]
    assert kept(window=0) == []
    assert kept(window=2) == [5, 6]
    assert kept(node="odd") == [1, 3, 5]
    assert kept(node="odd", window=2) == [3, 5]


def test_a_summary_is_due_until_it_is_set_and_replaces_nothing():
    chat = Chat(120)
    chat.ask("My cat is called Miso", answer="Noted.")
    chatter(chat.memory, 3)
    assert chat.memory.summary_due() is None
    chatter(chat.memory, 1)
    text, last_turn = chat.memory.summary_due()
    assert ("Miso" in text, last_turn) == (True, 5)
    chat.memory.set_summary("<think>hm</think> ", last_turn)
    assert chat.memory.summary_due() == (text, 5)
    chat.memory.set_summary("They like riddles.", last_turn)
    assert chat.memory.summary_due() is None
    chatter(chat.memory, 5)
    assert chat.memory.summary_due()[0].startswith("Summary so far: They like riddles.\nUser: Riddle 0")
    prompt = chat.peek("What is my cat called?")
    assert prompt.messages[0]["content"].endswith("They like riddles.")
    assert [message["role"] for message in prompt.messages].count("system") == 1
    assert prompt.messages[-1]["content"] == "What is my cat called?"
    assert "Miso" in text_of(prompt)


def test_the_summariser_gets_something_that_fits():
    memory = Memory()
    memory.add_turn(query="long " * 5000, answer="short")
    text, _ = memory.summary_due(every=1, max_tokens=50)
    assert 30 < count_tokens(text) <= 50
    assert text.endswith("Assistant: short")
    silent = Memory()
    silent.add_turn(query=" ", answer="")
    assert silent.summary_due(every=1) is None


@pytest.fixture
def busy_chat():
    chat = Chat(300)
    chat.ask("About kettle A", [A, B], at=5)
    chat.ask("我的订单 \ud83d", data=order(), at=9)
    chatter(chat.memory, 70)
    chat.memory.set_summary("Kettles.", 2)
    return chat


@pytest.mark.parametrize(
    "clone",
    [
        lambda memory: Memory.from_json(memory.to_json().encode().decode()),
        lambda memory: pickle.loads(pickle.dumps(memory)),
        copy.deepcopy,
    ],
    ids=["json", "pickle", "deepcopy"],
)
def test_a_copy_compiles_the_same(busy_chat, clone):
    before = busy_chat.peek("Price of kettle B?")
    busy_chat.memory = clone(busy_chat.memory)
    assert busy_chat.peek("Price of kettle B?") == before
    assert "$59" in before.context


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 1}', '{"version": 2}'])
def test_what_is_not_a_saved_memory_is_refused(text):
    with pytest.raises(ValueError, match="Memory"):
        Memory.from_json(text)


def test_threads_share_a_memory_without_changing_it(busy_chat):
    saved = busy_chat.memory.to_json()
    with ThreadPoolExecutor(8) as pool:
        prompts = list(pool.map(lambda _: busy_chat.peek("Kettle A or C?", [C]), range(16)))
    assert all(prompt == prompts[0] for prompt in prompts)
    assert busy_chat.memory.to_json() == saved


def test_a_place_that_the_user_named_is_found_by_its_shape():
    chat = Chat()
    chat.memory.add_turn(query="Any concerts in Porto?", answer="There are three.")
    for topic in ("Parking", "Tickets", "Refunds", "Queues", "Lockers", "Drinks", "Coats"):
        chat.memory.add_turn(query=f"Show the {topic} page", answer="It is empty.")
    assert 1 in turns(chat.peek("Which town did I pick?", budget=70))
