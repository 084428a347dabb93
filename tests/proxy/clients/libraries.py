"""OpenAI's package, LangChain's chat model and the two libraries' passages. The argument is the base URL."""

import sys

import openai
from langchain_core.documents import Document
from langchain_openai import ChatOpenAI
from llama_index.core.schema import NodeWithScore, TextNode

from chatloom.context import compile_prompt

FACT, URL = "The Aurora kettle weighs 1.2 kg.", sys.argv[1]


def talk(ask):
    """The upstream answers with whether it was sent the fact, which only the first turn retrieves."""
    history = []
    for evidence, query in ((FACT, "The Aurora kettle?"), ("", "What does it weigh?")):
        history.append({"role": "user", "content": query})
        answer = ask(
            [{"role": "system", "content": f"Be brief.\n<context>\n{evidence}\n</context>"}, *history]
        )
        assert answer == "Seen.", answer
        history.append({"role": "assistant", "content": answer})


client = openai.OpenAI(api_key="sk-own", base_url=URL, max_retries=0)
create = client.chat.completions.create
talk(lambda messages: create(model="stand-in", messages=messages, user="whole").choices[0].message.content)
talk(
    lambda messages: "".join(
        chunk.choices[0].delta.content or ""
        for chunk in create(model="stand-in", messages=messages, user="streamed", stream=True)
        if chunk.choices
    )
)
assert len(client.embeddings.create(model="e", input=["a"], encoding_format="float").data) == 1
try:
    create(model="busy", messages=[{"role": "user", "content": "Hello"}])
except openai.RateLimitError as error:
    assert error.response.headers["Retry-After"] == "17"
else:
    raise AssertionError("the refusal did not come through")

model = ChatOpenAI(model="stand-in", api_key="sk-own", base_url=URL)
talk(lambda messages: model.invoke(messages, user="langchain").content)
named = {"X-Conversation-Id": "langchain"}
talk(lambda messages: "".join(chunk.content for chunk in model.stream(messages, extra_headers=named)))

node = TextNode(id_="a1", text=FACT, metadata={"title": "Aurora"})
for passage in (
    Document(FACT, id="a1", metadata={"title": "Aurora"}),
    node,
    NodeWithScore(node=node, score=1),
):
    (source,) = compile_prompt(query="What does it weigh?", passages=[passage], budget=100).sources
    assert (source.passage.id, source.passage.title, source.text) == ("a1", "Aurora", FACT)
