"""The task-oriented dialogue strategy: asks a list of questions, over as many turns as it takes."""

from collections.abc import Sequence
from typing import Any

from chatloom.context.internal import Source
from chatloom.dsl.section import Section
from chatloom.engine.scheduler import NodeContext
from chatloom.models.json_reply import find_object
from chatloom.prompts.call import prepare
from chatloom.prompts.loading.prompt import NodePrompt
from chatloom.turn import Turn
from chatloom.values import as_text, dumps

DONE = "InformationCollectionCompleted"
"""Apps branch on this word."""
_TASK = (
    "A user is filling in a form by chat. Its questions, by name: {questions}\nThe open question: {asked}\n"
    "Reply with one JSON object that maps the name of each question that the user's message clearly "
    "answers to that answer, in the user's language. Leave the other names out."
)


class Question(Section):
    name: str
    question: str


async def interview(
    ctx: NodeContext[Turn], prompt: NodePrompt, questions: Sequence[Question]
) -> tuple[str, dict[str, Any] | None, Source]:
    """The reply, the answers once all are in, and the progress for the next turn.

    Progress is stored as evidence, so that it is committed with the turn. No prompt reads that source.
    """
    name = f"{prompt.node.id}.answers"
    answers = _answers_so_far(ctx.turn, name)
    texts = {entry.name: entry.question for entry in questions}

    def next_question() -> str | None:
        return next((question for key, question in texts.items() if key not in answers), None)

    task = _TASK.format(questions=dumps(texts), asked=next_question())
    reply = await (await prepare(ctx, prompt, instruction=task)).send(ctx)
    found = find_object(reply.text) or {}
    answers |= {key: found[key] for key in texts if as_text(found.get(key)).strip()}
    question = next_question()
    if question is not None:
        return question, None, Source(name, data=answers)
    lines = [f"{DONE}:", *(f"{asked} {as_text(answers[key])}" for key, asked in texts.items())]
    return "\n".join(lines), answers, Source(name, data={})


def _answers_so_far(turn: Turn, name: str) -> dict[str, Any]:
    exchanges = turn.conversation.exchanges if turn.conversation else ()
    stored = (source for exchange in reversed(exchanges) for source in exchange.past.sources)
    return dict(next((source["data"] for source in stored if source["name"] == name), {}))
