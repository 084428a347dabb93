"""The document extractor: the text of a file, or of each file of an array."""

import asyncio

from chatloom.documents import read_document
from chatloom.dsl.references import NOTHING, Selector
from chatloom.dsl.section import Section
from chatloom.dsl.types import type_name
from chatloom.engine.frame import ExtractedDocument
from chatloom.engine.graph import NodeResult, Step
from chatloom.errors import NodeError
from chatloom.nodes.registry import Context, NodePlan, node
from chatloom.values import File, files_in


class DocumentExtractorConfig(Section):
    variable_selector: Selector = NOTHING


@node("document-extractor")
def document_extractor(config: DocumentExtractorConfig, plan: NodePlan) -> Step:
    plan.origins.yields("document", plan.spec.id, "text")

    async def run(ctx: Context) -> NodeResult:
        value = ctx.record.inputs["files"] = ctx.need(config.variable_selector)
        files = files_in(value)
        if value and not files:
            raise NodeError(f"{config.variable_selector} is {type_name(value)}, but this node reads files.")
        documents = []
        for file in files:
            data = await ctx.turn.services.read_file(file)
            text, warnings = await asyncio.to_thread(read_document, file.name, data, file.mime_type)
            for warning in warnings:
                ctx.turn.warn(warning)
            documents.append(ExtractedDocument(id=file.id or file.url, title=file.name, text=text))
        ctx.set_provenance(documents=documents)
        texts = [document["text"] for document in documents]
        return NodeResult({"text": texts[0] if isinstance(value, File) else texts})

    return Step(run)
