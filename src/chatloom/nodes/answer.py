"""The answer node. The engine streams its text, often before the node itself is reached."""

from chatloom.dsl.references import Text
from chatloom.dsl.section import Section
from chatloom.engine.graph import NodeResult, Step
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.turn import TurnEvidence
from chatloom.values import as_markdown, files_in


class AnswerConfig(Section):
    answer: Text = Text()


@node("answer")
def answer(config: AnswerConfig, plan: NodePlan) -> Step:
    selectors = config.answer.selectors

    async def run(ctx: Context) -> NodeResult:
        values = {selector: ctx.get(selector) for selector in selectors}
        files = [file for value in values.values() for file in files_in(value)]
        text = config.answer.fill(lambda selector: as_markdown(values[selector]))
        return NodeResult({"answer": text, "files": files}, changes=TurnEvidence(shown_files=files))

    return Step(run, answer_parts=config.answer.parts, is_end=plan.export.about.mode == "workflow")
